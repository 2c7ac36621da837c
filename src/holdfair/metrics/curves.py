"""What the charts of scores draw: rates across thresholds, and observed against expected."""

from dataclasses import dataclass

import numpy as np

from holdfair.metrics.counts import Grouping
from holdfair.metrics.estimates import Estimate, Integers
from holdfair.metrics.scores import Scores

_THRESHOLDS = 41
_MOST_BINS, _RARER_ROWS_A_BIN = 8, 25


@dataclass(frozen=True)
class Curve:
    """One group's rates at each threshold. In each bin of its scores, `expected` is their mean."""

    group: str
    thresholds: list[float]
    tpr: list[float]
    fpr: list[float]
    expected: list[float]
    observed: list[Estimate]


def curves(scores: Scores, grouping: Grouping, names: dict[int, str]) -> list[Curve]:
    """For the groups whose codes are in `names`."""
    if not len(finite := scores.values[np.isfinite(scores.values)]):
        return []
    thresholds = np.linspace(finite.min(), np.quantile(finite, 0.999), _THRESHOLDS)
    return [
        _curve(name, scores, np.flatnonzero(grouping.codes == code), grouping, thresholds.tolist())
        for code, name in names.items()
    ]


def _curve(
    name: str, scores: Scores, rows: Integers, grouping: Grouping, thresholds: list[float]
) -> Curve:
    rows = rows[np.argsort(scores.values[rows])]
    values, positive = scores.values[rows], scores.is_positive[rows]
    tpr, fpr = (
        (1 - np.searchsorted(side, thresholds) / (len(side) or np.nan)).round(4).tolist()
        for side in (values[positive], values[~positive])
    )
    if not scores.are_probabilities:
        return Curve(name, thresholds, tpr, fpr, [], [])
    rarer = min(positive.sum(), (~positive).sum())
    count = int(np.clip(rarer // _RARER_ROWS_A_BIN, 1, _MOST_BINS))
    edges = np.unique(values[np.arange(count) * len(rows) // count])  # equal scores share a bin
    entities = None if grouping.entities is None else grouping.entities[rows]
    bins = Grouping(np.searchsorted(edges, values, "right") - 1, len(edges), entities)
    expected = (bins.total(values) / bins.rows).tolist()
    return Curve(name, thresholds, tpr, fpr, expected, bins.counts(positive).estimates())
