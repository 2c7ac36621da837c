"""Training rows that were checked again, and whether they can stand for the others.

People check the rows that look wrong. Post-stratification undoes that: rows are sorted by how
doubtful their given label looks, and each stratum is weighted to its share of its group.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc

from holdfair.core.draws import Positions
from holdfair.metrics.estimates import Floats, Integers

_EDGES = 0.1, 0.5, 0.9  # of the probability that a row would get another label than it has
LEVELS = len(_EDGES) + 1
_ALPHA = 0.01
_MOST_UNCHECKED = 0.1  # of a group's rows, in strata without a check


def doubt_levels(scores: NDArray[np.float32], given: Integers) -> Integers:
    """From 0, for a label that a model of the other labels expects, to `LEVELS - 1`."""
    return np.digitize(1 - np.exp(scores[np.arange(len(given)), given]), _EDGES)


def strata_of(scores: NDArray[np.float32], given: Integers) -> Integers:
    return doubt_levels(scores, given) + LEVELS * given * (scores.shape[1] == 2)


def are_random(strata: Integers, groups: Integers, checked: Positions, weights: Floats) -> bool:
    """Whether the weighted `checked` rows fill their groups' strata as a random draw would."""
    expected, found = (_cells(strata, groups, *each) for each in ((), (checked, weights)))
    expected *= (found.sum(axis=1) / expected.sum(axis=1))[:, None]
    counted = expected >= 1
    spread = np.average(weights, weights=weights)  # unequal weights are worth fewer rows
    excess = np.sum((found - expected)[counted] ** 2 / expected[counted]) / spread
    return bool(chdtrc(max(1, counted.sum() - counted.any(axis=1).sum()), excess) > _ALPHA)


def stratum_weights(strata: Integers, groups: Integers, checked: Positions) -> Floats:
    """Of the `checked` rows. Where much of a group had no chance of a check, its rows get 0."""
    shares, found = _cells(strata, groups), _cells(strata, groups, checked)
    shares /= shares.sum(axis=1, keepdims=True)
    is_covered = np.sum(shares * (found == 0), axis=1) <= _MOST_UNCHECKED
    weights = shares * (is_covered * found.sum(axis=1))[:, None] / found.clip(1)
    return weights[groups[checked], strata[checked]]


def _cells(
    strata: Integers,
    groups: Integers,
    rows: Positions | slice = slice(None),
    weights: Floats | None = None,
) -> Floats:
    cells = np.bincount(
        (2 * LEVELS * groups + strata)[rows], weights, 2 * LEVELS * (groups.max() + 1)
    )
    return cells.reshape(-1, 2 * LEVELS).astype(float)
