"""What an audit found, and its verdict on whether the holdout is fit to steer training."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import nan
from typing import Any, Literal, Self

import pandas as pd

from holdfair.core.errors import counted
from holdfair.core.verdict import Tone, Verdict
from holdfair.metrics.estimates import Estimate, Shown, as_json
from holdfair.metrics.wording import MOST_NAMED, SMALL, named, number, quoted, series

HARM = -0.02  # a forecast is a finding when its whole interval lies below this
CONTRADICTS = "The holdout's labels contradict the training rows'."
USELESS = "Under this holdout, trial models do no better than guessing."

_MOST_ALIKE, _MOST_SHORTAGES = 3, 6
_GRAVEST = "useless_model", "contradiction"
_SOURCES = {
    "equal": "equal shares",
    "train": "the training rows' shares",
    "given": "the shares that were given",
}

Stored = Mapping[str, Any]  # an audit or a finding as JSON, which is how a study keeps them


@dataclass(frozen=True)
class Finding:
    """`value` is what was `measured`, on `support` rows; `low` to `high` is its interval."""

    kind: str
    message: str
    remedy: str
    measured: str
    support: int
    value: float = nan
    low: float = nan
    high: float = nan
    expected: float = nan
    attribute: str | None = None
    group: str | None = None
    label: str | None = None


@dataclass(frozen=True)
class Count:
    """A group, a class, or a class within a group. `target_share` is of the whole holdout."""

    group: str | None
    label: str | None
    train_rows: int
    holdout_rows: int
    target_share: float
    status: Literal["ok", "at_risk", "absent"]
    forecast: Estimate | None = None


@dataclass(frozen=True)
class Coverage:
    """The groups of one attribute, or of the intersection of several."""

    attribute: str
    groups: tuple[Count, ...]
    cells: tuple[Count, ...] = ()


@dataclass(frozen=True)
class Overlap:
    """The rows of `split` that are also in `other`, which may be the split itself."""

    split: str
    other: str
    matched_by: Literal["inputs", "entity"]
    rows: int
    by_chance: float | None = None


@dataclass(frozen=True)
class Region:
    """Neighbouring training rows of one class. `examples` are row numbers, most central first."""

    label: str | None
    train_rows: int
    holdout_rows: int
    expected_rows: float
    p_value: float  # corrected for every region tried
    examples: tuple[int, ...]
    members: tuple[int, ...] = field(repr=False)


@dataclass(frozen=True)
class Audit(Shown):
    """What `audit_holdout` found.

    Any of the `findings` fails the audit, and each has a `message` and a `remedy`. The `notes` are
    worth knowing, and fail nothing. Holdout rows with the id and the inputs of a training row were
    `checked_again`, which is no leak, and those `disagreeing` got another label. A forecast says
    nothing unless its trial models beat guessing, which `forecast_beats_guessing` tells.
    """

    train_rows: int
    holdout_rows: int
    target: str
    coverage: tuple[Coverage, ...] = ()  # each attribute alone, then their intersection
    classes: tuple[Count, ...] = ()
    overlaps: tuple[Overlap, ...] = ()
    regions: tuple[Region, ...] | None = None
    findings: tuple[Finding, ...] = ()
    notes: tuple[str, ...] = ()
    forecast_note: str | None = None
    checked_again: int = 0
    disagreeing: int = 0
    forecast_beats_guessing: bool | None = None

    @property
    def passed(self) -> bool:
        """Whether there is no finding."""
        return not self.findings

    @property
    def verdict(self) -> Verdict:
        """What the report leads with."""
        return Verdict.from_dict(self.to_dict()["verdict"])

    @property
    def groups(self) -> tuple[Count, ...]:
        """Each group's counts and status. Several attributes give their intersections."""
        return self.coverage[-1].groups if self.coverage else ()

    @property
    def shared_rows(self) -> int | None:
        """Holdout rows with the inputs of a training row. None if there are no inputs."""
        rows = {(o.split, o.other, o.matched_by): o.rows for o in self.overlaps}
        return rows.get(("holdout", "train", "inputs"))

    def with_forecast(self, forecasts: Mapping[str, Mapping[str, Estimate]], note: str) -> Self:
        """Add each group's expected change in TPR, by attribute. Clear harm is a finding."""
        coverage, harms = [], []
        for level in self.coverage:
            given = {str(name): value for name, value in forecasts.get(level.attribute, {}).items()}
            groups = []
            for count in level.groups:
                change = given.get(str(count.group))
                if change and change.high < HARM:
                    harms.append(_harm(level.attribute, count, change))
                    count = replace(count, status="at_risk") if count.status == "ok" else count
                groups.append(replace(count, forecast=change))
            coverage.append(replace(level, groups=tuple(groups)))
        findings = (*self.findings, *sorted(harms, key=lambda harm: (harm.attribute, harm.value)))
        return replace(self, coverage=tuple(coverage), findings=findings, forecast_note=note)

    def with_regions(self, regions: tuple[Region, ...]) -> Self:
        """Add the regions that the holdout leaves bare. If there are any, that is a finding."""
        findings = (*self.findings, _uncovered(regions)) if regions else self.findings
        return replace(self, regions=regions, findings=findings)

    def to_frame(self) -> pd.DataFrame:
        """One row for each group."""
        columns = ["group", "train_rows", "holdout_rows", "target_share", "status"]
        frame = pd.DataFrame(map(vars, self.groups), columns=columns).set_index("group")
        if self.forecast_note is not None:
            changes = [list(vars(group.forecast or Estimate()).values()) for group in self.groups]
            frame[["forecast", "forecast_low", "forecast_high"]] = changes
        return frame

    def _headlines(self) -> list[str]:
        found = [f"{finding.message} {finding.remedy}" for finding in self.findings]
        return [*(found or ["The audit found nothing wrong with this holdout."]), *self.notes]

    def to_dict(self) -> dict[str, Any]:
        """What `holdfair audit --json` prints."""
        regions = [{**vars(region)} for region in self.regions or ()]
        for region in regions:
            del region["members"]
        document = as_json({**vars(self), "regions": None if self.regions is None else regions})
        *alone, together = document.pop("coverage") or [as_json(Coverage("", ()))]
        summary = {"passed": self.passed, "shared_rows": self.shared_rows}
        document = {**summary, **document, **together, "attributes": alone}
        return {"verdict": audit_verdict(document).to_dict(), **document}


