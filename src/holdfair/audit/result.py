"""What an audit found."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from math import nan
from typing import Any, Literal, Self

import pandas as pd

from holdfair.audit.verdict import audit_verdict
from holdfair.core.errors import counted
from holdfair.core.verdict import Verdict
from holdfair.metrics.estimates import Estimate, Shown, as_json

HARM = -0.02  # a forecast is a finding when its whole interval lies below this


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
