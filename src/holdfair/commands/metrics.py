"""The command `metrics`: anyone's predictions, against true labels or a few checked ones."""

from dataclasses import fields, replace
from typing import Any, Unpack

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from holdfair.core.errors import HoldfairError, refuse_unknown_options
from holdfair.core.objects import is_frame, to_column, to_frame
from holdfair.core.options import FramingOptions
from holdfair.core.split import Split
from holdfair.core.values import in_natural_order, places_among
from holdfair.core.verdict import Tone, Verdict
from holdfair.io.checks import PROBABILITY
from holdfair.io.column_types import read_numbers
from holdfair.io.rows import Rows
from holdfair.io.sets import Sets
from holdfair.io.votes import source_columns
from holdfair.metrics.classes import gather, optional_column, table_of
from holdfair.metrics.classification import GroupMetrics, Predictions, measure, read_predictions
from holdfair.metrics.estimates import Integers
from holdfair.metrics.framing import Framing
from holdfair.metrics.outcomes import CheckedOutcomes, Outcomes

_SCORE_BINS = 8
_FEWEST_WRONG, _BY_HEART = 10, 0.95


def group_metrics(
    label: Any,
    prediction: Any,
    group: Any = None,
    *,
    data: Any = None,
    positive: str | int | None = None,
    threshold: float | None = None,
    score: Any = None,
    entity: Any = None,
    truth: Any = None,
    inclusion_probability: Any = None,
    drawn: str | None = None,
    **framing: Unpack[FramingOptions],
) -> GroupMetrics:
    """Measure each group's error rates, and the gaps between groups, with 95% intervals.

    Args:
        label: Each row's class. With `truth`, the doubtful labels, which may be several sources.
        prediction: Each row's predicted class.
        group: Each row's group, or a frame or mapping of several. By default, it is the label.
        data: A table, whose columns the other arguments then name.
        positive: The positive class, unless it is 1 or true.
        threshold: Makes the predictions scores, which flag the positive class from this value up.
        score: Scores beside predicted classes. Any scores add AUC, calibration and Brier's score.
        entity: Ids of rows that belong together, such as one person's. Intervals allow for them.
        truth: Trusted labels, blank where unchecked, from which the true rates are estimated.
        inclusion_probability: The chance that each checked row had of being checked.
        drawn: Or else how they were chosen: `"random"`, `"by-class"`, `"by-group"` or `"chosen"`.
        **framing: The report's flags, such as `harm="miss"`, `compare_with` or `class_names`.

    Returns:
        The rates of all `groups`, their gaps and a `verdict`.

    Examples:
        >>> found = hf.group_metrics([1, 1, 1, 1], [1, 1, 1, 0], ["a", "a", "b", "b"])
        >>> [group.tpr.value for group in found.groups]
        [1.0, 0.5]
    """
    refuse_unknown_options(framing, vars(Framing()))
    terms = Framing().updated(framing)
    if truth is None:
        given = read_predictions(label, prediction, group, data, positive, threshold, score, entity)
        return measure(given, terms)
    data = table_of(data, label, prediction)
    anchor, guesses, groups = gather(truth, prediction, group, data)
    sources, groups = _sources(label, data, str(anchor.name)), {} if group is None else groups
    extras = {"score": score, "entity": entity, PROBABILITY: inclusion_probability}
    own = {name: optional_column(each, name, anchor, data) for name, each in extras.items()}
    own |= {"truth": anchor, "prediction": guesses}
    columns = {**groups, **dict(sources.items())}
    # Add "_" to any of our column names that clashes with one of the user's groups or sources.
    taken = {name.casefold() for name in columns}
    names = {name: name + "_" * (name in taken) for name in own if own[name] is not None}
    columns |= {names[name]: own[name] for name in names}
    if len({len(each) for each in columns.values()}) > 1:
        raise HoldfairError(
            "`label` and `truth` differ in length. Give `truth` for every row, blank where "
            "unchecked."
        )
    table = pd.DataFrame({name: each.array for name, each in columns.items()})
    roles = {"truth": names["truth"], "entity": names.get("entity"), "positive": positive}
    sets, _ = Sets.of(table, label=list(sources), group=list(groups), drawn=drawn, **roles)
    return measured_sets(sets, names["prediction"], names.get("score"), threshold, terms)


def _sources(label: Any, data: pd.DataFrame | None, truth: str) -> pd.DataFrame:
    """The doubtful labels, with a column for each source."""
    if is_frame(label):
        return to_frame(label, "label").rename(columns=str)
    if data is None:
        return to_column(label, "label").to_frame()
    names = [label] if isinstance(label, str) else list(label)
    return data[source_columns(Rows("`data`", data), names, [truth])]


