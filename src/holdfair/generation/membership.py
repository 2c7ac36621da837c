"""How much rows look like holdout rows: each row, the weighted set, and each kind of row."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtr

from holdfair.core.draws import SHORT_BELOW
from holdfair.core.seeds import probe_rows
from holdfair.metrics.counts import Mask
from holdfair.metrics.estimates import ALPHA, Integers

Floats = NDArray[np.floating]

_MOST_COLUMNS = 768
_MOST_TREE_COLUMNS = 200
_MOST_FITTED_ROWS = 20_000
_MOST_ROWS = 3000
_MOST_KINDS, _HOLDOUT_ROWS_FOR_A_KIND = 24, 40
_COMPONENTS, _MOST_CLUSTERED, _EXAMPLES = 32, 10_000, 8


def condensed(features: Floats, seed: int) -> Floats:
    """Standardise the features in place, and reduce very wide ones to principal components."""
    from sklearn.utils.extmath import randomized_svd

    features -= features.mean(axis=0)
    features /= np.sqrt(np.einsum("ij,ij->j", features, features) / len(features)).clip(1e-6)
    if features.shape[1] <= _MOST_COLUMNS:
        return features
    sample = features[np.random.default_rng(seed).permutation(len(features))[:10_000]]
    return features @ randomized_svd(sample, _MOST_COLUMNS, n_iter=2, random_state=seed)[2].T


def membership_scores(features: Floats, is_held: Mask, seed: int) -> Floats:
    """How much each row looks like a holdout row, by ridge or by trees, whichever fits better."""
    centred = features - features.mean(axis=0, dtype=np.float64)
    variances, axes = np.linalg.eigh(centred.T @ centred)
    components = centred @ axes
    narrow = centred if centred.shape[1] <= _MOST_TREE_COLUMNS else components[:, -32:]
    candidates = _ridge(components, variances, is_held), _trees(narrow, is_held, seed)
    return min(candidates, key=lambda each: np.square(calibrated(each, is_held) - is_held).sum())


def calibrated(scores: Floats, is_held: Mask) -> Floats:
    """The chance of being a holdout row: isotonic over bins, so that no value rests on few rows."""
    from scipy.optimize import isotonic_regression

    count = int(np.clip(min(is_held.sum(), (~is_held).sum()) // 20, 2, 50))
    rank = np.searchsorted(np.sort(scores), scores)
    _, bins = np.unique(rank * count // len(scores), return_inverse=True)
    rows = np.bincount(bins)
    held = np.bincount(bins, is_held) / (rows + 1)  # the extra row keeps the odds finite
    return isotonic_regression(held, weights=rows).x[bins]


def _ridge(components: Floats, variances: Floats, is_held: Mask) -> Floats:
    """Ridge's leave-one-out scores, in closed form, at the penalty with the least squared error."""
    target = is_held - is_held.mean()
    shrink = 1 / (variances[:, None] + len(target) * np.logspace(-2, 3, 11))
    leverage = np.square(components) @ shrink
    fitted = components @ ((target @ components)[:, None] * shrink)
    left_out = (fitted - leverage * target[:, None]) / (1 - leverage)
    return left_out[:, np.square(left_out - target[:, None]).sum(axis=0).argmin()]


