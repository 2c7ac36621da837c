"""The extremes of many rates: the gap between them, and the highest.

Picking the extremes biases both upward, so a lower bound has to hold for every group at once.
An upper bound has to hold only for the truly extreme groups, and pays nothing for the others.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import nan

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import bdtr, chdtrc

from holdfair.metrics.estimates import ALPHA, Estimate, Floats, Integers, exact_interval

SHUFFLES = 1999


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


def rate_gap(
    hits: ArrayLike, rows: ArrayLike, names: Sequence[str], *, lower_is_better: bool = False
) -> Gap:
    """The gap among the groups that have rows. It takes two such groups to define one."""
    present = np.flatnonzero(rows)
    if len(present) < 2:
        return Gap()
    hits, rows = np.asarray(hits)[present], np.asarray(rows)[present]
    rate = hits / rows
    ranked = present[np.argsort(rate if lower_is_better else -rate, kind="stable")]
    return Gap(
        float(np.ptp(rate)),
        *gap_interval(hits, rows),
        floor=noise_floor(rows, hits.sum() / rows.sum()),
        best=names[ranked[0]],
        worst=names[ranked[-1]],
        p_value=homogeneity(hits, rows),
    )


def highest_rate(hits: ArrayLike, rows: ArrayLike) -> Estimate:
    """The highest rate among the groups that have rows."""
    present = np.flatnonzero(rows)
    if not len(present):
        return Estimate()
    hits, rows = np.asarray(hits)[present], np.asarray(rows)[present]
    low, _ = exact_interval(hits, rows, ALPHA / len(rows))
    _, high = exact_interval(hits, rows)
    return Estimate(float((hits / rows).max()), float(low.max()), float(high.max()))


def gap_interval(hits: Integers, rows: Integers) -> tuple[float, float]:
    """Bound each pair's difference by adding its exact margins in quadrature (Newcombe, 1998)."""
    rate = hits / rows
    pairs = len(rows) * (len(rows) - 1) / 2
    low, high = exact_interval(hits, rows, ALPHA / pairs)
    at_least = _largest_difference(rate, rate - low, high - rate, sign=-1)
    low, high = exact_interval(hits, rows)
    at_most = _largest_difference(rate, high - rate, rate - low, sign=+1)
    return max(at_least, 0.0), min(at_most, 1.0)


def noise_floor(rows: Integers, rate: float) -> float:
    """The exact mean gap among groups of these sizes that share one true rate."""
    return max(_mean_highest(rows, rate) + _mean_highest(rows, 1 - rate) - 1, 0.0)


def homogeneity(hits: Integers, rows: Integers) -> float:
    """The p-value of Pearson's test that all the groups share one true rate."""
    pooled = hits.sum() / rows.sum()
    if pooled in (0, 1):
        return 1.0

    def statistic(counts: Integers) -> Floats:
        return ((counts - rows * pooled) ** 2 / rows).sum(axis=-1) / (pooled * (1 - pooled))

    if rows.min() * min(pooled, 1 - pooled) >= 5:
        return float(chdtrc(len(rows) - 1, statistic(hits)))
    # The chi-square curve is wrong for sparse counts, so deal the hits among the groups instead.
    order = np.argsort(rows)
    hits, rows = hits[order], rows[order]
    dealt = np.random.default_rng(0).multivariate_hypergeometric(rows, hits.sum(), SHUFFLES)
    return float((1 + (statistic(dealt) >= statistic(hits) - 1e-9).sum()) / (1 + SHUFFLES))


def _largest_difference(rate: Floats, first: Floats, second: Floats, sign: int) -> float:
    """The largest `rate[i] - rate[j] + sign * hypot(first[i], second[j])` over `i != j`."""
    largest = -np.inf
    for block in np.array_split(np.arange(len(rate)), 1 + len(rate) // 128):
        bounds = rate[block, None] - rate + sign * np.sqrt(first[block, None] ** 2 + second**2)
        bounds[np.arange(len(block)), block] = -np.inf
        largest = max(largest, bounds.max())
    return float(largest)


def _mean_highest(rows: Integers, rate: float) -> float:
    """The maximum's distribution function is the product of the groups', so sum their log steps."""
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
