"""Distances between two sets of feature vectors, and their precision and recall by neighbours."""

from dataclasses import dataclass
from math import nan
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from holdfair.core.errors import HoldfairError
from holdfair.metrics.estimates import ALPHA, Estimate, Floats, exact_interval

KERNEL_ENTRIES = 2**22  # held at once: 32 MB
_NEIGHBOURS, _PARTS, _FEWEST_ROWS, _MOST_ROWS = 3, 10, 10, 1000


class Measured(NamedTuple):
    """A distance and its sampling variance, estimated from each row's influence on it."""

    value: float
    variance: float


def as_features(a: ArrayLike, b: ArrayLike) -> tuple[Floats, Floats]:
    a, b = np.asarray(a, dtype=np.float64), np.asarray(b, dtype=np.float64)
    if a.ndim != 2 or a.shape[1:] != b.shape[1:] or not a.shape[1]:
        raise HoldfairError(
            f"The features have shapes {a.shape} and {b.shape}. Give two matrices of rows by "
            "features, made by the same extractor."
        )
    for order, features in ("first", a), ("second", b):
        if len(features) < 2:
            raise HoldfairError(f"The {order} set has fewer than 2 rows. Give it more samples.")
        if len(broken := np.flatnonzero(~np.isfinite(features).all(axis=1))):
            raise HoldfairError(
                f"Row {broken[0] + 1} of the {order} set (counting from 1) holds NaN or infinity. "
                "Check the model that made the samples, and the extractor."
            )
    return a, b


def frechet_value(a: Floats, b: Floats) -> float:
    """With covariances `x.T @ x` and `y.T @ y`, the trace of their product's square root is the
    sum of the singular values of `x @ y.T`. That is exact at any rank, and small for few rows."""
    x, y = _core(_factor(a)), _core(_factor(b))
    singular = np.asarray(np.linalg.svd(x @ y.T, compute_uv=False))
    return _frechet(a.mean(0) - b.mean(0), x, y, singular)


def measure_frechet(a: Floats, b: Floats) -> Measured:
    x, y, shift = _factor(a), _factor(b), a.mean(0) - b.mean(0)
    (x_basis, x_core), (y_basis, y_core) = _reduced(x), _reduced(y)
    left, singular, right = np.linalg.svd(x_core @ y_core.T, full_matrices=False)

    def variance(factor: Floats, vectors: Floats, shift: Floats) -> float:
        rows = len(factor) - 1
        through_mean = 2 * np.sqrt(rows) * factor @ shift
        through_covariance = rows * ((factor**2).sum(1) - vectors**2 @ singular)
        return _variance_of_mean(through_mean + through_covariance)

    return Measured(
        _frechet(shift, x, y, singular),
        variance(x, x_basis @ left, shift) + variance(y, y_basis @ right.T, -shift),
    )


def measure_kernel(a: Floats, b: Floats) -> Measured:
    a_to_b, b_to_a = _kernel_sums(a, b)
    a_terms = _mean_to_others(a) - a_to_b / len(b)
    b_terms = _mean_to_others(b) - b_to_a / len(a)
    return Measured(
        float(a_terms.mean() + b_terms.mean()),
        _variance_of_mean(2 * a_terms) + _variance_of_mean(2 * b_terms),
    )


def _factor(features: Floats) -> Floats:
    return (features - features.mean(0)) / np.sqrt(len(features) - 1)


def _core(factor: Floats) -> Floats:
    """A factor of the same covariance with no more rows than columns."""
    return np.asarray(np.linalg.qr(factor, mode="r")) if len(factor) > factor.shape[1] else factor


def _reduced(factor: Floats) -> tuple[Floats, Floats]:
    """An orthonormal basis that maps `_core`'s factor back to the rows, and that factor."""
    return np.linalg.qr(factor) if len(factor) > factor.shape[1] else (np.eye(len(factor)), factor)


def _frechet(shift: Floats, x: Floats, y: Floats, singular: Floats) -> float:
    total = shift @ shift + np.vdot(x, x) + np.vdot(y, y)
    distance = float(total - 2 * singular.sum())
    return distance if distance > 1e-12 * total else 0.0  # below that, only rounding is left


def _kernel(products: Floats, features: int) -> Floats:
    base = products / features + 1
    return base * base * base


def _kernel_sums(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """The row and column sums of the kernel matrix, which is never held whole."""
    rows, columns = [], np.zeros(len(b))
    for block in np.array_split(a, 1 + len(a) * len(b) // KERNEL_ENTRIES):
        kernel = _kernel(block @ b.T, a.shape[1])
        rows.append(kernel.sum(1))
        columns += kernel.sum(0)
    return np.concatenate(rows), columns


def _mean_to_others(a: Floats) -> Floats:
    to_itself = _kernel(np.einsum("ij,ij->i", a, a), a.shape[1])
    return (_kernel_sums(a, a)[0] - to_itself) / (len(a) - 1)


def _variance_of_mean(values: Floats) -> float:
    return float(values.var(ddof=1) / len(values))


# A set covers every point that is as near to one of its rows as that row's third neighbour is.
# Precision is the share of samples that the real rows cover, and falls when samples are poor.
# Recall is the share of real rows that the samples cover, and falls when some kinds are missing.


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
    from scipy.spatial.distance import cdist  # which is slow to import

    within, between = (cdist(covering, each, "sqeuclidean") for each in (covering, rows))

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
