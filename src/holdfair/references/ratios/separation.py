"""How far the weighted training rows still are from the holdout."""

import numpy as np

from holdfair.core.seeds import probe_rows
from holdfair.references.ratios.membership import Floats

_MOST_ROWS = 3000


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
