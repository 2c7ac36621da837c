"""A classifier's accuracy, and how its errors fall on each group."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from holdfair.core.attributes import as_groups
from holdfair.core.errors import HoldfairError
from holdfair.core.values import name_of, refuse_measurement, refuse_unlabelled
from holdfair.core.verdict import Tone, Verdict
from holdfair.metrics.breakdown import (
    Breakdown,
    Contrast,
    Disparity,
    Group,
    Level,
    break_down,
    measured_groups,
    ranked_disparities,
)
from holdfair.metrics.classes import (
    convention,
    gather,
    optional_column,
    positive_class,
    read_classes,
    read_scores,
    table_of,
)
from holdfair.metrics.counts import entity_codes
from holdfair.metrics.estimates import Estimate
from holdfair.metrics.framing import Framing
from holdfair.metrics.outcomes import CheckedOutcomes, Outcomes, Skill
from holdfair.metrics.scores import CheckedScores, Scores
from holdfair.metrics.verdict import gap_verdict, more_checks, whole_verdict, with_checks_needed


@dataclass(frozen=True)
class GroupMetrics(Breakdown):
    """What `group_metrics` measured. The fields are the keys of `holdfair metrics --json`.

    `accuracy` and `max_fnr` are each an `Estimate`, and `tprd` and `fpr_gap` a `Gap`. `groups` are
    the attributes' intersections, and `attributes` has the same breakdown for each one alone.
    `overall` has a group's figures for all the rows, with the `flagged_class` as the positive one.
    The `verdict` says first whether the model `beats_guessing`, and then tells the `disparities`.
    It was `measured_on` "test rows" or "checked rows". From checked rows, counts of true cases are
    estimates, and `checks_needed` says how many more of each group would narrow its recall.
    Where no class is the positive one or a group, `class_recalls` has each one's over all rows.
    """

    rows: int
    accuracy: Estimate
    attributes: list[Breakdown]
    flagged_class: str | None
    class_names: dict[str, str]
    threshold: float | None
    overall: Group
    informedness: Estimate
    beats_guessing: bool
    disparities: list[Disparity]
    verdict: Verdict
    measured_on: str
    checks_needed: dict[str, int]
    class_recalls: dict[str, Estimate]

    @property
    def auc(self) -> Estimate | None:
        """Over all the rows. It is None without scores."""
        return self.overall.auc

    def to_dict(self) -> dict[str, Any]:
        """What `holdfair metrics --json` prints."""
        document = super().to_dict()
        first = {key: document[key] for key in ("rows", "accuracy", "beats_guessing")}
        first |= {"auc": self.auc.to_dict()} if self.auc else {}
        return {"verdict": None, **first, **document} | {"verdict": self.verdict.to_dict()}

    def scalars(self) -> dict[str, float]:
        """Flat numbers for a logger, such as `tpr/sex/f`. What is undefined is left out."""
        return scalars_of(self.to_dict())

    def _headlines(self) -> list[str]:
        accuracy = f"Accuracy {self.accuracy:%} on {self.rows:,} rows."
        return [self.verdict.headline, accuracy, *super()._headlines()]


class Predictions(NamedTuple):
    """All that is measured: the `outcomes`, each attribute's groups, and the task."""

    outcomes: Outcomes
    attributes: Mapping[str, pd.Categorical]
    classes: Sequence[str]
    positive: str | None


def read_predictions(
    label: Any,
    prediction: Any,
    group: Any = None,
    data: Any = None,
    positive: Any = None,
    threshold: float | None = None,
    score: Any = None,
    entity: Any = None,
) -> Predictions:
    data = table_of(data, label, prediction)
    label, prediction, columns = gather(label, prediction, group, data)
    score = optional_column(score, "score", label, data)
    entity = optional_column(entity, "entity", label, data)
    positive = None if positive is None else name_of(positive)
    labels, predictions, classes = read_classes(label, prediction, positive, threshold)
    refuse_unlabelled(labels, repr(label.name), predicted=predictions.unique())
    refuse_measurement(label, labels, repr(label.name))
    if threshold is not None and score is not None:
        raise HoldfairError("With a threshold, the predictions are the scores. Leave `score` out.")
    score = score if threshold is None else prediction
    outcomes = Outcomes(
        labels,
        predictions,
        None if score is None else read_scores(score),
        None if entity is None else entity_codes(entity),
        None if threshold is None else float(threshold),
        str(label.name),
    )
    attributes = {name: as_groups(column) for name, column in columns.items()}
    return Predictions(outcomes, attributes, classes, positive)


