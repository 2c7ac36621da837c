"""A classifier's figures in each group of one attribute, and the gaps between them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from holdfair.metrics.counts import Counts, Grouping
from holdfair.metrics.disparities import Level
from holdfair.metrics.estimates import (
    IF_KNOWN,
    Estimate,
    Shown,
    as_frame,
    as_json,
    estimates,
    shown_fields,
)
from holdfair.metrics.framing import Framing
from holdfair.metrics.gaps import Gap, highest_rate
from holdfair.metrics.outcomes import Confusion, Outcomes
from holdfair.metrics.scores import Curve, Scores, curves

_MOST_CURVES = 6


@dataclass(frozen=True)
class Group:
    """A group's figures. TPR and FNR are over its `positives`, and FPR over its `negatives`.

    `flagged` is the share of its rows that are predicted positive, and `precision` the share of
    those that are. Without scores, the figures from `auc` on are None, and are left out of JSON.
    `calibration` is the `observed` share of positives over the mean score, which is `expected`.
    """

    group: str
    rows: int
    positives: int
    negatives: int
    tpr: Estimate
    fnr: Estimate
    fpr: Estimate
    precision: Estimate
    flagged: Estimate
    auc: Estimate | None = field(default=None, metadata=IF_KNOWN)
    brier: Estimate | None = field(default=None, metadata=IF_KNOWN)
    expected: float | None = field(default=None, metadata=IF_KNOWN)
    observed: Estimate | None = field(default=None, metadata=IF_KNOWN)
    calibration: Estimate | None = field(default=None, metadata=IF_KNOWN)


@dataclass(frozen=True)
class Difference:
    """A group's rates, less those of the group that it is compared with."""

    group: str
    tpr: Estimate
    fpr: Estimate


@dataclass(frozen=True)
class Cell:
    """The recall of one class within one group."""

    group: str
    label: str
    rows: int
    tpr: Estimate


@dataclass(frozen=True)
class Breakdown(Shown):
    """Each group's rates and the gaps between them.

    When `positive` is None, a TPR is the share of the group's rows that are predicted right.
    `undefined` names the groups without positive rows, which `tprd` and `max_fnr` leave out.
    The `headline_gaps` are the same three, without the groups that are `too_small` for a verdict.
    """

    attribute: str
    positive: str | None
    groups: list[Group]
    tprd: Gap
    max_fnr: Estimate
    fpr_gap: Gap
    undefined: list[str]
    cells: list[Cell]
    headline_gaps: dict[str, Estimate]
    too_small: list[str]
    compared_with: str | None
    differences: list[Difference]
    curves: list[Curve]

    def to_dict(self) -> dict[str, Any]:
        return as_json(self)

    def _headlines(self) -> list[str]:
        return [f"By {self.attribute}: TPRD {self.tprd:%}, maxFNR {self.max_fnr:%}."]

    def to_frame(self) -> pd.DataFrame:
        """One row for each group, with columns such as `tpr`, `tpr_low` and `tpr_high`."""
        records = [
            {key: vars(item) if isinstance(item, Estimate) else item for key, item in row.items()}
            for row in map(shown_fields, self.groups)
        ]
        return as_frame(records)


def break_down(
    level: Level, outcomes: Outcomes, scores: Scores | None, framing: Framing
) -> Breakdown:
    names, confusion = level.names, level.confusion
    has_cells = len(outcomes.labels.categories) > 2 and not level.by_class
    is_drawn = type(scores) is Scores and level.positive is not None and len(level.attributes) == 1
    return Breakdown(
        attribute=level.attribute,
        positive=level.positive,
        groups=measured_groups(names, level.grouping, confusion, scores),
        **_gaps(level, framing.smallest_group or 0),
        undefined=names[confusion.tpr.rows == 0].tolist(),
        cells=_cells(outcomes, level) if has_cells else [],
        headline_gaps=_gaps(level, framing.smallest_in_verdict),
        too_small=names[level.grouping.rows < framing.smallest_in_verdict].tolist(),
        compared_with=level.compared_with,
        differences=_differences(level),
        curves=curves(scores, level.grouping, _largest(level)) if scores and is_drawn else [],
    )


def measured_groups(
    names: Sequence[str], grouping: Grouping, confusion: Confusion, scores: Scores | None
) -> list[Group]:
    tpr, fpr = confusion.tpr, confusion.fpr
    support = map(_whole, (grouping.rows, tpr.rows, fpr.rows))
    rates = tpr, tpr.complement, fpr, confusion.precision, confusion.flagged
    of_scores = scores.figures(grouping).values() if scores else ()
    return list(map(Group, names, *support, *map(Counts.estimates, rates), *of_scores))


def _gaps(level: Level, smallest: int) -> dict[str, Any]:
    return {
        "tprd": level.gap("tpr", smallest),
        "max_fnr": highest_rate(level.confusion.errors("tpr")[level.grouping.rows >= smallest]),
        "fpr_gap": level.gap("fpr", smallest),
    }


def _differences(level: Level) -> list[Difference]:
    if level.compared_with is None:
        return []
    is_base = level.names == level.compared_with
    tpr, fpr = (
        estimates(*counts[~is_base].minus(counts[is_base]))
        for counts in (level.confusion.tpr, level.confusion.fpr)
    )
    return list(map(Difference, level.names[~is_base], tpr, fpr))


def _largest(level: Level) -> dict[int, str]:
    codes = np.argsort(-level.grouping.rows, kind="stable")[:_MOST_CURVES]
    return {code: level.names[code] for code in codes.tolist()}


def _cells(outcomes: Outcomes, level: Level) -> list[Cell]:
    classes = outcomes.labels.categories
    cells, counts = outcomes.recalls(level.grouping)
    names = level.names[cells // len(classes)], classes[cells % len(classes)]
    return list(map(Cell, *names, _whole(counts.rows), counts.estimates()))


def _whole(rows: NDArray[Any]) -> list[int]:
    """Counts as integers. Those that were estimated from checked rows have fractions."""
    return np.rint(rows).astype(int).tolist()
