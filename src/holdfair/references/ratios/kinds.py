"""Kinds of row, found by clustering, which stand in for groups where there are no labels."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import bdtr

from holdfair.core.composition import SHORT_BELOW
from holdfair.core.seeds import probe_rows
from holdfair.metrics.estimates import ALPHA, Integers
from holdfair.references.ratios.membership import Floats

_MOST_KINDS, _HOLDOUT_ROWS_FOR_A_KIND = 24, 40
_COMPONENTS, _MOST_CLUSTERED, _EXAMPLES = 32, 10_000, 8


@dataclass(frozen=True)
class Kinds:
    """Numbered from 0, with the one that the holdout is shortest of first."""

    train: Integers  # each row's kind
    holdout: Integers
    typical_first: Integers  # the training rows, by their distance from their kind's centre

    @classmethod
    def of(cls, features: Floats, rows: int, seed: int) -> Self:
        """The first `rows` are the training rows, which alone say what kinds there are."""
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
        """Each kind has its share of the training rows again. Within it, the weights still rank.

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
