"""The extremes of many rates: the gap between them, and the highest.

Picking the extremes biases both upward, so a lower bound has to hold for every group at once.
An upper bound need only hold for the truly extreme groups, so it needs no multiplicity correction.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from math import comb, nan
from typing import Any

import numpy as np
from scipy.special import bdtr, chdtrc

from holdfair.metrics.counts import Counts
from holdfair.metrics.estimates import ALPHA, Estimate, Floats, Integers, exact_interval

# Adding margins in quadrature is approximate. Aiming at 96% keeps the coverage above 95%.
RANGE_ALPHA = 0.04
_SHUFFLES, _MOST_COUNTS_DRAWN = 1999, 5_000_000


@dataclass(frozen=True)
class Gap(Estimate):
    """The highest rate minus the lowest.

    `floor` is the gap to expect from groups of these sizes if their true rates were all equal,
    and `p_value` tests that they are.
    """

    floor: float = nan
    best: str | None = None
    worst: str | None = None
    p_value: float = nan


def rate_gap(counts: Counts, names: Sequence[str], *, lower_is_better: bool = False) -> Gap:
    """The gap among the groups that have rows. It takes two such groups to define one."""
    present = np.flatnonzero(counts.rows)
    if len(present) < 2:
        return Gap()
    counts = counts[present]
    hits, rows = counts.hits / counts.design_effect, counts.rows / counts.design_effect
    rate = counts.rates
    ranked = present[np.argsort(rate if lower_is_better else -rate, kind="stable")]
    return Gap(
        float(np.ptp(rate)),
        *gap_interval(hits, rows),
        floor=noise_floor(np.rint(rows).astype(np.int64), hits.sum() / rows.sum()),
        best=names[ranked[0]],
        worst=names[ranked[-1]],
        p_value=homogeneity(hits, rows),
    )


def highest_rate(counts: Counts) -> Estimate:
    """The highest rate among the groups that have rows."""
    counts = counts[counts.rows > 0]
    if not len(counts.rows):
        return Estimate()
    (low, _), (_, high) = counts.interval(ALPHA / len(counts.rows)), counts.interval()
    return Estimate(float(counts.rates.max()), float(low.max()), float(high.max()))


def gap_interval(hits: Floats, rows: Floats) -> tuple[float, float]:
    low, high = range_interval(hits / rows, partial(exact_interval, hits, rows), rows)
    return low, min(high, 1.0)


def range_interval(
    values: Floats, interval: Callable[[float], tuple[Floats, Floats]], rows: Floats | None = None
) -> tuple[float, float]:
    """Bounds on the range of independent estimates, given their own `interval(alpha)`.

    Each pair's difference is bounded by adding its margins in quadrature (Newcombe's method).
    For rates, pass `rows` to add a continuity correction to the upper bound.
    """
    joint_low, joint_high = interval(RANGE_ALPHA / comb(len(values), 2))
    low, high = interval(RANGE_ALPHA)
    rows = np.full(len(values), np.inf) if rows is None else rows
    tops = _unbeaten(values, joint_low - values)[:, None]
    bottoms = _unbeaten(-values, values - joint_high)
    margins = np.hypot((values - joint_low)[tops], (joint_high - values)[bottoms])
    at_least = (values[tops] - values[bottoms] - margins).max(initial=0.0)

    tops, bottoms = (
        _unbeaten(*sides, -rows, spare=1)
        for sides in [(values, high - values), (-values, values - low)]
    )
    tops = tops[:, None]
    margins = np.hypot((high - values)[tops], (values - low)[bottoms])
    upper = values[tops] - values[bottoms] + (margins + 1 / (rows[tops] + rows[bottoms]))
    return float(at_least), float(upper.max(initial=0.0, where=tops != bottoms))


def _unbeaten(*merits: Floats, spare: int = 0) -> Integers:
    """The Pareto front: the groups that at most `spare` others match or beat on every merit.

    Only those can be in an extreme pair, and 10,000 groups would make 10^8 pairs.
    """
    table = np.column_stack(merits)
    left, beaten, kept = np.lexsort(-table.T[::-1]), np.zeros(len(table), int), []
    while len(left):
        kept.append(first := left[0])
        beaten[left] += (table[left] <= table[first]).all(axis=1)
        left = left[1:][beaten[left[1:]] <= spare]
    return np.array(kept)


def noise_floor(rows: Integers, rate: float) -> float:
    """The exact mean gap among groups of these sizes that share one true rate."""
    return max(_mean_highest(rows, rate) + _mean_highest(rows, 1 - rate) - 1, 0.0)


def homogeneity(hits: Floats, rows: Floats) -> float:
    """The p-value of Pearson's test that all the groups share one true rate."""
    pooled = hits.sum() / rows.sum()
    if pooled in (0, 1):
        return 1.0

    def statistic(counts: Any) -> Floats:
        return ((counts - rows * pooled) ** 2 / rows).sum(axis=-1) / (pooled * (1 - pooled))

    if rows.min() * min(pooled, 1 - pooled) >= 5:
        return float(chdtrc(len(rows) - 1, statistic(hits)))
    # The chi-square curve is wrong for sparse counts, so use a permutation test instead.
    order = np.argsort(rows)
    found, sizes = (np.rint(each[order]).astype(np.int64) for each in (hits, rows))
    hits, rows = found.astype(float), sizes.astype(float)
    shuffles = min(_SHUFFLES, _MOST_COUNTS_DRAWN // len(rows))
    drawn = np.random.default_rng(0).multivariate_hypergeometric(sizes, found.sum(), shuffles)
    return float((1 + (statistic(drawn) >= statistic(hits) - 1e-9).sum()) / (1 + shuffles))


def _mean_highest(rows: Integers, rate: float) -> float:
    """The mean of the highest rate. Its distribution function is the product of the groups' own."""
    values, steps = [], []
    for size, groups in zip(*np.unique(rows, return_counts=True), strict=True):
        reach = 8 + 7 * np.sqrt(size * rate * (1 - rate))
        hits = np.arange(max(0, int(size * rate - reach)), min(size, int(size * rate + reach)) + 1)
        log_cdf = np.log(bdtr(hits, size, rate).clip(1e-300))
        values.append(hits / size)
        steps.append(groups * np.diff(log_cdf, prepend=-np.inf))
    value, step = np.concatenate(values), np.concatenate(steps)
    downward = np.argsort(-value)
    all_below = np.exp(-np.cumsum(step[downward]))
    return float(value[downward] @ -np.diff(all_below, prepend=1))
