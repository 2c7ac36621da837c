"""Whether a holdout is fit to steer training."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

from holdfair.core.errors import counted
from holdfair.report.page import Tone, Verdict
from holdfair.report.wording import leading, named, number, quoted, series

_MOST_ALIKE = 3

Finding = Mapping[str, Any]


def audit_verdict(audit: Mapping[str, Any]) -> Verdict:
    findings = audit["findings"]
    outcome = f"fails the audit, with {counted(len(findings), 'finding')}" if findings else "passes"
    reasons = [
        f"Its {counted(audit['holdout_rows'], 'row')} were checked against "
        f"{counted(audit['train_rows'], 'training row')}, and it {outcome}.",
        _outlook(audit),
    ]
    affected: list[str] = []
    actions: list[str] = []
    for _, run in groupby(findings, lambda finding: (finding["kind"], finding["attribute"])):
        alike = list(run)
        affected += leading([_told(finding) for finding in alike], _MOST_ALIKE)
        actions += map(_action, alike[:_MOST_ALIKE])
    affected += audit["notes"]
    if findings:
        actions = list(dict.fromkeys(actions))
        return Verdict(Tone.PROBLEM, _headline(findings), reasons, affected, actions)
    if audit["notes"]:
        headline = "The holdout passes the audit, with reservations."
        action = "Label more holdout rows if you can: `holdfair plan` says which."
        return Verdict(Tone.UNCLEAR, headline, reasons, affected, [action])
    action = "Train with it, then check each group's results on test rows."
    headline = "The audit found nothing wrong with this holdout."
    return Verdict(Tone.CLEAR, headline, reasons, ["No group is shown to be short."], [action])


def _is_shortage(finding: Finding) -> bool:
    return finding["kind"].startswith(("short_", "absent_"))


def _headline(findings: Sequence[Finding]) -> str:
    if short := [finding for finding in findings if _is_shortage(finding)]:
        first = short[0]
        alike = [
            finding
            for finding in short
            if finding["attribute"] == first["attribute"]
            and (finding["label"] is None) == (first["label"] is None)
        ]
        if len(alike) > _MOST_ALIKE:
            whom = counted(len(alike), "group") if first["label"] is None else "several classes"
        elif first["label"] is None:
            whom = named(first["attribute"], [finding["group"] for finding in alike])
        else:
            whom = series([_subject(finding) for finding in alike])
        return f"The holdout has too few rows of {whom}."
    kinds = {finding["kind"] for finding in findings}
    if "forecast" in kinds:
        return "Training with this holdout is forecast to harm at least one group."
    if "uncovered_regions" in kinds:
        return "The holdout leaves out parts of the training data."
    if "untrained_group" in kinds:
        return "The holdout has a group that the training rows lack."
    return "Some rows are repeated, or shared between sets that should be separate."


def _outlook(audit: Mapping[str, Any]) -> str:
    if any(finding["kind"] == "forecast" for finding in audit["findings"]):
        return "Small trial runs forecast that, left as it is, it will do harm."
    forecasts = {g["group"]: g["forecast"] for g in audit["groups"] if g["forecast"]}
    if not forecasts:
        hint = "" if audit["forecast_note"] else " Add --forecast to estimate that."
        return f"Counting rows does not say how a model would fare.{hint}"
    group = min(forecasts, key=lambda group: forecasts[group]["low"])
    if (worst := forecasts[group]["low"]) >= 0:
        return "Small trial runs forecast no harm."
    return (
        "Small trial runs cannot rule harm out: the recall for "
        f"{named(audit['attribute'], [group])} could fall by up to {number(-worst)} points."
    )


def _subject(finding: Finding) -> str:
    label = [] if finding["label"] is None else [f"class {quoted(finding['label'])}"]
    group = [] if finding["group"] is None else [named(finding["attribute"], [finding["group"]])]
    return " within ".join(label + group)


def _told(finding: Finding) -> str:
    if finding["kind"] != "forecast":
        return finding["message"]
    value, low, high = (number(-finding[part]) for part in ("value", "high", "low"))
    return (
        f"The model's recall for {_subject(finding)} is forecast to fall {value} points "
        f"(90% interval {low} to {high})."
    )


def _action(finding: Finding) -> str:
    remedy = finding["remedy"]
    if _is_shortage(finding):
        return f"For {_subject(finding)}: {remedy[0].lower()}{remedy[1:]}"
    return remedy
