"""Each group's share of wrong labels, with intervals.

A share is of one of three kinds. `wrong` is of all the group's rows. With two classes, there is
also each true class's share that got the other label.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from holdfair.core.attributes import groups_of
from holdfair.core.draws import Positions
from holdfair.core.seeds import probe_rows
from holdfair.labels.bounds import Moments
from holdfair.labels.correction import Correction
from holdfair.labels.label_model import LabelModel
from holdfair.metrics.estimates import Estimate, Floats, exact_interval

_BELIEVED = 0.15  # with more, intervals miss the mistakes of real crowds and rules
_DRAWS, _MOST_TRAINED = 2000, 20_000
_FEWEST_COUNTED = 0.25  # the share of a group's holdout rows with two labels, for a count to lead


class Interval(Protocol):
    def __call__(self, alpha: float, believed: float = _BELIEVED) -> Estimate:
        """Without second labels, `believed` is how far mistakes are taken to strike at random."""


@dataclass(frozen=True)
class GroupRates:
    group: str
    rows: Positions
    holdout_rows: int
    checked_again: int
    disagreeing: int
    wrong: Interval
    of_class: list[Interval]  # empty, unless there are two classes and groups beside them


def group_rates(
    found: LabelModel, soft_labels: NDArray[np.float32], attribute: str | None = None
) -> list[GroupRates]:
    """Of one `attribute`, or all. Where groups are classes, one is the rows given that label."""
    data, rates = found.data, []
    by_label, size = data.groups_are_labels, len(data.train)
    groups = data.groups if by_label else data.groups_beside_classes
    groups = groups_of(data.attributes[[attribute]]) if attribute else groups
    has_sides = len(data.train.classes) == 2 and not by_label
    draws = _class_weights(found.correction) if found.correction else None
    everyone = _moments(found.correction, draws, data.train_rows, None) if by_label else None
    codes = groups.codes[:size]
    for code, rows in sorted(pd.Series(codes).groupby(codes).indices.items()):
        is_held = groups.codes[size:] == code
        twice = np.flatnonzero((data.originals >= 0) & (codes[data.originals] == code))
        given, soft = data.labels[rows], soft_labels[rows].astype(float)
        wrong = soft * (given[:, None] != range(soft.shape[1]))
        values = [
            wrong.sum() / len(rows),
            *(wrong.sum(axis=0) / (soft.sum(axis=0) + 1e-12))[: 2 * has_sides],
        ]
        values = values if found.correction else [np.nan] * len(values)
        intervals = _counted(found, draws, twice, values) if len(twice) else None
        if not intervals or len(twice) < _FEWEST_COUNTED * is_held.sum():
            moments = everyone or _moments(found.correction, draws, rows, is_held)
            intervals = _bounded(moments, given[0] if by_label else None, values)
        differs = data.labels[data.originals[twice]] != data.labels[twice + size]
        counts = int(is_held.sum()), len(twice), int(differs.sum())
        rates.append(
            GroupRates(groups.categories[code], rows, *counts, intervals[0], intervals[1:])
        )
    return rates


def _class_weights(correction: Correction) -> Floats:
    """By draw and class. Under a draw by class, they carry the doubt about the true shares."""
    sample, rng = correction.sample, np.random.default_rng(correction.given.seed)
    if not sample.is_by_class:
        return np.tile(sample.class_weights, (_DRAWS, 1))
    steps = rng.multivariate_normal(
        0 * sample.class_weights, sample.shift.doubt, _DRAWS, method="eigh"
    )
    return sample.class_weights * np.exp(steps)


def _counted(
    found: LabelModel, draws: Floats | None, twice: Positions, values: list[float]
) -> list[Interval] | None:
    """From rows with both labels: exact intervals, at the size that their weights are worth."""
    data, rows = found.data, twice + len(found.data.train)
    if found.correction is None or draws is None:  # how the rows were chosen cannot be told
        return None
    sample, true = found.correction.sample, data.labels[rows]
    weights = pd.Series(sample.weights, sample.held).reindex(rows, fill_value=0).to_numpy()
    drawn = weights * np.vstack([sample.class_weights, draws])[:, true]
    differs = data.labels[data.originals[twice]] != true

    def interval(is_counted: np.ndarray, modelled: float) -> Interval:
        if not (weights := drawn[:, is_counted]).any():
            return lambda alpha, believed=0: Estimate(modelled, 0.0, 1.0)
        shares = weights @ differs[is_counted] / weights.sum(axis=1)
        share, size = min(1.0, shares[0]), weights[0].sum() ** 2 / np.square(weights[0]).sum()

        def at(alpha: float, believed: float = _BELIEVED) -> Estimate:
            sampled = np.array(exact_interval(share * size, size, alpha)) - share
            shifted = np.quantile(shares, [alpha / 2, 1 - alpha / 2]) - share
            ends = share + np.array([-1, 1]) * np.hypot(sampled, shifted)
            return Estimate(float(share), *ends.clip(0, 1).tolist())

        return at

    parts = [true >= 0, true == 0, true == 1][: len(values)]
    return [interval(*each) for each in zip(parts, values, strict=True)] if weights.any() else None


def _moments(
    correction: Correction | None, draws: Floats | None, rows: Positions, is_held: np.ndarray | None
) -> Moments | None:
    if correction is None or draws is None:
        return None
    sample, data = correction.sample, correction.data
    ours = slice(None) if is_held is None else is_held[sample.held - len(data.train)]
    if not len(held := sample.held[ours]):
        return None
    rows = rows[probe_rows(len(rows), 0, _MOST_TRAINED)]
    sets = [
        (
            np.exp(correction.given.scores[each]),
            correction.probabilities[each],
            data.labels[each],
        )
        for each in (rows, held)
    ]
    return Moments.drawn(sets[0], sets[1], sample.weights[ours], draws, correction.given.seed)


def _bounded(moments: Moments | None, label: int | None, values: list[float]) -> list[Interval]:
    def interval(kind: int, value: float) -> Interval:
        if moments is None:
            return lambda alpha, believed=0: Estimate(value, 0.0, 1.0)
        least, at_random, unrelated = (
            moments.of_true_class(kind - 1) if kind else moments.wrong(label)
        )

        def at(alpha: float, believed: float = _BELIEVED) -> Estimate:
            most = believed * at_random + (1 - believed) * unrelated
            # The rows that the least is counted on were picked with the holdout's help.
            ends = np.clip([np.quantile(least, alpha / 10), np.quantile(most, 1 - alpha / 2)], 0, 1)
            low, high = sorted(ends.tolist())
            return Estimate(float(np.clip(value, low, high)), low, high)

        return at

    return [interval(kind, float(value)) for kind, value in enumerate(values)]