def measured_sets(
    sets: Sets, prediction: str, score: str | None, threshold: float | None, framing: Framing
) -> GroupMetrics:
    """The predictions are a column of the table. Without checked rows, its labels are the truth."""
    rows, label = sets.rows["train"], str(sets.label)
    guesses = rows.grouping(prediction)
    given = read_predictions(
        rows.grouping(label),
        guesses if threshold is None else read_numbers(guesses, rows.origin)[0],
        {rows.find(name): rows.grouping(name) for name in sets.groups} or None,
        None,
        sets.positive,
        threshold,
        read_numbers(rows.column(score), rows.origin)[0] if score else None,
        rows.column(rows.layout.entity) if rows.layout.entity else None,
    )
    if "holdout" in sets.rows:
        return _by_checks(sets, given, framing)
    if sets.votes or sets.truth:
        raise HoldfairError(
            f"No row of {rows.origin} has a trusted label, and its labels are several or blank. "
            "Give the checked rows with --truth, or with --holdout and --id."
        )
    return measure(given, framing)


def _by_checks(sets: Sets, given: Predictions, framing: Framing) -> GroupMetrics:
    from holdfair.labels.data import LabelledData
    from holdfair.labels.label_model import LabelModel
    from holdfair.labels.out_of_fold import OutOfFold

    outcomes, (held, sampling) = given.outcomes, sets.checks["holdout"]
    if (sampling["original"] < 0).any():
        raise HoldfairError(
            f"{held.origin} has rows that {sets.rows['train'].origin} lacks. Match them with --id."
        )
    voted = sets.votes.classes if sets.votes else ()
    known = in_natural_order([*outcomes.labels.categories, *voted])
    checked = held.labels(str(sets.label)).categories
    classes = in_natural_order([*known, *checked[places_among(known, checked) < 0]])
    labels = outcomes.labels.set_categories(classes)
    guesses = outcomes.predictions.set_categories(classes)
    outcomes, ids = replace(outcomes, labels=labels, predictions=guesses), np.arange(len(labels))
    entities = None if outcomes.entities is None else (outcomes.entities + 1).astype(np.uint64)
    votes = sets.votes and sets.votes.among(tuple(classes))
    no_inputs = np.zeros((len(ids), 0), np.float32), ids, np.zeros(len(ids), np.uint64)
    labelled = labels.codes.astype(np.int64), tuple(classes), pd.DataFrame(given.attributes)
    table = Split(*no_inputs, *labelled, entities=entities, votes=votes)
    first, true = sampling["original"].to_numpy(), held.class_ids(str(sets.label), classes)
    holdout = replace(table.take(first), labels=true, sampling=sampling, votes=None)
    data, scores = LabelledData.of(table, holdout), _as_scores(outcomes)[np.append(ids, first)]
    found = LabelModel(data, OutOfFold.from_scores(data, scores, 0))
    if not (survey := found.survey(of_new_rows=True)):
        raise HoldfairError(str(found.obstacle))
    own = {field.name: getattr(outcomes, field.name) for field in fields(outcomes)}
    checked = CheckedOutcomes(**own, survey=survey)
    concerns = _seen_before(labels.codes[first], guesses.codes[first], true)
    measured = measure(given._replace(outcomes=checked), framing, concerns)
    reasons = [*measured.verdict.reasons, *found.notes()]
    return replace(measured, verdict=replace(measured.verdict, reasons=reasons))


def _seen_before(given: Integers, guesses: Integers, true: Integers) -> list[Verdict]:
    """Warn of leakage if the model gets nearly all checks right, even the mislabelled rows."""
    is_right = (guesses == true)[given != true]
    if len(is_right) < _FEWEST_WRONG or min(is_right.mean(), np.mean(guesses == true)) < _BY_HEART:
        return []
    reason = (
        f"It is right on {is_right.sum():,} of the {len(is_right):,} checked rows whose given "
        "label was wrong. If it learned from them, these figures flatter it."
    )
    action = (
        "Measure it on checks that it has not seen. For a model from `holdfair fit`, read that "
        "run's own report."
    )
    headline = "The model may have learned from the checked rows."
    return [Verdict(Tone.PROBLEM, headline, [reason], actions=[action])]


def _as_scores(outcomes: Outcomes) -> NDArray[np.float32]:
    """Log P(given label | prediction and score bin), used in place of out-of-fold scores."""
    cells, classes = outcomes.predictions.codes.astype(np.int64), len(outcomes.labels.categories)
    if outcomes.scores is not None:
        sample = outcomes.scores[:: len(cells) // 10_000 + 1]
        edges = np.quantile(sample, np.arange(1, _SCORE_BINS) / _SCORE_BINS)
        cells = cells * _SCORE_BINS + np.searchsorted(edges, outcomes.scores)
    size = (cells.max() + 1) * classes
    counts = np.bincount(cells * classes + outcomes.labels.codes, minlength=size)
    table = counts.reshape(-1, classes) + 1.0
    return np.log(table / table.sum(axis=1, keepdims=True)).astype(np.float32)[cells]
