"""Scores for training rows as if they were new. A model is surer of those that it learned from."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import logsumexp, softmax

from holdfair.core.draws import Positions
from holdfair.core.seeds import Stream, derive
from holdfair.core.split import Split
from holdfair.labels.data import TrainingSet
from holdfair.model.folds import dealt, families
from holdfair.model.learner import Fitted, Learner, WholeSet

_FOLDS, _ROWS_TOO_MANY_TO_MEMORISE = 4, 20_000
_QUANTILES = np.linspace(0.01, 0.99, 50)


def may_memorise(learner: Learner, rows: Split) -> bool:
    """Only the built-in learners of a large table score its rows much as they do new ones."""
    is_text = sparse.issparse(rows.inputs(slice(1)))
    return is_text or len(rows) < _ROWS_TOO_MANY_TO_MEMORISE or not isinstance(learner, WholeSet)


def by_refitting(
    model: Fitted, learner: Learner, given: TrainingSet, rows: Split, seed: int
) -> NDArray[Any]:
    """Each row's probabilities under a model like this one, fitted without the row's fold."""
    if not may_memorise(learner, given.rows):
        return np.exp(model.log_probabilities(rows))
    ours, theirs = np.split(_folds(given.rows.joined(rows), seed), [len(given.rows)])
    # A ridge penalty is on the summed loss, so with fewer rows it would make scores too timid.
    choices = {k: v * (1 - 1 / _FOLDS) if k == "penalty" else v for k, v in model.details.items()}
    found = np.empty((len(rows), len(rows.classes)), np.float32)
    for fold in np.unique(theirs):
        kept, asked = np.flatnonzero(ours != fold), np.flatnonzero(theirs == fold)
        # One entity may have every row, which leaves none to fit.
        other = given.take(kept).fitted_by(learner, choices) if len(kept) else model
        found[asked] = np.exp(other.log_probabilities(rows.take(asked)))
    return found


def by_matching(
    own: NDArray[Any],
    learner: Learner,
    given: TrainingSet,
    rows: Positions,
    flagged: int,
    seed: int,
) -> NDArray[Any]:
    """A model's `own` probabilities for these rows of `given`, less the effect of having seen them.

    This is for a model that is too dear to fit for each fold. One stand-in is fitted without a
    fold, and shows how far each quantile of its scores moves between seen rows and unseen ones.
    """
    is_kept = _folds(given.rows, seed) != 0
    is_seen, weights = is_kept[rows], given.weights
    if not np.ptp(is_seen * 1) or (weights is not None and not weights[is_kept].any()):
        return own
    stand_in = given.take(np.flatnonzero(is_kept)).fitted_by(learner)
    odds = _log_odds(stand_in.log_probabilities(given.rows.take(rows)), flagged)
    seen, unseen = (np.quantile(odds[side], _QUANTILES) for side in (is_seen, ~is_seen))
    scores = np.log(own.clip(1e-30))
    scores[:, flagged] += np.interp(_log_odds(scores, flagged), seen, unseen - seen)
    return softmax(scores, axis=1)


def _log_odds(scores: NDArray[Any], of: int) -> NDArray[Any]:
    return scores[:, of] - logsumexp(np.delete(scores, of, axis=1), axis=1)


def _folds(rows: Split, seed: int) -> Positions:
    return dealt(families(rows), _FOLDS, derive(seed, Stream.FOLDS, 2), None)
