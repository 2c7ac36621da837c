"""How much each row looks like a holdout row, judged by models that never saw it."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]
Mask = NDArray[np.bool_]

_MOST_COLUMNS = 768
_MOST_TREE_COLUMNS = 200
_MOST_FITTED_ROWS = 20_000


def condensed(features: Floats, seed: int) -> Floats:
    """Standardised in place, then cut to their principal components if there are very many."""
    from sklearn.utils.extmath import randomized_svd

    features -= features.mean(axis=0)
    features /= np.sqrt(np.einsum("ij,ij->j", features, features) / len(features)).clip(1e-6)
    if features.shape[1] <= _MOST_COLUMNS:
        return features
    sample = features[np.random.default_rng(seed).permutation(len(features))[:10_000]]
    return features @ randomized_svd(sample, _MOST_COLUMNS, n_iter=2, random_state=seed)[2].T


def membership_scores(features: Floats, is_held: Mask, seed: int) -> Floats:
    """From ridge regression or from trees, whichever is the better once calibrated."""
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
    """Leave-one-out predictions have a closed form, for every penalty at once."""
    target = is_held - is_held.mean()
    shrink = 1 / (variances[:, None] + len(target) * np.logspace(-2, 3, 11))
    leverage = np.square(components) @ shrink
    fitted = components @ ((target @ components)[:, None] * shrink)
    left_out = (fitted - leverage * target[:, None]) / (1 - leverage)
    return left_out[:, np.square(left_out - target[:, None]).sum(axis=0).argmin()]


def _trees(features: Floats, is_held: Mask, seed: int) -> Floats:
    """Five folds. In each, a first forest drops the columns that would only blur the second."""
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
