"""Precision and recall of samples, by nearest neighbours (Kynkäänniemi et al., 2019).

A set covers every point that is as near to one of its rows as that row's third neighbour is.
Precision is the share of samples that the real rows cover, and falls when samples are poor.
Recall is the share of real rows that the samples cover, and falls when some kinds are missing.
"""

from dataclasses import dataclass
from math import nan

import numpy as np
from scipy.special import stdtrit

from holdfair.metrics.estimates import ALPHA, Estimate, Floats, exact_interval

_NEIGHBOURS, _PARTS, _FEWEST_ROWS, _MOST_ROWS = 3, 10, 10, 1000


@dataclass(frozen=True)
class Coverage(Estimate):
    """`ceiling` is what a perfect generator would score: real rows against other real rows."""

    ceiling: float = nan


UNDEFINED = {"precision": Coverage(), "recall": Coverage()}


def precision_and_recall(
    real: Floats, generated: Floats, size: int, seed: int
) -> dict[str, Coverage]:
    """At `size` rows a side, and at most 1,000."""
    if (size := min(size, _MOST_ROWS)) < _FEWEST_ROWS:
        return UNDEFINED
    rng = np.random.default_rng(seed)
    real, generated = (each[rng.permutation(len(each))[: 2 * size]] for each in (real, generated))
    real, others, generated = real[:size], real[size:], generated[:size]
    ceiling = _covered(real, others)[0] if len(others) == size else nan
    return {
        "precision": Coverage(*_covered(real, generated), ceiling),
        "recall": Coverage(*_covered(generated, real), ceiling),
    }


def _covered(covering: Floats, rows: Floats) -> tuple[float, float, float]:
    """The share and its interval.

    One outlying row can cover a great many, so a binomial interval would be too narrow. Leaving
    out each tenth of both sets in turn gives the variance, and from it the effective rows.
    """
    within, between = _squared_distances(covering, covering), _squared_distances(covering, rows)

    def share(is_kept: np.ndarray) -> float:
        radii = np.partition(within[is_kept][:, is_kept], _NEIGHBOURS)[:, [_NEIGHBOURS]]
        return float((between[is_kept][:, is_kept] <= radii).any(axis=0).mean())

    parts = np.arange(len(rows)) % _PARTS
    value = share(parts >= 0)
    variance = (_PARTS - 1) * np.var([share(parts != part) for part in range(_PARTS)])
    variance *= (stdtrit(_PARTS - 1, ALPHA / 2) / stdtrit(len(rows), ALPHA / 2)) ** 2
    spread = value * (1 - value)
    effective = min(len(rows), spread / variance) if spread and variance else len(rows)
    low, high = exact_interval(value * effective, effective)
    return value, float(low), float(high)


def _squared_distances(a: Floats, b: Floats) -> Floats:
    from scipy.spatial.distance import cdist  # which is slow to import

    return cdist(a, b, "sqeuclidean")