def _harm(attribute: str, count: Count, change: Estimate) -> Finding:
    return Finding(
        "forecast",
        f"The TPR of {attribute} {count.group!r} is forecast to fall {-100 * change.value:.1f} "
        f"points ({-100 * change.high:.1f} to {-100 * change.low:.1f}).",
        "Train with --repair auto, or label the rows that `holdfair plan` asks for.",
        measured="change in TPR",
        support=count.holdout_rows,
        attribute=attribute,
        group=count.group,
        **vars(change),
    )


def _uncovered(regions: tuple[Region, ...]) -> Finding:
    held = sum(region.holdout_rows for region in regions)
    expected = sum(region.expected_rows for region in regions)
    return Finding(
        "uncovered_regions",
        f"In {counted(len(regions), 'region')} of the training data the holdout has {held:,} rows, "
        f"where a representative one would have {expected:,.0f}.",
        "Label rows like the examples for the holdout, unless they are junk or mislabelled.",
        measured="holdout rows in the regions",
        support=sum(region.train_rows for region in regions),
        value=held,
        expected=expected,
    )


def audit_verdict(audit: Stored) -> Verdict:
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


def _kind(finding: Stored) -> str:
    return "shortage" if finding["kind"].startswith(("short_", "absent_")) else finding["kind"]


def _target(audit: Stored) -> str:
    """Each attribute's largest shares, which a reader can check against what they know."""
    parts, moved, total = [], 0.0, total_of(audit, "train_rows")
    for level in audit["attributes"] or [audit]:
        groups = sorted(level["groups"], key=lambda group: -group["target_share"])
        shares = [f"{quoted(g['group'])} {number(g['target_share'])}%" for g in groups[:MOST_NAMED]]
        shares += [f"{len(groups) - MOST_NAMED:,} more"] if groups[MOST_NAMED:] else []
        parts.append(f"by {level['attribute']}, {series(shares)}")
        changes = (g["target_share"] - g["train_rows"] / total for g in groups)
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


def _rolled_up(audit: Stored) -> list[str]:
    told = {f["group"] for f in audit["findings"] if f["attribute"] == audit["attribute"]}
    short = [g for g in audit["groups"] if g["status"] == "at_risk" and g["group"] not in told]
    if not (audit["attributes"] and short):
        return []
    return [f"Those shortages also leave {counted(len(short), 'intersection')} short."]


def _headline(findings: Sequence[Stored]) -> str:
    kinds = {finding["kind"] for finding in findings}
    if kinds & {*_GRAVEST}:
        return USELESS if "useless_model" in kinds else CONTRADICTS
    if short := [finding for finding in findings if _kind(finding) == "shortage"]:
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


def _outlook(audit: Stored) -> str:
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


def _subject(finding: Stored) -> str:
    label = [] if finding["label"] is None else [f"class {quoted(finding['label'])}"]
    group = [] if finding["group"] is None else [named(finding["attribute"], [finding["group"]])]
    return " within ".join(label + group)


def _told(finding: Stored) -> str:
    if finding["kind"] != "forecast":
        return finding["message"]
    value, low, high = (number(-finding[part]) for part in ("value", "high", "low"))
    return (
        f"The model's recall for {_subject(finding)} is forecast to fall {value} points "
        f"(90% interval {low} to {high})."
    )


def _action(finding: Stored) -> str:
    remedy = finding["remedy"]
    if _kind(finding) == "shortage":
        return f"For {_subject(finding)}: {remedy[0].lower()}{remedy[1:]}"
    return remedy


def total_of(audit: Mapping[str, Any], key: str) -> int:
    """The sum of the groups' counts, which with --entity are of entities and not of rows."""
    return sum(group[key] for group in audit["groups"])
