"""How well scores rank each group's rows, and how true they are as probabilities."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from holdfair.metrics.counts import Counts, Grouping, Mask
from holdfair.metrics.estimates import Estimate, Floats, Integers, estimates, exact_interval
from holdfair.metrics.survey import Survey

_THRESHOLDS, _MOST_CURVES = 41, 6
_MOST_BINS, _RARER_ROWS_A_BIN = 8, 25


@dataclass(frozen=True, eq=False)
class Scores:
    values: Floats
    is_positive: Mask

    @cached_property
    def are_probabilities(self) -> bool:
        return bool(self.values.min() >= 0 and self.values.max() <= 1)

    def figures(self, grouping: Grouping) -> tuple[list[Any], ...]:
        """`Group`'s fields from `auc` on. Scores that are no probabilities have only an AUC."""
        with np.errstate(invalid="ignore", divide="ignore"):
            auc, blank = self._auc(grouping), [Estimate()] * grouping.size
            if not self.are_probabilities:
                return auc, blank, [np.nan] * grouping.size, blank, blank
            observed, expected = self._calibration(grouping)
            ratios = np.array([observed.rates, *observed.interval()]) / expected
            calibration = estimates(*np.where(expected, ratios, np.nan))
            return auc, self._brier(grouping), expected.tolist(), observed.estimates(), calibration

    def _calibration(self, grouping: Grouping) -> tuple[Counts, Floats]:
        """The share of positives, and the mean score."""
        return grouping.counts(self.is_positive), grouping.total(self.values) / grouping.rows

    def _auc(self, grouping: Grouping) -> list[Estimate]:
        """DeLong's variance, or Newcombe's (2006) where few positives make that too small."""
        codes, positive = grouping.codes, self.is_positive
        positives = grouping.total(positive)
        negatives = grouping.rows - positives
        peers = np.where(positive, positives[codes], negatives[codes])
        placements = self._outranked(grouping) / (grouping.rows[codes] - peers)
        placements = np.where(positive, placements, 1 - placements)
        auc = grouping.total(positive * placements) / positives
        fewer = np.minimum(positives, negatives)
        residuals = np.nan_to_num((placements - auc[codes]) * fewer[codes] / peers)
        delong = (grouping.total(residuals**2) + _unseen_variance(auc)) / fewer**2
        spread = 1 + (grouping.rows / 2 - 1) * ((1 - auc) / (2 - auc) + auc / (1 + auc))
        size = np.fmin(positives * negatives / spread, _effective_size(auc, delong, fewer))
        return _bounded(auc, size / grouping.design_effect(residuals))

    def _outranked(self, grouping: Grouping) -> Floats:
        """How many of its group's rows of the other class each row outscores. A tie is half."""
        short = grouping.codes[self._order].astype(np.min_scalar_type(grouping.size))  # sorts fast
        order = self._order[np.argsort(short, kind="stable")]
        codes, values, positive = grouping.codes[order], self.values[order], self.is_positive[order]
        starts = np.append(True, (codes[1:] != codes[:-1]) | (values[1:] != values[:-1]))
        ties, outranked = np.cumsum(starts) - 1, np.zeros(len(order))
        for side in positive, ~positive:
            tied, each = np.bincount(ties, ~side), np.bincount(codes, ~side, grouping.size)
            below = np.cumsum(tied) - tied / 2 - (np.cumsum(each) - each)[codes[starts]]
            outranked[order[side]] = below[ties[side]]
        return outranked

    @cached_property
    def _order(self) -> Integers:
        return np.argsort(self.values)

    def _brier(self, grouping: Grouping) -> list[Estimate]:
        losses = (self.values - self.is_positive) ** 2
        brier = grouping.total(losses) / grouping.rows
        residuals = losses - brier[grouping.codes]
        variance = (grouping.total(residuals**2) + _unseen_variance(brier)) / grouping.rows**2
        size = _effective_size(brier, variance, grouping.rows)
        return _bounded(brier, size / grouping.design_effect(residuals))


