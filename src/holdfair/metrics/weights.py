"""What a set of row weights amounts to."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import gammaincc

from holdfair.metrics.estimates import Floats


def effective_share(weights: NDArray[np.floating]) -> float:
    """Kish's effective sample size, as a share of the rows."""
    return float(weights.mean() ** 2 / np.square(weights).mean())


def implied_shares(weights: NDArray[np.floating], groups: pd.Categorical) -> dict[str, float]:
    totals = np.bincount(groups.codes, weights, minlength=len(groups.categories))
    return dict(zip(groups.categories, (totals / totals.sum()).tolist(), strict=True))


def matching_weights(groups: pd.Categorical, shares: Mapping[str, float]) -> NDArray[np.float64]:
    """The weight that takes each row's group from its share of the rows to that in `shares`."""
    wanted = np.array([shares.get(group, 0.0) for group in groups.categories])
    return wanted[groups.codes] * len(groups) / np.bincount(groups.codes)[groups.codes]


def chance_of_so_few(picks: ArrayLike, shares: ArrayLike, by_row: NDArray[np.floating]) -> Floats:
    """That random groups with these `shares` of the rows would get at most this many `picks`.

    A guide returns to the same hard rows, so picks come in lumps, of the size that a pick lies in.
    """
    lump = np.dot(by_row, by_row) / (by_row.sum() or 1) or 1
    return gammaincc(np.asarray(picks) / lump + 1, np.asarray(shares) * by_row.sum() / lump)