def _trees(features: Floats, is_held: Mask, seed: int) -> Floats:
    """Out-of-fold scores. In each fold, a first forest picks the columns for the second."""
    from sklearn.ensemble import ExtraTreesClassifier
    from sklearn.model_selection import StratifiedKFold

    scores, rng = np.empty(len(features)), np.random.default_rng(seed)
    folds = StratifiedKFold(5, shuffle=True, random_state=seed)
    for fitted, rest in folds.split(features, is_held):
        sides = (rng.permutation(fitted[is_held[fitted] == side]) for side in (False, True))
        fitted = np.concatenate([side[:_MOST_FITTED_ROWS] for side in sides])
        leaf = int(np.clip(is_held[fitted].sum() // 10, 5, 60))
        forest = ExtraTreesClassifier(
            40, min_samples_leaf=leaf // 2, max_features=0.5, random_state=seed
        )
        use = forest.fit(features[fitted], is_held[fitted]).feature_importances_
        useful = features[:, use >= min(1.5 * use.mean(), use.max() / 2)]
        forest.set_params(min_samples_leaf=leaf, max_features=1.0)
        scores[rest] = forest.fit(useful[fitted], is_held[fitted]).predict_proba(useful[rest])[:, 1]
    return scores


def separation(train: Floats, holdout: Floats, weights: Floats, seed: int) -> dict[str, float]:
    """The energy distance (Székely and Rizzo, 2013), `before` and `after` weighting.

    It is unbiased, so two samples of one population get about 0, and perhaps a little less.
    It is given as a share of the mean distance between a training row and a holdout row.
    """
    from sklearn.metrics import euclidean_distances

    chosen = probe_rows(len(train), seed, _MOST_ROWS)
    ours, theirs = train[chosen], holdout[probe_rows(len(holdout), seed, _MOST_ROWS)]
    within, across = euclidean_distances(ours), euclidean_distances(ours, theirs).mean(axis=1)
    held = euclidean_distances(theirs).sum(dtype=float) / (len(theirs) * (len(theirs) - 1))

    def distance(each: Floats) -> float:
        shares = each / each.sum()
        own = shares @ within @ shares / max(1 - shares @ shares, 1e-12)
        return float((2 * shares @ across - own - held) / max(across.mean(), 1e-12))

    return {"before": distance(np.ones(len(ours))), "after": distance(weights[chosen])}


@dataclass(frozen=True)
class Kinds:
    """Clusters of training rows, numbered from the one that the holdout is shortest of."""

    train: Integers  # each row's kind
    holdout: Integers
    typical_first: Integers  # the training rows, by their distance from their kind's centre

    @classmethod
    def of(cls, features: Floats, rows: int, seed: int) -> Self:
        """Cluster the training rows, which are the first `rows`, and assign the holdout's."""
        from sklearn.cluster import KMeans
        from sklearn.decomposition import PCA

        sample = probe_rows(rows, seed, _MOST_CLUSTERED)
        if features.shape[1] > _COMPONENTS < len(sample):
            features = PCA(_COMPONENTS, random_state=seed).fit(features[sample]).transform(features)
        count = np.clip((len(features) - rows) // _HOLDOUT_ROWS_FOR_A_KIND, 2, _MOST_KINDS)
        count = min(count, len(np.unique(features[sample], axis=0)))
        clusters = KMeans(int(count), n_init=3, random_state=seed).fit(features[sample])
        distances = clusters.transform(features)
        ours, theirs = np.split(distances.argmin(axis=1), [rows])
        filled = np.bincount(theirs, minlength=count) / np.bincount(ours, minlength=count)
        place = np.argsort(np.argsort(filled, kind="stable"))
        return cls(place[ours], place[theirs], np.argsort(distances[:rows].min(axis=1)))

    def restored(self, weights: Floats) -> Floats:
        """Give each cluster its training share again, keeping the order of weights within it.

        A thinned kind is topped up evenly, since scaling it up would magnify its weights' noise.
        """
        weights = weights / weights.mean()
        means = (np.bincount(self.train, weights) / np.bincount(self.train))[self.train]
        return np.where(means < 1, weights + 1 - means, weights / means)

    def records(self, weights: Floats) -> list[dict[str, Any]]:
        """A kind is `short` if the holdout has under half of its share, beyond chance."""
        shares = np.bincount(self.train) / len(self.train)
        held, rows = np.bincount(self.holdout, minlength=len(shares)), len(self.holdout)
        is_short = held < SHORT_BELOW * shares * rows
        is_short &= bdtr(held, rows, shares) < ALPHA / len(shares)
        implied, in_order = np.bincount(self.train, weights) / weights.sum(), self.typical_first
        return [
            {
                "kind": kind + 1,
                "train": float(shares[kind]),
                "holdout": float(held[kind] / rows),
                "implied": float(implied[kind]),
                "short": bool(is_short[kind]),
                "examples": in_order[self.train[in_order] == kind][:_EXAMPLES].tolist(),
            }
            for kind in range(len(shares))
        ]
