"""Moving estimated ratios the rest of the way, until the weighted rows' features are the holdout's.

A classifier's ratios hedge: wherever it is unsure they stay near 1, and so they pull too little.
Balancing asks instead that the weighted means of many features equal the holdout's, and changes the
ratios as little as it can to get there (Zubizarreta, 2015).
"""

from itertools import pairwise

import numpy as np
from scipy.special import chdtrc

from holdfair.core.lbfgs import lbfgs
from holdfair.core.seeds import probe_rows
from holdfair.metrics.weights import effective_share
from holdfair.references.ratios.basis import Basis
from holdfair.references.ratios.membership import Floats

_MOST_FITTED = 30_000  # rows of each set
_LEAST_WEIGHT, _LEAST_EFFECTIVE_SHARE = 0.02, 0.1
_RIDGE = 0.01  # which keeps the weights finite where no weights could reach the holdout
_CAUTION = 0.5  # standard errors, taken off each band's signal before it lengthens the shift
_ALPHA, _MOST_GAIN = 0.005, 2
_LEAST_VARIANCE = 0.3


def balanced(ratios: Floats, train: Floats, holdout: Floats, seed: int) -> Floats:
    """Ratios that are all 1 stay so, unless the features' means clearly differ."""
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
    if ratios.var() >= 1.5 * shift @ shift:  # the classifier sees far more than these features show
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
