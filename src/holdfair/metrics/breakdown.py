"""A classifier's figures in each group, the gaps between them, and which groups fare worse."""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from holdfair.core.attributes import intersect, joined
from holdfair.metrics.counts import Counts, Grouping
from holdfair.metrics.estimates import (
    ALPHA,
    IF_KNOWN,
    Estimate,
    Shown,
    as_frame,
    as_json,
    estimates,
    shown_fields,
)
from holdfair.metrics.framing import Framing
from holdfair.metrics.gaps import Gap, highest_rate, rate_gap
from holdfair.metrics.outcomes import Confusion, Outcomes
from holdfair.metrics.scores import Curve, Scores, curves

# Among many rows any difference is significant. To matter, it must reach one of these.
_LEAST_DIFFERENCE, _LEAST_RATIO = 0.02, 1.25


@dataclass(frozen=True, eq=False)
class Level:
    """The groups of one attribute or an intersection. It is `by_class` if one repeats the label."""

    attributes: Mapping[str, pd.Categorical]
    names: pd.Index
    grouping: Grouping
    confusion: Confusion
    positive: str | None
    by_class: bool
    compared_with: str | None = None
    _gaps: dict[tuple[str, int], Gap] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        outcomes: Outcomes,
        attributes: Mapping[str, pd.Categorical],
        positive: str | None,
        label_attributes: Set[str],
        compared_with: str | None,
    ) -> Self:
        groups = intersect(list(attributes.values()))
        others = [values for name, values in attributes.items() if name not in label_attributes]
        grouping, by_class = outcomes.by(groups), len(others) < len(attributes)
        if by_class:
            positive, confusion = None, outcomes.one_against_rest(grouping, others)
        else:
            confusion = outcomes.confusion(grouping, positive)
        names = pd.Index(groups.categories, dtype=object)
        return cls(attributes, names, grouping, confusion, positive, by_class, compared_with)

    @property
    def attribute(self) -> str:
        return joined(self.attributes) if len(self.attributes) > 1 else next(iter(self.attributes))

    @property
    def is_two_classes(self) -> bool:
        """Whether the groups are just two classes, whose recalls differ by the threshold."""
        return self.by_class and len(self.attributes) == 1 and len(self.names) == 2

    def gap(self, rate: str, smallest: int) -> Gap:
        """In `tpr` or `fpr`, among the groups with at least `smallest` rows."""
        counted = self.grouping.rows >= smallest
        if (key := (rate, int(counted.sum()))) not in self._gaps:
            counts, names = getattr(self.confusion, rate)[counted], self.names[counted]
            self._gaps[key] = rate_gap(counts, names, lower_is_better=rate == "fpr")
        return self._gaps[key]


@dataclass(frozen=True)
class Disparity:
    """A group whose `rate`, `tpr` or `fpr`, is worse than others' beyond chance.

    Its `value` is set beside the `other` of the group `against`, or if that is None, of all the
    rest. `excess` counts its errors beyond those that it would have at their rate.
    """

    attribute: str
    group: str
    rate: str
    value: float
    against: str | None
    other: float
    excess: Estimate


