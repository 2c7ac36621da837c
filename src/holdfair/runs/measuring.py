"""A classifier run's metrics and verdict, from its record and its table of predictions."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from holdfair.core.attributes import as_groups
from holdfair.core.structure import plain
from holdfair.core.values import name_of
from holdfair.core.verdict import Tone, Verdict
from holdfair.metrics.classes import read_classes
from holdfair.metrics.classification import GroupMetrics, measure
from holdfair.metrics.counts import entity_codes
from holdfair.metrics.framing import Framing
from holdfair.metrics.outcomes import Outcomes
from holdfair.metrics.paired import accuracy_change
from holdfair.metrics.wording import quoted, series
from holdfair.model.predictions import probabilities_in
from holdfair.model.thresholds import Decision
from holdfair.runs.run import ENTITY, PREDICTIONS, Run, RunRecord, group_column


def current_metrics(run: Run) -> dict[str, Any]:
    """A run that was stored without a verdict is measured again."""
    if "verdict" in run.metrics:
        return run.metrics
    return run_metrics(run.record, pd.read_parquet(run.file(PREDICTIONS)))


def run_metrics(record: RunRecord, table: pd.DataFrame) -> dict[str, Any]:
    outcomes, measured = _measured(record, table)
    document = replace(measured, verdict=_with_advice(measured, record)).to_dict()
    if (decision := record.decision) is None:
        return document
    document["decision"] = plain(decision)
    if decision.by_group:
        document["decision"] |= _cost(decision, record, table, outcomes)
    return document


def _cost(
    decision: Decision, record: RunRecord, table: pd.DataFrame, own: Outcomes
) -> dict[str, Any]:
    """Of a threshold for each group, against the shared one."""
    classes = record.encoding.classes
    probabilities = probabilities_in(table, classes)
    assert probabilities is not None
    chosen = replace(decision, by_group={}).classes_of(probabilities, classes, table)
    table = table.assign(prediction=pd.Categorical.from_codes(chosen, classes))
    shared, measured = _measured(record, table)
    figures, change = measured.to_dict(), accuracy_change(shared.right, own.right, own.entities)
    kept = "accuracy", "overall", "tprd", "fpr_gap", "groups"
    return {
        "with_shared_threshold": {key: figures[key] for key in kept},
        "accuracy_change": change.change.to_dict(),
    }


def with_holdout_caution(verdict: Verdict, record: RunRecord) -> Verdict:
    if record.evaluated_on == "test":
        return verdict
    return verdict.with_caution(
        "There were no test rows, so these figures come from the holdout. They flatter a model "
        "that the holdout steered, and say nothing of groups that it lacks.",
        "Train again with --test, to measure on rows that steered nothing.",
    )


def _measured(record: RunRecord, table: pd.DataFrame) -> tuple[Outcomes, GroupMetrics]:
    classes, flagged = record.encoding.classes, record.flagged_class
    positive = None if flagged is None else name_of(flagged)
    label = table["label"].astype(pd.CategoricalDtype(classes))
    labels, predictions, task = read_classes(label, table["prediction"], positive, None)
    probabilities, scores = probabilities_in(table, classes), None
    if flagged in classes and probabilities is not None:
        scores = probabilities[:, classes.index(flagged)].astype(np.float64)
    entities = entity_codes(table[ENTITY]) if ENTITY in table else None
    threshold = 0.5 if len(classes) == 2 and flagged else None
    if decision := record.decision:
        threshold = None if decision.by_group else decision.threshold
    outcomes = Outcomes(labels, predictions, scores, entities, threshold, str(record.label))
    attributes = {name: as_groups(table[group_column(name)]) for name in record.groups}
    absent = [
        group
        for splits in record.counts.values()
        for group, rows in splits.get("train", {}).items()
        if rows and not splits[record.evaluated_on].get(group)
    ]
    concerns = [Verdict.from_dict(each) for each in record.concerns or ()]
    framing = record.framing or Framing()
    return outcomes, measure(outcomes, attributes, task, positive, framing, concerns, absent)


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
            "Choose the threshold that suits its use: `holdfair decide` takes a --flag-rate, a "
            "--recall or a --cost-ratio, and needs no training.",
        )
    elif not measured.beats_guessing and measured.auc and measured.auc.low > 0.5:
        actions.append("`holdfair decide` changes the threshold, as with --recall 0.6.")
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
