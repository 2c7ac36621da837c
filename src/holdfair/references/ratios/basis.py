"""The features that weights are balanced on: which clusters a row is near, then all else in it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import softmax

from holdfair.references.ratios.membership import Floats

_MOST_CLUSTERS, _LEADING, _WIDTH = 500, 96, 0.35
_WHITENING = 0.3  # part of the way, so that neither the first components nor noise decide nearness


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
    """Its features are uncorrelated and have variance 1, in two blocks of these `sizes`."""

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
    """Among many columns this scales each row to length 1. Among a few, length still shows."""
    return points / np.sqrt(np.square(points).sum(axis=1, keepdims=True) + 4)


def _nearness(points: Floats, centres: Floats) -> Floats:
    return 2 * points @ centres.T - np.square(centres).sum(axis=1)
