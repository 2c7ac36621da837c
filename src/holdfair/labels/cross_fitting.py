"""The whole of `fit`, repeated without each fold's rows and checks, so that it can be measured.

A model that learned from the checks cannot be judged on them. Each fold's model is made as the
whole one is, with its own design, correction and trial. Two things are shared, to save time: the
out-of-fold predictions, which owe nothing to any check, and the learner's one choice, such as its
number of rounds.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from holdfair.core.draws import Positions
from holdfair.core.errors import HoldfairError
from holdfair.core.progress import progress
from holdfair.core.seeds import Stream, derive
from holdfair.labels.data import LabelledData
from holdfair.labels.label_model import LabelModel
from holdfair.model.folds import dealt
from holdfair.model.learner import Fitted, Learner

_FOLDS = 5


@dataclass(frozen=True)
class Fold:
    """A `model` that saw none of these `rows`, of either set, and the `labels` that it had."""

    rows: Positions
    model: Fitted
    predict: Callable[[Positions], NDArray[np.float32]]  # the probabilities of any rows
    labels: NDArray[np.float32]
    saw_holdout: bool


def cross_fitted(
    found: LabelModel, learner: Learner, choices: dict[str, Any], parts: int = _FOLDS
) -> Iterator[Fold]:
    """With fewer `parts`, each is made of whole folds."""
    data, size = found.data, len(found.data.train)
    # Each fold gets its share of the checks. What they found has no part in the folds.
    is_checked = np.isin(data.families, data.families[data.holdout_rows])
    strata = found.given.groups * 2 + is_checked
    folds = dealt(data.families, _FOLDS, derive(found.given.seed, Stream.FOLDS, 1), strata) % parts
    if not np.ptp(folds[:size]):
        raise HoldfairError(
            "The training rows have too few entities for any to be set aside and measured on. "
            "Check that --entity names a column such as a person's id."
        )
    with progress("Measuring", parts, "fold") as bar:
        for fold in np.unique(folds):
            rest = found.without(np.flatnonzero(folds[size:] == fold))
            labels, details = rest.stored()
            given = rest.data.training_set(labels, details, folds[:size] != fold)
            model = learner.fit(
                given.rows, targets=given.targets, weights=given.weights, choices=choices
            )
            predict = partial(_probabilities, model, data)
            yield Fold(
                np.flatnonzero(folds == fold), model, predict, labels, given.targets is not None
            )
            bar.update()


def _probabilities(model: Fitted, data: LabelledData, rows: Positions) -> NDArray[np.float32]:
    return np.exp(model.log_probabilities(data[rows]))
