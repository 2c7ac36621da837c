"""How the holdout was drawn, and so how its rows can stand for the training rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from holdfair.core.draws import Positions, resampled
from holdfair.core.seeds import probe_rows
from holdfair.labels import second_checks
from holdfair.labels.class_shift import ClassShift
from holdfair.labels.components import components_of
from holdfair.labels.data import LabelledData
from holdfair.labels.objections import FEWEST_HOLDOUT_ROWS
from holdfair.labels.out_of_fold import OutOfFold
from holdfair.metrics.estimates import Floats

_MOST_HELD, _MOST_TRAINED, _SAMPLED = 20_000, 20_000, 1500
_APART_ALPHA = 0.001
_STATISTICS = 50  # principal components by which the two sets are compared

Inputs = Callable[[Positions], NDArray[np.float32]]


@dataclass(frozen=True)
class Sample:
    """The rows that a correction is fitted on, numbered as the data's are."""

    trained: Positions  # many of every group
    held: Positions
    weights: Floats  # of those, which undo any choice of doubtful rows to check
    shift: ClassShift
    class_weights: Floats  # which undo any draw by class
    inputs: Inputs  # any rows' principal components
    favours_doubtful: bool = False
    set_aside: tuple[int, ...] = ()  # groups whose holdout rows are unlike their training rows

    @classmethod
    def of(cls, data: LabelledData, given: OutOfFold) -> Self:
        seed, groups = given.seed, given.groups[data.train_rows]
        sides = [np.flatnonzero(groups == each) for each in range(groups.max() + 1)]
        most = max(_SAMPLED, _MOST_TRAINED // len(sides))
        trained = np.sort(np.concatenate([_some(rows, seed, most) for rows in sides]))
        held = _some(data.holdout_rows, seed, _MOST_HELD)
        return cls._from(data, given, trained, held, _inputs(data, held, seed))

    @classmethod
    def _from(
        cls,
        data: LabelledData,
        given: OutOfFold,
        trained: Positions,
        held: Positions,
        inputs: Inputs,
    ) -> Self:
        seed, groups = given.seed, given.groups[data.train_rows]
        labels = data.labels[held]
        shift = _shift(given, trained, held, labels, inputs)
        counts = np.bincount(labels, minlength=len(shift.shares)) + 0.5
        even = np.ones(len(counts))
        by_class = shift.shares * counts.sum() / counts if shift.is_by_class else even

        originals, weights = data.originals[held - len(groups)], np.ones(len(held))
        strata = second_checks.strata_of(given.scores[: len(groups)], data.labels[: len(groups)])
        checks = strata, groups, originals[twice := originals >= 0]
        if not twice.any() or second_checks.are_random(*checks, by_class[labels[twice]]):
            odd = _drawn_apart(given, trained, held, by_class[labels])
            if odd is None:
                return cls(trained, held, weights, shift, by_class, inputs)
            sample = cls._from(data, given, trained, held[given.groups[held] != odd], inputs)
            return replace(sample, set_aside=(odd, *sample.set_aside))
        weights[twice] = second_checks.stratum_weights(*checks)
        if weights.any():
            size = round(weights.sum() ** 2 / np.square(weights).sum())
            fair = held[resampled(weights, size, seed)]
            shift = _shift(given, trained, fair, data.labels[fair], inputs)
        return cls(trained, held[weights > 0], weights[weights > 0], shift, even, inputs, True)

    @property
    def is_by_class(self) -> bool:
        return self.shift.is_by_class and not self.favours_doubtful


def _drawn_apart(
    given: OutOfFold, trained: Positions, held: Positions, weights: Floats
) -> int | None:
    """A group whose classes were drawn otherwise than the other groups', if there is one.

    Its holdout rows would pass for proof that its training labels are wrong. They give themselves
    away by their scores, whose mean no weights for the classes bring to its training rows'.
    """

    def departure(group: int, weights: Floats) -> float:
        ours, theirs = (given.groups[rows] == group for rows in (trained, held))
        usual, weights = (
            np.exp(given.scores[trained[ours]]),
            weights[theirs] / weights[theirs].sum(),
        )
        change = weights @ np.exp(given.scores[held[theirs]]) - usual.mean(axis=0)
        error = usual.std(axis=0) * np.sqrt(weights @ weights + 1 / len(usual))
        return float(np.max(np.abs(change) / (error + 1e-3)))

    groups = np.flatnonzero(np.bincount(given.groups[held]) >= FEWEST_HOLDOUT_ROWS).tolist()
    if len(groups) < 2:
        return None
    limit = -ndtri(_APART_ALPHA / (len(groups) * given.scores.shape[1]))
    if max(departure(group, weights) for group in groups) < limit:
        return None
    return max(groups, key=lambda group: departure(group, np.ones(len(held))))


def _shift(
    given: OutOfFold, trained: Positions, held: Positions, labels: Positions, inputs: Inputs
) -> ClassShift:
    """Within groups. The shares are those of a population with the holdout's mix of groups."""
    rows = np.concatenate([trained, held])
    expected, groups = np.exp(given.scores[rows]).astype(float), given.groups[rows]
    statistics = np.hstack([expected, inputs(rows)[:, :_STATISTICS]])
    members = np.eye(given.groups.max() + 1)[groups[: len(trained)]]
    means = ((members / members.sum(axis=0)).T @ statistics[: len(trained)])[groups]
    ours, theirs = np.split(statistics - means, [len(trained)])
    shares = means[len(trained) :, : expected.shape[1]].mean(axis=0)
    return ClassShift.of(ours, theirs, labels, shares / shares.sum())


def _inputs(data: LabelledData, held: Positions, seed: int) -> Inputs:
    if not (read := data.read_inputs):
        return lambda rows: np.zeros((len(rows), 0), np.float32)
    sides = (_some(rows, seed, _SAMPLED) for rows in (data.train_rows, held))
    components = components_of(read(np.concatenate(list(sides))))
    return lambda rows: components(read(rows))


def _some(rows: Positions, seed: int, most: int) -> Positions:
    return rows[probe_rows(len(rows), seed, most)]
