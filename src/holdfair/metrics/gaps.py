"""The extremes of many rates: the gap between them, and the highest.

Picking the extremes biases both upward, so a lower bound has to hold for every group at once.
An upper bound has to hold only for the truly extreme groups, and pays nothing for the others.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from math import comb, nan

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import bdtr, chdtrc

from holdfair.metrics.estimates import ALPHA, Estimate, Floats, Integers, exact_interval

# Adding margins in quadrature is approximate. Aiming at 96% keeps the coverage above 95%.
RANGE_ALPHA = 0.04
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
    low, high = range_interval(hits / rows, partial(exact_interval, hits, rows), rows)
    return low, min(high, 1.0)


def range_interval(
    values: Floats, interval: Callable[[float], tuple[Floats, Floats]], rows: Integers | None = None
) -> tuple[float, float]:
    """Bounds on the range of independent estimates, given their own `interval(alpha)`.

    Each pair's difference is bounded by adding its margins in quadrature (Newcombe's method).
    For rates, pass `rows`: two margins that point at 0 and 1 fall short by half a row.
    """
    count = len(values)
    joint_low, joint_high = interval(RANGE_ALPHA / comb(count, 2))
    low, high = interval(RANGE_ALPHA)
    at_least = at_most = 0.0
    for block in np.array_split(np.arange(count), 1 + count // 128):
        i, j = block[:, None], np.arange(count)  # in blocks, as 10,000 groups make 10^8 pairs
        lower = -np.hypot((values - joint_low)[i], joint_high - values)
        upper = np.hypot((high - values)[i], values - low)
        if rows is not None:
            upper += 1 / (rows[i] + rows)
        at_least = (values[i] - values + lower).max(initial=at_least)
        at_most = (values[i] - values + upper).max(initial=at_most, where=i != j)
    return float(at_least), float(at_most)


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
