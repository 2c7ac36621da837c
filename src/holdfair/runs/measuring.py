"""A classifier run's metrics and verdict, from its record and its table of predictions."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from holdfair.core.attributes import as_groups
from holdfair.core.structure import plain
from holdfair.core.values import name_of
from holdfair.core.verdict import Tone, Verdict
from holdfair.metrics.classes import read_classes
from holdfair.metrics.classification import GroupMetrics, Predictions, measure
from holdfair.metrics.counts import entity_codes
from holdfair.metrics.framing import Framing
from holdfair.metrics.outcomes import CheckedOutcomes, Outcomes
from holdfair.metrics.paired import accuracy_change
from holdfair.metrics.survey import Survey
from holdfair.metrics.wording import quoted, series
from holdfair.model.thresholds import probabilities_in
from holdfair.runs.run import CHECKS, ENTITY, PREDICTIONS, Run, RunRecord, group_column


def current_metrics(run: Run) -> dict[str, Any]:
    """The stored metrics, or recomputed ones if an older release wrote the run."""
    if "measured_on" in run.metrics:
        return run.metrics
    return run_metrics(run.record, stored_table(run.record, run.file))


def stored_table(record: RunRecord, file: Callable[[str], Path]) -> pd.DataFrame:
    """The predictions, joined with any columns of `checks.parquet`, prefixed with `_`."""
    table = pd.read_parquet(file(PREDICTIONS))
    if CHECKS not in record.checksums:
        return table
    return table.join(pd.read_parquet(file(CHECKS)).add_prefix("_"))


def run_metrics(record: RunRecord, table: pd.DataFrame) -> dict[str, Any]:
    given = stored_predictions(record, table)
    measured, decision = _measured(record, given), record.decision
    document = replace(measured, verdict=_with_advice(measured, record)).to_dict()
    if record.evaluated_on == "nothing":
        document = _without_figures(document) | {"verdict": _unmeasured(record).to_dict()}
    if decision is None:
        return document
    document["decision"] = plain(decision)
    is_moved = decision.by_group or decision.recall_without_aim is not None
    if record.evaluated_on == "nothing" or not is_moved:
        return document
    classes = record.encoding.classes
    probabilities = probabilities_in(table, classes)
    assert probabilities is not None
    chosen = probabilities.argmax(axis=1)
    if decision.by_group:
        chosen = replace(decision, by_group={}).classes_of(probabilities, classes, table)
        chosen = np.asarray(table.get("_shared", chosen))  # per-fold shared thresholds, if known
    predictions = pd.Categorical.from_codes(chosen, classes)
    other = stored_predictions(record, table.assign(prediction=predictions))
    figures = _measured(record, other).to_dict()
    change = accuracy_change(other.outcomes, given.outcomes)
    name = "with_shared_threshold" if decision.by_group else "with_likeliest_class"
    kept = {key: figures[key] for key in ("accuracy", "overall", "tprd", "fpr_gap", "groups")}
    document["decision"] |= {name: kept, "accuracy_change": change.change.to_dict()}
    return document


def with_holdout_caution(verdict: Verdict, record: RunRecord) -> Verdict:
    if record.evaluated_on != "holdout":
        return verdict
    flatters = (
        "They flatter a model that the holdout steered, and"
        if record.settings.generates
        else "The model never saw it, but they"
    )
    return verdict.with_caution(
        f"There were no test rows, so these figures come from the holdout. {flatters} say nothing "
        "of groups that it lacks.",
        "Train again with --test, to measure on rows like those that the model will meet.",
    )


def stored_predictions(record: RunRecord, table: pd.DataFrame) -> Predictions:
    classes, flagged = record.encoding.classes, record.flagged_class
    positive = None if flagged is None else name_of(flagged)
    label = table.get("_given", table["label"]).astype(pd.CategoricalDtype(classes))
    labels, predictions, task = read_classes(label, table["prediction"], positive, None)
    probabilities, scores = probabilities_in(table, classes), None
    if flagged in classes and probabilities is not None:
        scores = probabilities[:, classes.index(flagged)].astype(np.float64)
    entities = entity_codes(table[ENTITY]) if ENTITY in table else None
    threshold = 0.5 if len(classes) == 2 and flagged else None
    if decision := record.decision:
        threshold = None if decision.by_group else decision.threshold
    known = labels, predictions, scores, entities, threshold, str(record.label)
    outcomes = Outcomes(*known)
    if "_weight" in table:
        rows = np.flatnonzero(table["_weight"] > 0)
        true = pd.Index(classes).get_indexer(table["label"].iloc[rows])
        expected = table.filter(regex=r"^_expected_\d+$").to_numpy()
        weights = table["_weight"].to_numpy()[rows]
        survey = Survey(rows, true, weights, expected if expected.size else None)
        outcomes = CheckedOutcomes(*known, survey=survey)
    attributes = {name: as_groups(table[group_column(name)]) for name in record.groups}
    return Predictions(outcomes, attributes, task, positive)


def _measured(record: RunRecord, given: Predictions) -> GroupMetrics:
    absent = [
        group
        for name, splits in record.counts.items()
        for group, rows in splits.get("train", {}).items()
        if rows and group not in given.attributes[name].categories
    ]
    concerns = [Verdict.from_dict(each) for each in record.concerns or ()]
    return measure(given, record.framing or Framing(), concerns, absent)


def _unmeasured(record: RunRecord) -> Verdict:
    reason, _, action = str(record.obstacle).rpartition(". ")
    headline = "The model is trained, but nothing shows how well it works."
    own = Verdict(Tone.UNCLEAR, headline, [f"{reason}."], actions=[action])
    return Verdict.combined([own, *map(Verdict.from_dict, record.concerns or ())])


def _without_figures(document: Any) -> Any:
    """The same metrics document with its estimates set to null, for a run that was not measured."""
    if isinstance(document, list):
        return [*map(_without_figures, document)]
    if not isinstance(document, dict):
        return document
    blank: dict[str, Any] = {name: [] for name in ("cells", "curves", "differences", "disparities")}
    nulls = {"beats_guessing", "measured_on", "expected", *(document if "low" in document else ())}
    return {
        k: None if k in nulls else blank.get(k, _without_figures(v)) for k, v in document.items()
    }


def _with_advice(measured: GroupMetrics, record: RunRecord) -> Verdict:
    verdict, decision = measured.verdict, record.decision
    reasons, actions = [*verdict.reasons], [*verdict.actions]
    if decision and decision.recall_without_aim is not None and measured.beats_guessing:
        reasons.append(
            f"The threshold was set to {decision.threshold:.2g}, as the model would otherwise find "
            f"under {decision.recall_without_aim + 0.01:.0%} of the rarer class."
        )
        actions.insert(
            0,
            "Choose the threshold that suits its use. That needs no training, and can aim at a "
            "share of rows to flag, a share of true cases to find, or the cost of a miss.\n"
            "`holdfair decide RUN --flag-rate 0.1`",
        )
    elif not measured.beats_guessing and measured.auc and measured.auc.low > 0.5:
        if measured.overall.tpr.value < 0.5:
            actions.append("A lower threshold would find more.\n`holdfair decide RUN --recall 0.6`")
        else:
            actions.append(
                "A higher threshold would flag fewer.\n`holdfair decide RUN --flag-rate 0.5`"
            )
    if decision and decision.by_group:
        read = series([quoted(name) for name in decision.attributes])
        reasons.append(f"It reads {read} when deciding, as each group has its own threshold.")
        actions.append(f"Check that deciding by {read} is lawful and acceptable where it is used.")
    if measured.beats_guessing and measured.disparities and verdict.tone is Tone.PROBLEM:
        actions += _remedies(measured, record)
    return with_holdout_caution(replace(verdict, reasons=reasons, actions=actions), record)


def _remedies(measured: GroupMetrics, record: RunRecord) -> list[str]:
    remedies = ["Check that those groups have enough training rows, correctly labelled."]
    if record.reference and "relabelling" not in record.reference:
        remedies.append(
            "One run does not show the cause. To see whether it is the holdout, run "
            "`holdfair audit`, or compare with a run under --guide uniform, which ignores it."
        )
        if record.settings.repair == "none":
            remedies.append("If the holdout is short of these groups, train with --repair auto.")
    harmful = (record.framing or Framing()).harmful_rates
    rate = next((each.rate for each in measured.disparities if each.rate in harmful), None)
    if rate and measured.positive and not (record.decision and record.decision.by_group):
        remedies.append(
            f"`holdfair decide` with --equalise {rate} closes the gap with a threshold for each "
            "group, and shows what that costs."
        )
    return remedies
