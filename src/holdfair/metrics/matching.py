"""The real rows to compare a guessed group with.

A guessed group holds strays from other groups, and more of them the more those are generated.
Unless the real rows hold as many, a rare group looks badly drawn even when it is drawn perfectly.
"""

import numpy as np
import pandas as pd

from holdfair.metrics.estimates import Floats, Integers

TOLERANCE = 0.05  # the share of the matched rows that may come from the wrong true group


def match(
    rows: Integers, truth: Integers, shares: Floats, rng: np.random.Generator
) -> tuple[Integers, int]:
    """Order a guessed group's real `rows` to follow the mix of true groups that `shares` implies.

    Also count how many of the leading rows keep to that mix before some true group runs out.
    """
    if not len(rows):
        return rows, 0
    rows = rng.permutation(rows)
    present, stratum, supply = np.unique(truth[rows], return_inverse=True, return_counts=True)
    mix = (shares[present] + 1e-9) * supply / np.bincount(truth)[present]
    mix /= mix.sum()
    turn = (pd.Series(stratum).groupby(stratum).cumcount().to_numpy() + 0.5) / mix[stratum]
    shortfall = (mix - supply / np.arange(1, len(rows) + 1)[:, None]).clip(0).sum(1)
    return rows[np.argsort(turn, kind="stable")], int((shortfall <= TOLERANCE).sum())
