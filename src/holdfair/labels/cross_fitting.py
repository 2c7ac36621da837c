"""The whole of `fit`, repeated without each fold's rows and checks, so that it can be measured.

A model that learned from the checks cannot be judged on them. Each fold's model is made as the
whole one is, with its own design, correction and trial. Two things are shared, to save time: the
out-of-fold predictions, which owe nothing to any check, and the learner's one choice, such as its
number of rounds.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import poch, softmax

from holdfair.core.draws import Positions
from holdfair.core.errors import HoldfairError
from holdfair.core.progress import progress
from holdfair.core.seeds import Stream, derive
from holdfair.labels.data import LabelledData, TrainingSet
from holdfair.labels.label_model import LabelModel
from holdfair.labels.unseen import may_memorise
from holdfair.model.blend import FINE_TUNED, Blend, blended
from holdfair.model.folds import dealt
from holdfair.model.learner import Fitted, Learner

_FOLDS = 5
_STEPS = 10  # blend weights are tried in multiples of 1 / _STEPS
_LEAST_WEIGHT = 0.1  # a member with less is not worth its time in predicting
# The fine-tuned member's extra counts in the weights' Dirichlet-multinomial prior. Its scores come
# from models of half the rows, which understate it.
_HEAD_START = 2

Scores = dict[str, NDArray[np.float32]]
Probabilities = Callable[[Positions], NDArray[np.float32]]  # of any rows, of either set


@dataclass(frozen=True)
class Fold:
    """A model that saw none of these `rows`, of either set, and the `labels` that it had."""

    rows: Positions
    predict: Probabilities
    labels: NDArray[np.float32]
    saw_holdout: bool
    tuned_on: Positions  # training rows that it scores as it would new ones, for its threshold


@dataclass(frozen=True)
class _Withheld:
    """The table's corrected `labels`, had these `rows` of either set not been there."""

    rows: Positions
    checks: Positions  # the holdout's rows that are left
    labels: NDArray[np.float32]
    details: dict[str, Any]


def cross_fitted(found: LabelModel, learner: Learner, choices: dict[str, Any]) -> Iterator[Fold]:
    return _fitted(_withheld(found), found.data, learner, choices)


def _fitted(
    withheld: Iterable[_Withheld],
    data: LabelledData,
    learner: Learner,
    choices: dict[str, Any],
    parts: int = _FOLDS,
) -> Iterator[Fold]:
    with progress("Measuring", parts, "fold") as bar:
        for each in withheld:
            is_left = ~np.isin(data.train_rows, each.rows)
            given = data.with_holdout(each.checks).training_set(each.labels, each.details, is_left)
            model = given.fitted_by(learner, choices)
            predict = partial(_probabilities, model, data)
            tuned_on = np.flatnonzero(~is_left if may_memorise(learner, given.rows) else is_left)
            yield Fold(each.rows, predict, each.labels, given.targets is not None, tuned_on)
            bar.update()


def _withheld(found: LabelModel, parts: int = _FOLDS) -> Iterator[_Withheld]:
    """Refit the label model without each fold. With fewer `parts`, folds are merged."""
    data, size = found.data, len(found.data.train)
    # Stratify by group and by whether a row was checked, but never by what the check found.
    is_checked = np.isin(data.families, data.families[data.holdout_rows])
    strata = found.given.groups * 2 + is_checked
    folds = dealt(data.families, _FOLDS, derive(found.given.seed, Stream.FOLDS, 1), strata) % parts
    if not np.ptp(folds[:size]):
        raise HoldfairError(
            "The training rows have too few entities for any to be set aside and measured on. "
            "Check that --entity names a column such as a person's id."
        )
    for fold in np.unique(folds):
        is_ours = folds[size:] == fold
        stored = found.without(np.flatnonzero(is_ours)).stored()
        yield _Withheld(np.flatnonzero(folds == fold), np.flatnonzero(~is_ours), *stored)


def _probabilities(model: Fitted, data: LabelledData, rows: Positions) -> NDArray[np.float32]:
    return np.exp(model.log_probabilities(data[rows]))


def stacked(
    found: LabelModel, learners: dict[str, Any], pools_sets: bool = False
) -> tuple[Blend, Probabilities, list[Fold]]:
    """For `--quality best`: the blend, what to tune its thresholds on, and its folds.

    The checks weigh the members by their out-of-fold predictions, which also give the figures.
    A fold's own checks have no part in the weights that it is measured with.
    With `pools_sets`, a holdout that was split off sets the weights, and is then learned from too.
    """
    labels, checks = found.data.labels, found.data.holdout_rows if pools_sets else found.design.rows
    stored, withheld, members, scores = found.stored(), list(_withheld(found)), {}, {}
    read = {name: found.data.read_by(learner) for name, learner in learners.items()}

    def whole(name: str) -> Fitted:
        given = TrainingSet(read[name].both) if pools_sets else read[name].training_set(*stored)
        return given.fitted_by(learners[name])

    for name, learner in learners.items():
        if name == FINE_TUNED:  # five folds would take four times as long as two
            scores[name] = _out_of_fold([*_fitted(_withheld(found, 2), read[name], learner, {}, 2)])
        else:
            members[name] = whole(name)
            folds = list(_fitted(withheld, read[name], learner, members[name].details))
            scores[name] = _out_of_fold(folds)

    # Fine-tuning reads only the text, so beside other columns it has to earn its weight.
    favoured = None if found.data.input_columns else FINE_TUNED

    def weighed(fold: Fold) -> Fold:
        weights = stacking_weights(scores, labels, np.setdiff1d(checks, fold.rows), favoured)
        return replace(fold, predict=np.exp(blended(scores, weights)).__getitem__)

    weights = stacking_weights(scores, labels, checks, favoured)
    blend = Blend(learners, {name: members.get(name) or whole(name) for name in weights}, weights)

    def as_if_new(rows: Positions) -> NDArray[np.float32]:
        theirs = {name: each[rows] for name, each in scores.items()}
        # The halves are more or less sure than the stored encoder, which hardly memorises rows.
        if tuned := blend.members.get(FINE_TUNED):
            theirs[FINE_TUNED] = tuned.log_probabilities(read[FINE_TUNED][rows])
        return np.exp(blended(theirs, weights))

    return blend, as_if_new, [*map(weighed, folds)]


def stacking_weights(
    scores: Scores, labels: Positions, rows: Positions, favoured: str | None = None
) -> dict[str, float]:
    """The weights' posterior mean given these rows, which stays near the prior if they are few."""
    steps = product(range(_STEPS + 1), repeat=len(scores))
    tried = np.array([each for each in steps if sum(each) == _STEPS]) / _STEPS
    seen = {name: each[rows] for name, each in scores.items()}
    likelihoods = [
        blended(seen, dict(zip(seen, each, strict=True)))[np.arange(len(rows)), labels[rows]].sum()
        for each in tried
    ]
    prior = poch(_STEPS * tried + 1, [_HEAD_START * (name == favoured) for name in scores])
    weights = softmax(np.log(prior).sum(axis=1) + likelihoods) @ tried
    weights[weights < _LEAST_WEIGHT] = 0
    shares = zip(scores, weights / weights.sum(), strict=True)
    return {name: round(float(share), 4) for name, share in shares if share}


def _out_of_fold(folds: list[Fold]) -> NDArray[np.float32]:
    rows = sum(len(fold.rows) for fold in folds)
    found = np.empty((rows, folds[0].labels.shape[1]), np.float32)
    for fold in folds:
        found[fold.rows] = np.log(fold.predict(fold.rows).clip(1e-12))
    return found
