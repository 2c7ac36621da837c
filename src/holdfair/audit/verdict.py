"""Whether a holdout is fit to steer training."""

from collections.abc import Mapping, Sequence
from typing import Any

from holdfair.core.errors import counted
from holdfair.core.verdict import Tone, Verdict
from holdfair.metrics.wording import MOST_NAMED, SMALL, named, number, quoted, series

CONTRADICTS = "The holdout's labels contradict the training rows'."
USELESS = "Under this holdout, trial models do no better than guessing."

_MOST_ALIKE, _MOST_SHORTAGES = 3, 6
_GRAVEST = "useless_model", "contradiction"
_SOURCES = {
    "equal": "equal shares",
    "train": "the training rows' shares",
    "given": "the shares that were given",
}

Finding = Mapping[str, Any]


def audit_verdict(audit: Mapping[str, Any]) -> Verdict:
    findings = audit["findings"]
    outcome = f"fails the audit, with {counted(len(findings), 'finding')}" if findings else "passes"
    reasons = [
        f"Its {counted(audit['holdout_rows'], 'row')} were checked against "
        f"{counted(audit['train_rows'], 'training row')}, and it {outcome}. {_outlook(audit)}",
        *([_target(audit)] if audit["groups"] else []),
    ]
    affected: list[str] = []
    actions: list[str] = []
    for kind in dict.fromkeys([*_GRAVEST, "shortage", *map(_kind, findings)]):
        alike = [finding for finding in findings if _kind(finding) == kind]
        most = _MOST_SHORTAGES if kind == "shortage" else _MOST_ALIKE
        affected += map(_told, alike[:most])
        affected += [f"The tables show {len(alike) - most:,} smaller ones."] if alike[most:] else []
        actions += map(_action, alike[:_MOST_ALIKE])
    affected += [*_rolled_up(audit), *audit["notes"]]
    if findings:
        actions = list(dict.fromkeys(actions))
        return Verdict(Tone.PROBLEM, _headline(findings), reasons, affected, actions)
    if audit["notes"]:
        headline = "The holdout passes the audit, with reservations."
        action = "Weigh those points. If the holdout needs more rows, `holdfair plan` says which."
        return Verdict(Tone.UNCLEAR, headline, reasons, affected, [action])
    action = "Train with it, then check each group's results on test rows."
    headline = "The audit found nothing wrong with this holdout."
    return Verdict(Tone.CLEAR, headline, reasons, ["No group is shown to be short."], [action])


def _kind(finding: Finding) -> str:
    return "shortage" if _is_shortage(finding) else finding["kind"]


def _target(audit: Mapping[str, Any]) -> str:
    """Each attribute's largest shares, which a reader can check against what they know."""
    parts, moved = [], 0.0
    for level in audit["attributes"] or [audit]:
        groups = sorted(level["groups"], key=lambda group: -group["target_share"])
        shares = [f"{quoted(g['group'])} {number(g['target_share'])}%" for g in groups[:MOST_NAMED]]
        shares += [f"{len(groups) - MOST_NAMED:,} more"] if groups[MOST_NAMED:] else []
        parts.append(f"by {level['attribute']}, {series(shares)}")
        changes = (g["target_share"] - g["train_rows"] / audit["train_rows"] for g in groups)
        moved = max(moved, *map(abs, changes))
    source = _SOURCES["train"]
    if moved >= 0.0005:
        source = f"within {number(moved)} points of {source}"
    if moved > SMALL:
        source = f"{_SOURCES['train']}, moved toward equal ones because the holdout is more even"
    return (
        f"It is held to a target, the mix that the model should serve: {'; '.join(parts)}. "
        f"Those are {_SOURCES.get(audit['target'], source)}."
    )


def _rolled_up(audit: Mapping[str, Any]) -> list[str]:
    told = {f["group"] for f in audit["findings"] if f["attribute"] == audit["attribute"]}
    short = [g for g in audit["groups"] if g["status"] == "at_risk" and g["group"] not in told]
    if not (audit["attributes"] and short):
        return []
    return [f"Those shortages also leave {counted(len(short), 'intersection')} short."]


def _is_shortage(finding: Finding) -> bool:
    return finding["kind"].startswith(("short_", "absent_"))


def _headline(findings: Sequence[Finding]) -> str:
    kinds = {finding["kind"] for finding in findings}
    if kinds & {*_GRAVEST}:
        return USELESS if "useless_model" in kinds else CONTRADICTS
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
    if "forecast" in kinds:
        return "Training with this holdout is forecast to harm at least one group."
    if "uncovered_regions" in kinds:
        return "The holdout leaves out parts of the training data."
    if "untrained_group" in kinds:
        return "The holdout has a group that the training rows lack."
    return "Some rows are repeated, or shared between sets that should be separate."


def _outlook(audit: Mapping[str, Any]) -> str:
    if audit.get("forecast_beats_guessing") is False:
        return "Small trial runs did not beat guessing, so they cannot forecast whom it would harm."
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