@dataclass(frozen=True, eq=False)
class CheckedScores(Scores):
    """Scores judged by the true classes that a `survey` estimates. `positive` is a class id."""

    survey: Survey
    positive: int

    def _calibration(self, grouping: Grouping) -> tuple[Counts, Floats]:
        mean = self.survey.ratio(grouping, self.positive, (self.values, self.values))
        return self.survey.counts(grouping, self.positive, (1, 0)), mean.value

    def _brier(self, grouping: Grouping) -> list[Estimate]:
        losses = (1 - self.values) ** 2, self.values**2
        return self.survey.counts(grouping, self.positive, losses).estimates()

    def _auc(self, grouping: Grouping) -> list[Estimate]:
        """Each row counts as its estimated part of a positive and of a negative."""
        parts, codes = self.survey.parts(self.positive, len(self.values)), grouping.codes
        frame = pd.DataFrame(
            {"group": codes, "score": self.values, "yes": parts[0], "no": parts[1]}
        )
        ties = frame.groupby(["group", "score"])
        tied, totals = ties.sum(), np.array([grouping.total(each) for each in parts])
        midranks = tied.groupby("group").cumsum() - tied / 2
        below = midranks.to_numpy()[ties.ngroup()].T / totals[:, codes]
        auc = grouping.total(parts[0] * below[1]) / totals[0]
        placements = np.array([below[1], 1 - below[0]]) - auc[codes]
        rows, fewer = totals.sum(axis=0), totals.min(axis=0)
        influence = np.nan_to_num(placements * (rows / totals)[:, codes], posinf=0, neginf=0)
        found = self.survey.ratio(grouping, self.positive, tuple(influence))
        rarer = replace(found, checks=(found.checks * fewer / rows).clip(1e-3))
        auc = np.where(fewer > 0, auc, np.nan).clip(0, 1)
        return _bounded(auc, rarer.size(auc * (1 - auc)))


def _unseen_variance(mean: Floats) -> Floats:
    """The variance to add for rare rows far from the mean, which a sample may lack."""
    return np.maximum(mean, 1 - mean) ** 2 / 2


def _effective_size(mean: Floats, variance: Floats, fewest: Any) -> Floats:
    """The rows at which a rate of this `mean` would have this variance."""
    return np.fmax(mean * (1 - mean) / variance, fewest)


def _bounded(mean: Floats, size: Floats) -> list[Estimate]:
    """Korn and Graubard's (1998) interval: Clopper and Pearson's, at an effective size."""
    mean = mean.clip(0, 1)
    size = np.where(np.isnan(mean), 0, size)
    return estimates(mean, *exact_interval(np.nan_to_num(mean) * size, size))


@dataclass(frozen=True)
class Curve:
    """One group's rates at each threshold. In each bin of its scores, `expected` is their mean."""

    group: str
    thresholds: list[float]
    tpr: list[float]
    fpr: list[float]
    expected: list[float]
    observed: list[Estimate]


def curves(scores: Scores, grouping: Grouping, names: pd.Index) -> list[Curve]:
    """Threshold and calibration curves for the largest groups."""
    if not len(finite := scores.values[np.isfinite(scores.values)]):
        return []
    thresholds = np.linspace(finite.min(), np.quantile(finite, 0.999), _THRESHOLDS).tolist()
    return [
        _curve(names[code], scores, np.flatnonzero(grouping.codes == code), grouping, thresholds)
        for code in np.argsort(-grouping.rows, kind="stable")[:_MOST_CURVES]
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
    entities = grouping.take(rows).entities
    bins = Grouping(np.searchsorted(edges, values, "right") - 1, len(edges), entities)
    expected = (bins.total(values) / bins.rows).tolist()
    return Curve(name, thresholds, tpr, fpr, expected, bins.counts(positive).estimates())
