"""A cross-fitted model of the given labels, which never saw the row that it scores."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from holdfair.core.progress import progress
from holdfair.core.seeds import Stream, derive
from holdfair.labels.data import LabelledData
from holdfair.metrics.estimates import Integers
from holdfair.model.calibration import calibrated
from holdfair.model.folds import dealt
from holdfair.model.learner import Learner

_FOLDS, _MOST_ROWS_FOR_ALL_FOLDS = 4, 100_000  # with more rows, half of them do about as well
_MOST_GROUPS, _FEWEST_IN_GROUP = 32, 20


@dataclass(frozen=True)
class OutOfFold:
    """Its arrays cover both sets, training rows first."""

    scores: NDArray[np.float32]  # log probabilities, calibrated to each group's given labels
    groups: Integers  # numbered from 0; each has training rows
    seed: int

    @classmethod
    def of(cls, data: LabelledData, learner: Learner, seed: int) -> Self:
        scores, groups = out_of_fold(data, learner, seed), _groups(data)
        for group in range(groups.max() + 1):
            rows = np.flatnonzero(groups == group)
            known = np.flatnonzero(rows < len(data.train))
            labels = data.labels[rows[known]]
            scores[rows] = calibrated(scores[rows], known, labels, np.ones(len(known)))
        # A model that is sure of a label must leave the holdout a way to overrule it.
        return cls(np.logaddexp(scores, np.float32(np.log(1e-3 / scores.shape[1]))), groups, seed)


def out_of_fold(data: LabelledData, learner: Learner, seed: int) -> NDArray[np.float32]:
    """A holdout row is scored as a training row is: by one model, which saw none of its family."""
    rows, family = len(data.train), data.families
    count = min(_FOLDS if rows <= _MOST_ROWS_FOR_ALL_FOLDS else 2, family[:rows].max() + 1)
    seed = derive(seed, Stream.FOLDS)
    fold_of_family = np.arange(family.max() + 1) % count
    fold_of_family[family[:rows]] = dealt(family[:rows], count, seed, data.labels[:rows])
    folds, choices = fold_of_family[family], None
    scores = np.empty((len(folds), len(data.train.classes)), np.float32)
    with progress("Cross-fitting", count, "fold") as bar:
        for fold in range(count):
            sides = folds[:rows] != fold, folds[:rows] == fold
            fitted, checked = (data[np.flatnonzero(side)] for side in sides)
            model = learner.fit(fitted, check_on=checked, choices=choices)
            scores[folds == fold] = model.log_probabilities(data[np.flatnonzero(folds == fold)])
            choices = model.details
            bar.update()
    return scores


def _groups(data: LabelledData) -> Integers:
    """Small groups are taken as one, and if even that is small, as part of the largest."""
    codes = data.groups_beside_classes.codes
    sizes = np.bincount(codes[data.train_rows], minlength=codes.max() + 1)
    largest = np.argsort(-sizes, kind="stable")[:_MOST_GROUPS]
    largest = largest[sizes[largest] >= _FEWEST_IN_GROUP]
    has_rest = sizes.sum() - sizes[largest].sum() >= _FEWEST_IN_GROUP
    numbers = np.full(len(sizes), len(largest) * has_rest)
    numbers[largest] = range(len(largest))
    return numbers[codes]