@dataclass(frozen=True)
class Contrast:
    """A test of one rate across groups of `smallest` rows or more, at a Bonferroni `alpha`."""

    level: Level
    rate: str
    smallest: int
    alpha: float = ALPHA

    @classmethod
    def every(cls, levels: Sequence[Level], smallest: int) -> list[Self]:
        """The contrasts with two groups or more. A class's FPR would repeat the others' misses."""
        every = [cls(level, "tpr", smallest) for level in levels if not level.is_two_classes]
        every += [cls(level, "fpr", smallest) for level in levels if not level.by_class]
        defined = [each for each in every if each.gap.worst is not None]
        return [replace(each, alpha=ALPHA / len(defined)) for each in defined]

    @property
    def gap(self) -> Gap:
        return self.level.gap(self.rate, self.smallest)

    def rate_of(self, group: str | None) -> float:
        return float(
            getattr(self.level.confusion, self.rate).rates[self.level.names.get_loc(group)]
        )

    @property
    def is_uneven(self) -> bool:
        """The groups differ, beyond chance and by enough to matter."""
        ends = np.array([self.rate_of(self.gap.worst), self.rate_of(self.gap.best)])
        worst, best = 1 - ends if self.rate == "tpr" else ends
        # Half of the chance of a false alarm goes to this test, and half to single groups'.
        return self.gap.p_value < self.alpha / 2 and bool(_matters(worst, best))

    def disparities(self) -> list[tuple[int, Disparity]]:
        """The worse groups and their codes, against `compared_with`, or failing that the rest."""
        base = self.level.compared_with
        return [*self._against(base)] or ([*self._against(None)] if base else [])

    def _against(self, base: str | None) -> Iterator[tuple[int, Disparity]]:
        level, errors = self.level, self.level.confusion.errors(self.rate)
        is_base = level.names == base
        is_counted = (level.grouping.rows >= self.smallest) | is_base
        codes = np.flatnonzero(is_counted & (errors.rows > 0))
        ours, names, is_base = errors[codes], level.names[codes], is_base[codes]
        theirs = ours.rest
        against = np.array(names[::-1] if len(codes) == 2 else [None] * len(codes), object)
        if is_base.any():  # the base group itself is compared with the rest
            for name, values in vars(theirs).items():
                values[~is_base] = getattr(ours, name)[is_base]
            against[~is_base] = base
        is_clear = ours.minus(theirs, self.alpha / len(codes))[1] > 0
        if len(codes) == 2:
            is_clear = (ours.rates > theirs.rates) & (self.gap.p_value < self.alpha)
        excess = (np.column_stack(ours.minus(theirs)) * ours.rows[:, None]).clip(0).tolist()
        own, other = (1 - c.rates if self.rate == "tpr" else c.rates for c in (ours, theirs))
        for i in np.flatnonzero(is_clear & _matters(ours.rates, theirs.rates)):
            figures = float(own[i]), against[i], float(other[i]), Estimate(*excess[i])
            yield int(codes[i]), Disparity(level.attribute, names[i], self.rate, *figures)


def ranked_disparities(contrasts: Sequence[Contrast]) -> list[Disparity]:
    """Disparities, ranked by the lower bound on excess errors, which reflects size and certainty.

    An intersection is left out where one of the groups that it lies in is listed for that rate.
    """
    found: list[Disparity] = []
    for contrast in contrasts:
        level, listed = contrast.level, {(d.attribute, d.group, d.rate) for d in found}
        example = np.empty(level.grouping.size, np.int64)
        example[level.grouping.codes] = np.arange(len(level.grouping.codes))
        for code, disparity in contrast.disparities():
            parents = (
                (name, groups[example[code]], contrast.rate)
                for name, groups in level.attributes.items()
            )
            if listed.isdisjoint(parents):
                found.append(disparity)
    return sorted(found, key=lambda each: (-each.excess.low, -each.excess.value))


def _matters(errors: np.ndarray, others: np.ndarray) -> np.ndarray:
    return (errors - others >= _LEAST_DIFFERENCE) | (errors >= _LEAST_RATIO * others)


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
        curves=curves(scores, level.grouping, names) if scores and is_drawn else [],
    )


def measured_groups(
    names: Sequence[str], grouping: Grouping, confusion: Confusion, scores: Scores | None
) -> list[Group]:
    tpr, fpr = confusion.tpr, confusion.fpr
    support = map(_whole, (grouping.rows, tpr.rows, fpr.rows))
    rates = tpr, tpr.complement, fpr, confusion.precision, confusion.flagged
    of_scores = scores.figures(grouping) if scores else ()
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


def _cells(outcomes: Outcomes, level: Level) -> list[Cell]:
    classes = outcomes.labels.categories
    cells, counts = outcomes.recalls(level.grouping)
    names = level.names[cells // len(classes)], classes[cells % len(classes)]
    return list(map(Cell, *names, _whole(counts.rows), counts.estimates()))


def _whole(rows: NDArray[Any]) -> list[int]:
    """Counts as integers. Those that were estimated from checked rows have fractions."""
    return np.rint(rows).astype(int).tolist()
