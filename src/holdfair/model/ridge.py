"""Fits the weights of a softmax model under a ridge penalty, for dense or sparse features."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from typing import Any, Self

import numpy as np
from scipy import sparse

from holdfair.metrics.estimates import Floats32

Loss = Callable[[Floats32], tuple[float, Floats32]]  # the sum over rows, and its gradient by logit

_MOST_ROTATED = 2048  # features
_LEAST_IN_BLOCK, _MOST_BLOCKS = 1_000_000, 4  # stored values per block, and blocks
_MOST_STEPS, _REMEMBERED_STEPS, _MOST_HALVINGS = 200, 5, 20
_TOPIC_SHARE = 0.002  # typical share of a text's squared norm on a leading TF-IDF direction
_LEAST_GAIN = 1e-5  # stop once a step lowers the mean loss by less than about this


@dataclass(frozen=True)
class RidgeSolver:
    """L-BFGS, in coordinates along which the loss curves about equally. That saves most steps."""

    blocks: list[Any]  # blocks of rows, projected onto the `axes` if there are any
    axes: Any  # orthonormal columns, which span every row
    squares: Floats32  # each feature's sum of squares
    centre: Floats32  # the mean row, subtracted implicitly so that sparse data stays sparse

    @classmethod
    def of(cls, features: Any) -> Self:
        rows, width = features.shape
        if sparse.issparse(features):
            axes = _merging_lone_terms(features)
            blocks = [block @ axes for block in _blocks(features)]
            centre = reduce(np.add, (block.sum(axis=0) for block in blocks)) / np.float32(rows)
            # Use one curvature for all terms, or rare ones would take long steps and overfit.
            return cls(blocks, axes, np.full_like(centre, _TOPIC_SHARE * rows), centre)
        centre = np.zeros(width, np.float32)
        if width > _MOST_ROTATED:
            return cls([features], None, np.square(features).sum(axis=0), centre)
        squares, axes = np.linalg.eigh(features.T @ features)
        return cls([features @ axes], axes, squares.clip(0), centre)

    def solved(self, loss: Loss, penalty: float, start: Floats32) -> Floats32:
        """Weights by feature and class, like `start`. The last row is the bias."""
        ends = np.cumsum([block.shape[0] for block in self.blocks])
        rows, classes = int(ends[-1]), start.shape[1]
        # Slight shrinkage of the bias keeps a class without rows finite.
        ridge = np.append(np.full(len(self.squares), penalty), min(penalty, 1e-2))[:, None]
        curvature = 0.5 / classes * np.append(self.squares, rows)[:, None] + ridge
        ridge, unit, centre = (
            np.tile(np.float32(each), classes - 1)  # NumPy is slow to broadcast over few columns
            for each in (ridge, np.sqrt(rows / curvature), self.centre[:, None])
        )
        pool = ThreadPoolExecutor(len(self.blocks))
        each: Any = pool.map if len(self.blocks) > 1 else map

        def at_centre(weights: Floats32) -> Floats32:
            return np.einsum("fc,fc->c", centre, weights[:-1])

        def objective(scaled: Floats32) -> tuple[float, Floats32]:
            weights = scaled * unit
            logits = np.vstack([*each(lambda block: block @ weights[:-1], self.blocks)])
            value, errors = loss(_by_class(logits + (weights[-1] - at_centre(weights))))
            errors, shrunk = _contrasts(errors), ridge * weights
            # BLAS is about 1.5 times as fast with the operands in this order.
            parts = each(lambda own, block: own.T @ block, np.split(errors, ends[:-1]), self.blocks)
            by_bias = errors.sum(axis=0)
            gradient = np.vstack([reduce(np.add, parts).T - centre * by_bias, by_bias]) + shrunk
            return (value + _dot(weights, shrunk) / 2) / rows, gradient * unit / rows

        first = self._turned(_contrasts(start), back=False)
        first[-1] += at_centre(first)
        with pool:
            found = _lbfgs(objective, first / unit) * unit
        found[-1] -= at_centre(found)
        return _by_class(self._turned(found, back=True))

    def _turned(self, weights: Floats32, back: bool) -> Floats32:
        if self.axes is None:
            return weights
        return np.vstack([(self.axes if back else self.axes.T) @ weights[:-1], weights[-1]])


def _contrasts(by_class: Floats32) -> Floats32:
    """Project K class columns onto K - 1, since a softmax ignores a shift. That saves work."""
    root = float(np.sqrt(by_class.shape[1]))
    shared = (by_class.sum(axis=1, keepdims=True) / root - by_class[:, -1:]) / (root - 1)
    return by_class[:, :-1] - shared


def _by_class(contrasts: Floats32) -> Floats32:
    """The inverse of `_contrasts`. Both are one Householder reflection, so lengths are kept."""
    root, total = float(np.sqrt(contrasts.shape[1] + 1)), contrasts.sum(axis=1, keepdims=True)
    return np.hstack([contrasts - total / (root * (root - 1)), total / root])


def _lbfgs(objective: Callable[[Floats32], tuple[float, Floats32]], point: Floats32) -> Floats32:
    """L-BFGS in float32. On text, SciPy's float64 L-BFGS-B took 40% of the solver's time."""
    (value, gradient), history = objective(point), deque[Any](maxlen=_REMEMBERED_STEPS)
    scale = 1 / max(np.sqrt(_dot(gradient, gradient)), 1e-3)
    for _ in range(_MOST_STEPS):
        step, shares = -gradient, []
        for moved, change, curvature in reversed(history):
            shares.append(_dot(moved, step) / curvature)
            step -= shares[-1] * change
        step *= scale
        for moved, change, curvature in history:
            step += (shares.pop() - _dot(change, step) / curvature) * moved
        for _ in range(_MOST_HALVINGS):
            lower, later = objective(point + step)
            if lower <= value + 1e-4 * _dot(gradient, step):
                break
            step /= 2
        else:
            break
        change, gain = later - gradient, value - lower
        point, value, gradient = point + step, lower, later
        if history and gain <= _LEAST_GAIN * max(value, 1):
            break
        if (curvature := _dot(step, change)) <= 0:
            break
        history.append((step, change, curvature))
        scale = curvature / _dot(change, change)
    return point


def _dot(first: Floats32, second: Floats32) -> float:
    """A dot product without BLAS, whose idle threads would spin and slow the blocks' threads."""
    return float(np.einsum("ij,ij->", first, second))