def measure(
    predictions: Predictions,
    framing: Framing,
    concerns: Sequence[Verdict] = (),
    absent: Sequence[str] = (),
) -> GroupMetrics:
    """All the figures. A run adds `concerns` about labels, and groups `absent` from these rows."""
    outcomes, attributes, classes, positive = predictions
    labels = outcomes.labels
    survey = outcomes.survey if isinstance(outcomes, CheckedOutcomes) else None
    label_attributes = {name for name, groups in attributes.items() if is_label(groups, labels)}
    # Beside the label, another attribute keeps the positive class if one is known.
    is_known = positive is not None or convention(classes) is not None
    chosen = positive_class(classes, positive, bool(label_attributes) and not is_known)
    if outcomes.scores is not None and chosen is None:
        raise HoldfairError("Scores belong to one class. Name it with --positive (`positive=`).")
    scores = None if outcomes.scores is None else Scores(outcomes.scores, labels == chosen)
    if scores and survey:
        positive_id = labels.categories.get_loc(chosen)
        scores = CheckedScores(scores.values, scores.is_positive, survey, positive_id)
    framing.check_classes(classes, chosen if len(label_attributes) < len(attributes) else None)
    attributes = {
        n: framing.renamed(g) if n in label_attributes else g for n, g in attributes.items()
    }
    bases = framing.reference_groups(attributes)

    def level_of(*names: str) -> Level:
        base = bases.get(names[0]) if len(names) == 1 else None
        these = {name: attributes[name] for name in names}
        return Level.of(outcomes, these, chosen, label_attributes, base)

    levels = [level_of(name) for name in attributes if len(attributes) > 1]
    levels.append(level_of(*attributes))
    *alone, together = (break_down(each, outcomes, scores, framing) for each in levels)
    everyone, skill = outcomes.everyone, Skill.of(outcomes, chosen)
    (overall,) = measured_groups(["all"], everyone, outcomes.confusion(everyone, chosen), scores)
    (accuracy,) = outcomes.accuracy(everyone).estimates()
    contrasts = Contrast.every(levels, framing.smallest_in_verdict)
    disparities = ranked_disparities(contrasts)

    of_gaps = gap_verdict(levels, contrasts, disparities, framing, absent)
    needed = more_checks(levels[-1], survey, framing) if survey else {}
    if survey and (of_gaps.tone is not Tone.CLEAR or framing.interval_width):
        of_gaps = with_checks_needed(of_gaps, levels[-1], needed, framing)
    is_named = chosen and convention(classes) and outcomes.label_name != "label"
    names = {str(chosen): outcomes.label_name} if is_named else {}  # clearer than the class "1"
    words = replace(framing, class_names=names | framing.class_names)
    verdict = whole_verdict(
        skill, overall, accuracy, chosen, concerns, of_gaps, words, survey is not None
    )
    return GroupMetrics(
        **vars(together),
        rows=len(labels),
        accuracy=accuracy,
        attributes=alone,
        flagged_class=chosen,
        class_names=framing.class_names,
        threshold=outcomes.threshold,
        overall=overall,
        informedness=skill.informedness,
        beats_guessing=skill.beats_guessing,
        disparities=disparities,
        verdict=verdict,
        measured_on="checked rows" if survey else "test rows",
        checks_needed=needed,
        class_recalls=dict(zip(skill.names, skill.recalls.estimates(), strict=True))
        if chosen is None and not label_attributes
        else {},
    )


def scalars_of(metrics: dict[str, Any]) -> dict[str, float]:
    keys: list[str] = ["accuracy", "tprd", "max_fnr", "auc"]
    figures = {key: metrics[key] for key in keys if key in metrics}
    for part in metrics["attributes"] or [metrics]:
        rated = (group for group in part.get("groups", ()) if "tpr" in group)
        figures |= {f"tpr/{part['attribute']}/{group['group']}": group["tpr"] for group in rated}
    return {name: each["value"] for name, each in figures.items() if each["value"] is not None}


def is_label(groups: pd.Categorical, labels: pd.Categorical) -> bool:
    """Whether an attribute is the label, under whichever column name."""
    as_label = labels.categories.get_indexer([name_of(name) for name in groups.categories])
    is_one_to_one = len(set(as_label)) == len(as_label)
    return is_one_to_one and np.array_equal(as_label[groups.codes], labels.codes)
