"""`fit --quality best`: several models of the corrected labels, weighed by the checked rows.

Every member is cross-fitted. Its out-of-fold predictions then serve three ends: the checks weigh
the members by them, thresholds are chosen on them, and the figures are measured from them. A
fold's own checks have no part in the weights that its rows are measured with.
"""

from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from holdfair.core.draws import Positions
from holdfair.labels.cross_fitting import Fold, cross_fitted
from holdfair.labels.label_model import LabelModel
from holdfair.model.blend import FINE_TUNED, Blend, blended

_STEPS = 10  # of the weights that are tried
_LEAST_WEIGHT = 0.1  # a member with less is not worth its time in predicting

Scores = dict[str, NDArray[np.float32]]


def stacked(
    found: LabelModel, learners: dict[str, Any]
) -> tuple[Blend, NDArray[np.float32], list[Fold]]:
    """The blend, its out-of-fold probabilities for the rows of both sets, and its folds."""
    labels, checks = found.data.labels, found.design.rows
    stored, members, scores = found.stored(), {}, {}
    for name, learner in learners.items():
        own = replace(found, data=found.data.read_by(learner))
        if name == FINE_TUNED:
            # Two halves cost what one whole fit does, and their mean weights are about as good.
            folds = list(cross_fitted(own, learner, {}, parts=2))
            scores[name] = _out_of_fold(folds)
            members[name] = learner.averaged([fold.model for fold in folds])
            continue
        given = own.data.training_set(*stored)
        members[name] = learner.fit(given.rows, targets=given.targets, weights=given.weights)
        measured = list(cross_fitted(own, learner, members[name].details))
        scores[name] = _out_of_fold(measured)

    def weighed(fold: Fold) -> Fold:
        weights = stacking_weights(scores, labels, np.setdiff1d(checks, fold.rows))
        return replace(fold, predict=np.exp(blended(scores, weights)).__getitem__)

    weights = stacking_weights(scores, labels, checks)
    blend = Blend(learners, {name: members[name] for name in weights}, weights)
    return blend, np.exp(blended(scores, weights)), [*map(weighed, measured)]


def stacking_weights(scores: Scores, labels: Positions, rows: Positions) -> dict[str, float]:
    """Their posterior mean, given these rows. A few checks so move them only a little from even."""
    steps = product(range(_STEPS + 1), repeat=len(scores))
    tried = np.array([each for each in steps if sum(each) == _STEPS]) / _STEPS
    seen = {name: each[rows] for name, each in scores.items()}
    likelihoods = [
        blended(seen, dict(zip(seen, each, strict=True)))[np.arange(len(rows)), labels[rows]].sum()
        for each in tried
    ]
    weights = softmax(np.array(likelihoods, float)) @ tried
    weights[weights < _LEAST_WEIGHT] = 0
    shares = zip(scores, weights / weights.sum(), strict=True)
    return {name: round(float(share), 4) for name, share in shares if share}


def _out_of_fold(folds: list[Fold]) -> NDArray[np.float32]:
    rows = sum(len(fold.rows) for fold in folds)
    found = np.empty((rows, folds[0].labels.shape[1]), np.float32)
    for fold in folds:
        found[fold.rows] = np.log(fold.predict(fold.rows).clip(1e-12))
    return found