def _blocks(features: Any) -> Any:
    """SciPy multiplies a sparse matrix on one core, so each block of rows gets a thread.

    The number of blocks depends only on the data, so every machine sums in the same order.
    """
    count = np.clip(features.nnz // _LEAST_IN_BLOCK, 1, _MOST_BLOCKS)
    ends = np.linspace(0, features.shape[0], count + 1).astype(int)
    return (features[start:end] for start, end in pairwise(ends))


def _merging_lone_terms(features: Any) -> Any:
    """A basis that keeps each shared column, and merges the columns unique to a row into one.

    Most terms occur in one text. Their ridge weights are in proportion to their values there, so
    one weight for them all gives the same model, from a third as many unknowns. The commonest
    columns come first, so that their weights stay in the processor's cache.
    """
    width = features.shape[1]
    rows = np.zeros(width, np.int64)
    np.add.at(rows, features.indices, 1)
    shared = np.argsort(-rows, kind="stable")[: np.count_nonzero(rows > 1)]
    lone = np.flatnonzero((rows == 1)[features.indices] & (features.data != 0))
    values = features.data[lone]
    owners = np.unique(features.indptr.searchsorted(lone, "right"), return_inverse=True)[1]
    lengths = np.sqrt(np.bincount(owners, np.square(values, dtype=float)))
    entries = np.append(np.ones(len(shared)), values / lengths[owners])
    places = np.append(shared, features.indices[lone]), np.r_[: len(shared), len(shared) + owners]
    shape = width, len(shared) + len(lengths)
    return sparse.csr_array((entries, np.array(places, np.int32)), shape, np.float32)
