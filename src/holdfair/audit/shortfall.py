"""Which counts are lower than chance can explain."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import betainc, gammainc

from holdfair.metrics.estimates import Floats

# In a large holdout any departure is significant. To matter, it must pass a fifth of the target.
TOLERANCE = 0.8
_ABSENCE_ALPHA, _MANY_ALPHA = 0.025, 0.005


def shortfall_p(hits: ArrayLike, rows: ArrayLike, share: ArrayLike, basis: ArrayLike) -> Floats:
    """The chance of `hits` or fewer in `rows`, or 1 where the shortfall is too small to matter.

    `share` was itself measured on `basis` rows, which may be infinite. Its error is allowed for
    by shrinking the sample to the size that has the variance of both.
    """
    hits, rows, share, basis = (np.asarray(x, dtype=float) for x in (hits, rows, share, basis))
    kept = 1 / (1 + rows / np.maximum(basis, 1))
    p = betainc(kept * (rows - hits), kept * hits + 1, 1 - np.minimum(share, 1))
    return np.where(hits < TOLERANCE * share * rows, p, 1)


def cutoff(p_values: Sequence[pd.Series], alpha: float) -> float:
    """The Benjamini-Hochberg threshold.

    When nothing is short, it passes some test with probability `alpha`, as Bonferroni's does.
    When many groups are short, each lends weight to the others.
    """
    ordered = np.sort(np.concatenate([[], *p_values]))
    passing = ordered * len(ordered) <= alpha * np.arange(1, len(ordered) + 1)
    return float(ordered[passing].max(initial=-1))


def telling_absences(table: pd.DataFrame, tables: int) -> pd.Series:
    """The empty groups that chance cannot explain: each alone, or because there are so many.

    Only groups that are seldom empty take part in the first test, so rare ones cost it nothing.
    """
    chance = pd.Series(shortfall_p(0, table["out_of"], table["least"], table["basis"]), table.index)
    is_empty = (table["holdout"] == 0) & (table["least"] * table["out_of"] >= 0.5)
    as_unlikely = chance.sort_values().cumsum().groupby(chance).transform("max")
    expected = chance[table["least"] * table["out_of"] >= 0.5].sum()
    are_many = is_empty.sum() > 2 and gammainc(is_empty.sum(), expected) < _MANY_ALPHA / tables
    return is_empty & ((as_unlikely <= _ABSENCE_ALPHA / tables) | are_many)
