"""Adjusting estimated density ratios, so that the weighted rows match the holdout's means."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from scipy.optimize import brentq, minimize
from scipy.special import chdtrc, expit, softmax

from holdfair.core.draws import effective_share
from holdfair.core.lbfgs import lbfgs
from holdfair.core.seeds import probe_rows
from holdfair.generation.membership import Floats
from holdfair.metrics.counts import Mask

_MOST_CLUSTERS, _LEADING, _WIDTH = 500, 96, 0.35
_WHITENING = 0.3  # part of the way, so that neither the first components nor noise decide nearness
_MOST_FITTED = 30_000  # rows of each set
_LEAST_WEIGHT, _LEAST_EFFECTIVE_SHARE = 0.02, 0.1
_RIDGE = 0.01  # keeps the weights finite where no weights could reach the holdout
_CAUTION = 0.5  # standard errors, taken off each band's signal before it lengthens the shift
_ALPHA, _MOST_GAIN = 0.005, 2
_LEAST_VARIANCE = 0.3
_LEAST_SHARPENED_SHARE = 0.2
_WORTHWHILE_GAIN = 0.03
_FLAT = -1e3


def balanced(ratios: Floats, train: Floats, holdout: Floats, seed: int) -> Floats:
    """The least change in the ratios that matches many features' means (Zubizarreta, 2015).

    A classifier's ratios stay near 1 wherever it is unsure, and so pull too little toward the
    holdout. Ratios that are all 1 stay so, unless the features' means clearly differ.
    """
    fitted = probe_rows(len(train), seed, _MOST_FITTED)
    held = holdout[probe_rows(len(holdout), seed, _MOST_FITTED)]
    if not np.ptp(train[fitted], axis=0).any():  # no weights can move copies of one row
        return ratios
    clusters = min(len(held) // 5, 3 * held.shape[1])
    basis = Basis.of(np.concatenate([train[fitted], held]), clusters, seed)
    ours, theirs = basis(train[fitted]), basis(held)
    seen = theirs.mean(axis=0, dtype=float) - ours.mean(axis=0, dtype=float)
    noise = theirs.var(axis=0) / len(theirs) + ours.var(axis=0) / len(ours)
    bands = _bands(basis.sizes)
    if not (np.ptp(ratios) or _differ(seen, 1 / len(theirs) + 1 / len(ours), bands)):
        return ratios
    shift = _true_shift(seen, noise, bands)
    if ratios.var() >= 1.5 * shift @ shift:  # the ratios already imply a larger shift
        return ratios
    # No weights can move a feature that varies almost only among the holdout's rows.
    used, centre = (shift != 0) & (ours.var(axis=0) > _LEAST_VARIANCE), ours.mean(axis=0)
    level, slopes = _tilt(ratios[fitted], (ours - centre)[:, used], shift[used])
    pieces = np.array_split(train, len(train) // _MOST_FITTED + 1)
    tilts = [(basis(piece) - centre)[:, used] @ slopes for piece in pieces]
    weights = np.maximum(ratios + level + np.concatenate(tilts), _LEAST_WEIGHT)
    # Where the sets barely overlap, balancing would put all the weight on the few nearest rows.
    return ratios if effective_share(weights) < _LEAST_EFFECTIVE_SHARE else weights / weights.mean()


def _differ(seen: Floats, noise: float, bands: list[slice]) -> bool:
    """A chi-squared test of each band. It needs fewer rows than the classifier's test does."""
    chances = (chdtrc(len(seen[band]), seen[band] @ seen[band] / noise) for band in bands)
    return any(chance < _ALPHA / len(bands) for chance in chances)


def _true_shift(seen: Floats, noise: Floats, bands: list[slice]) -> Floats:
    """How far each feature's mean is from the holdout's, with the sampling noise taken out.

    Features go in bands that double in width, and each band's differences are shrunk by the share
    of them that chance explains (James and Stein). That finds the shift's direction and leaves it
    too short, so it is then stretched to the length that the differences show without bias.
    """
    shift, whole, kept = np.zeros(len(seen)), 1e-12, 1e-12
    for band in bands:
        squares, chance = np.square(seen[band]).sum(), noise[band].sum()
        signal, error = squares - chance, np.sqrt(2 * np.square(noise[band]).sum())
        if signal > error:
            shift[band], sure = seen[band] * signal / squares, signal - _CAUTION * error
            whole, kept = whole + sure, kept + sure * signal / squares
    return shift * min(whole / kept, _MOST_GAIN)


def _bands(sizes: tuple[int, ...]) -> list[slice]:
    edges = [0]
    for size in sizes:
        start = edges[-1]
        edges += [start + min(2**power, size) for power in range(size.bit_length() + 1)]
    return [slice(*pair) for pair in pairwise(np.unique(edges))]


def _tilt(ratios: Floats, features: Floats, shift: Floats) -> tuple[float, Floats]:
    """The linear term which, added to the ratios, gives a mean weight of 1 and that shift.

    It solves the dual of the least squared change, with no weight below the least.
    """

    def dual(guess: Floats) -> tuple[float, Floats]:
        level, slopes = guess[0], guess[1:]
        above = (ratios - _LEAST_WEIGHT + level + features @ slopes.astype(np.float32)).clip(0)
        weights = above + _LEAST_WEIGHT
        value = np.square(above).mean() / 2 - (1 - _LEAST_WEIGHT) * level - slopes @ shift
        left = weights.astype(np.float32) @ features / len(weights) - shift + _RIDGE * slopes
        return value + _RIDGE * slopes @ slopes / 2, np.append(weights.mean() - 1, left)

    found = lbfgs(dual, np.zeros(len(shift) + 1), maxiter=60)
    return found[0], found[1:].astype(np.float32)


