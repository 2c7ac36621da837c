"""Weights that reach a hidden group's share, although single rows barely show the group.

A true density ratio makes the weighted rows look like the holdout. If a row shows its group only
weakly, that leaves the group's share far short of the holdout's. Sharpening closes the gap by
favouring the rows that show the group most clearly, so the weighted rows stop looking like the
holdout. It assumes that the sets differ only in the shares of two groups, and overshoots otherwise.
"""

import numpy as np
from scipy.optimize import brentq, minimize
from scipy.special import expit

from holdfair.metrics.weights import effective_share
from holdfair.references.ratios.membership import Floats, Mask

LEAST_EFFECTIVE_SHARE = 0.2
_WORTHWHILE_GAIN = 0.03
_FLAT = -1e3


def sharpened(ratios: Floats, scores: Floats, is_held: Mask) -> Floats:
    membership, holdout_share = _hidden_group(scores, is_held)

    def above(cut: float) -> Floats:
        """Of all weights that imply a given share, these have the largest effective sample."""
        return np.maximum(membership - cut, 1e-6)

    def room(cut: float) -> float:
        short = holdout_share - float(np.average(membership, weights=above(cut)))
        return min(short, effective_share(above(cut)) - LEAST_EFFECTIVE_SHARE)

    gain = holdout_share - np.average(membership, weights=ratios)
    if gain < _WORTHWHILE_GAIN or room(_FLAT) <= 0:
        return ratios
    highest = float(np.quantile(membership, 1 - LEAST_EFFECTIVE_SHARE))
    weights = above(highest if room(highest) > 0 else brentq(room, _FLAT, highest))
    return min(weights, ratios, key=effective_share)  # a poor fit must not flatten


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
