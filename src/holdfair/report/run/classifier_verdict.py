"""Whether a classifier serves its groups alike."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from holdfair.core.errors import counted
from holdfair.metrics.estimates import ALPHA, exact_interval
from holdfair.report.page import Tone, Verdict
from holdfair.report.wording import RATE_NAMES, SMALL, likely, named, number, quoted
from holdfair.results.run import Run


@dataclass(frozen=True)
class _Gap:
    """The gap in one rate among one attribute's groups. `alpha` is its share of the 5%."""

    breakdown: dict[str, Any]
    rate: str
    alpha: float

    @property
    def figures(self) -> dict[str, Any]:
        return self.breakdown["tprd" if self.rate == "tpr" else "fpr_gap"]

    @property
    def is_real(self) -> bool:
        return self.figures["p_value"] < self.alpha

    @cached_property
    def behind(self) -> list[str]:
        """The groups that clearly trail the rest. The lowest may only be small and unlucky."""
        support = "positives" if self.rate == "tpr" else "negatives"
        groups = [group for group in self.breakdown["groups"] if group[support]]
        if not self.is_real or len(groups) == 2:
            return [self.figures["worst"]] if self.is_real else []
        rows = np.array([group[support] for group in groups])
        hits = np.rint(rows * [group[self.rate]["value"] for group in groups])
        hits = hits if self.rate == "tpr" else rows - hits
        _, high = exact_interval(hits, rows, self.alpha / len(groups))
        rest, _ = exact_interval(hits.sum() - hits, rows.sum() - rows)
        return [groups[i]["group"] for i in np.argsort(hits / rows) if high[i] < rest[i]]

    def told(self) -> str:
        gap, attribute = self.figures, self.breakdown["attribute"]
        rates = {g["group"]: number(g[self.rate]["value"]) for g in self.breakdown["groups"]}
        if gap["value"] == 0:
            text = f"By {attribute}, every group has the same {RATE_NAMES[self.rate]} here."
        else:
            text = (
                f"The {RATE_NAMES[self.rate]} is worst for {named(attribute, [gap['worst']])}: "
                f"{rates[gap['worst']]}%, against {rates[gap['best']]}% for {quoted(gap['best'])}."
            )
        if not self.is_real:
            chance = " Chance could explain that gap." if gap["value"] else ""
            return f"{text}{chance} The true gap may be up to {number(gap['high'])} points."
        if gap["low"] > 0:
            text += f" The gap is real: at least {number(gap['low'])} points."
        else:
            text += " The groups do differ, but there are too few rows to say by how much."
        if (behind := self.behind) == [gap["worst"]]:
            return text
        if behind:
            return f"{text} Clearly behind the rest: {named('', behind)}."
        return f"{text} No one group is clearly behind the rest."


def rate_verdict(metrics: dict[str, Any], absent: Sequence[str] = ()) -> Verdict:
    """`absent` names the groups that were trained on, but are not among the rows measured."""
    gaps, unmeasured = _gaps(metrics), [*metrics["undefined"], *absent]
    real = sorted((gap for gap in gaps if gap.is_real), key=lambda gap: gap.rate != "tpr")
    reach = max((gap.figures["high"] for gap in gaps), default=1)
    reasons = [_overall(metrics)]
    affected = [gap.told() for gap in gaps if gap.rate == "tpr" or gap.is_real]
    if unmeasured:
        affected.append(f"No recall for {named('', unmeasured)}: no true cases to measure.")
    if real:
        action = "Decide whether the gap is acceptable before relying on the model."
        return Verdict(Tone.PROBLEM, _headline(real), reasons, affected, [action])
    if not gaps:
        action = "Name a column of groups with --group, and give rows of at least two groups."
        return Verdict(Tone.UNCLEAR, "There are no groups to compare.", reasons, affected, [action])
    if reach > SMALL or unmeasured:
        headline = "No gap between groups is shown, but these rows cannot rule one out."
        action = "Measure on more rows, above all of the smallest groups."
        return Verdict(Tone.UNCLEAR, headline, reasons, affected, [action])
    headline = f"The model serves these groups alike, to within {number(reach)} points."
    action = "Nothing for these groups. Measure again when the data or the model changes."
    return Verdict(Tone.CLEAR, headline, reasons, affected, [action])


def classifier_verdict(run: Run) -> Verdict:
    absent = [
        group
        for attribute in run.record.groups
        for group, rows in run.rows_of(attribute, "train").items()
        if rows and not run.rows_of(attribute, run.record.evaluated_on).get(group)
    ]
    verdict = rate_verdict(run.metrics, absent)
    if verdict.tone is not Tone.PROBLEM:
        return verdict
    actions = ["Check that the weakest groups have enough training rows, correctly labelled."]
    if run.record.reference:
        actions.append(
            "One run does not show the cause. To see whether it is the holdout, run "
            "`holdfair audit`, or compare with a run under --guide uniform, which ignores it."
        )
        if run.record.settings.repair == "none":
            actions.append("If the holdout is short of these groups, train with --repair auto.")
    return replace(verdict, actions=[*verdict.actions, *actions])


def _gaps(metrics: dict[str, Any]) -> list[_Gap]:
    breakdowns = [*metrics["attributes"], metrics]
    gaps = [_Gap(each, rate, ALPHA) for each in breakdowns for rate in ("tpr", "fpr")]
    gaps = [gap for gap in gaps if gap.figures["value"] is not None]
    return [replace(gap, alpha=ALPHA / len(gaps)) for gap in gaps]


def _headline(real: list[_Gap]) -> str:
    alike = [gap for gap in real if gap.rate == real[0].rate]
    gap = max(alike, key=lambda gap: (bool(gap.behind), gap.figures["low"]))
    fault = "works less well" if gap.rate == "tpr" else "raises more false alarms"
    if behind := gap.behind:
        if len(behind) > 3:
            return f"The model {fault} for {counted(len(behind), 'group')}."
        return f"The model {fault} for {named(gap.breakdown['attribute'], behind)}."
    return f"The model {fault} for some groups than for others."


def _overall(metrics: dict[str, Any]) -> str:
    accuracy = likely(metrics["accuracy"], f"{counted(metrics['rows'], 'row')} right")
    meaning = "its rows that the model gets right"
    if (positive := metrics["positive"]) is not None:
        meaning = f"its true {quoted(positive)} cases that the model finds"
    return f"Overall, it gets {accuracy}. A group's recall is the share of {meaning}."