def sharpened(ratios: Floats, scores: Floats, is_held: Mask) -> Floats:
    """Weights that reach the holdout's share of a group that rows show only weakly.

    A true density ratio leaves such a group far short of that share. These weights favour the rows
    that show it most clearly, so the weighted rows stop looking like the holdout. They assume that
    the sets differ only in the shares of two groups, and overshoot otherwise.
    """
    membership, holdout_share = _hidden_group(scores, is_held)

    def above(cut: float) -> Floats:
        """Of all weights that imply a given share, these have the largest effective sample."""
        return np.maximum(membership - cut, 1e-6)

    def room(cut: float) -> float:
        short = holdout_share - float(np.average(membership, weights=above(cut)))
        return min(short, effective_share(above(cut)) - _LEAST_SHARPENED_SHARE)

    gain = holdout_share - np.average(membership, weights=ratios)
    if gain < _WORTHWHILE_GAIN or room(_FLAT) <= 0:
        return ratios
    highest = float(np.quantile(membership, 1 - _LEAST_SHARPENED_SHARE))
    weights = above(highest if room(highest) > 0 else brentq(room, _FLAT, highest))
    return min(weights, ratios, key=effective_share)  # never return flatter weights than the ratios


def _hidden_group(scores: Floats, is_held: Mask) -> tuple[Floats, float]:
    """Fit `ratio = low + (high - low) * membership`, with membership logistic in the score."""
    standard = (scores - scores.mean()) / scores.std()
    prior = is_held.sum() / (~is_held).sum()

    def loss(guess: Floats) -> float:
        low, high, slope, middle = guess
        odds = prior * (low + (high - low) * expit(slope * (standard - middle)))
        return float(np.log1p(odds).sum() - np.log(odds[is_held]).sum())

    bounds = [(1e-3, 1), (1, 50), (0.1, 50), (standard.min(), standard.max())]
    fits = (minimize(loss, [0.5, 2, 3, middle], bounds=bounds) for middle in (-1, 0, 1))
    _, high, slope, middle = min(fits, key=lambda fit: fit.fun).x
    membership = expit(slope * (standard[~is_held] - middle))
    return membership, high * membership.mean()


@dataclass(frozen=True)
class _Components:
    """Principal components, the largest first, each scaled to variance 1."""

    mean: Floats
    axes: Floats
    variances: Floats

    @classmethod
    def of(cls, rows: Floats, least_variance: float = 0) -> Self:
        centred = rows - (mean := rows.mean(axis=0))
        variances, axes = np.linalg.eigh((centred.T @ centred).astype(float) / len(rows))
        real = np.flatnonzero(variances > max(1e-4 * variances.mean(), least_variance, 1e-12))[::-1]
        scaled = axes[:, real] / np.sqrt(variances[real])
        return cls(mean, scaled.astype(np.float32), variances[real])

    def __call__(self, rows: Floats) -> Floats:
        return (rows - self.mean) @ self.axes


@dataclass(frozen=True)
class _Clusters:
    """Each row's soft membership of many small clusters, by the direction that it lies in."""

    leading: _Components
    centres: Floats
    width: float

    @classmethod
    def of(cls, rows: Floats, count: int, seed: int) -> Self:
        from sklearn.cluster import MiniBatchKMeans

        every = _Components.of(rows)
        scales = (every.variances[:_LEADING] ** ((1 - _WHITENING) / 2)).astype(np.float32)
        axes = every.axes[:, :_LEADING] * scales / np.sqrt(np.square(scales).mean())
        leading = _Components(every.mean, axes, every.variances)
        points = _directions(leading(rows))
        found = MiniBatchKMeans(count, init="random", n_init=1, max_iter=5, random_state=seed)
        centres = found.fit(points).cluster_centers_
        return cls(leading, centres, _WIDTH * float(_nearness(points, centres).std(axis=1).mean()))

    def __call__(self, rows: Floats) -> Floats:
        nearness = _nearness(_directions(self.leading(rows)), self.centres)
        return softmax(nearness / max(self.width, 1e-6), axis=1)


@dataclass(frozen=True)
class Basis:
    """Whitened features in two blocks: cluster memberships, then what those leave unexplained."""

    clusters: _Clusters
    of_clusters: _Components
    explained: Floats  # how the first block predicts a row
    of_rest: _Components

    @classmethod
    def of(cls, rows: Floats, clusters: int, seed: int) -> Self:
        rows = rows.astype(np.float32, copy=False)
        near = _Clusters.of(rows, int(np.clip(clusters, 2, _MOST_CLUSTERS)), seed)
        of_clusters = _Components.of(memberships := near(rows))
        first = of_clusters(memberships)
        explained = first.T @ (rows - rows.mean(axis=0)) / len(rows)
        rounding = 1e-5 * float(rows.var(axis=0).mean())
        return cls(near, of_clusters, explained, _Components.of(rows - first @ explained, rounding))

    @property
    def sizes(self) -> tuple[int, int]:
        return len(self.of_clusters.variances), len(self.of_rest.variances)

    def __call__(self, rows: Floats) -> Floats:
        rows = rows.astype(np.float32, copy=False)
        first = self.of_clusters(self.clusters(rows))
        return np.hstack([first, self.of_rest(rows - first @ self.explained)])


def _directions(points: Floats) -> Floats:
    """Scale rows toward length 1. The constant keeps some of the length where columns are few."""
    return points / np.sqrt(np.square(points).sum(axis=1, keepdims=True) + 4)


def _nearness(points: Floats, centres: Floats) -> Floats:
    return 2 * points @ centres.T - np.square(centres).sum(axis=1)
