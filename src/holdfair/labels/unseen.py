"""Scores for training rows as if they were new. A model is surer of those that it learned from."""

from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import logsumexp, softmax

from holdfair.core.draws import Positions
from holdfair.core.seeds import Stream, derive
from holdfair.core.split import Split
from holdfair.labels.data import TrainingSet
from holdfair.metrics.counts import Mask
from holdfair.metrics.estimates import Floats, Integers
from holdfair.model.folds import dealt, families
from holdfair.model.learner import Fitted, Learner, WholeSet

_FOLDS, _ROWS_TOO_MANY_TO_MEMORISE = 4, 20_000
_QUANTILES, _FEWEST_TO_MATCH, _ENOUGH_UNSEEN = np.linspace(0.01, 0.99, 50), 40, 1000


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
    groups: Integers,
    flagged: int,
    seed: int,
) -> NDArray[Any]:
    """A model's `own` probabilities for these rows of `given`, less the effect of having seen them.

    This is for a model whose training cannot be repeated on other rows. A stand-in is fitted
    without a fold, and shows how far each quantile of its scores moves between seen rows and unseen
    ones. A small table takes several folds, unless it holds pixels, which are slow to learn from.
    """
    folds, scores, found = _folds(given.rows, seed), np.log(own + 1e-30), []
    ours, by_group = _log_odds(scores, flagged), pd.Series(groups).groupby(groups).indices.values()
    fits = 1 if given.rows.holds_images else ceil(_ENOUGH_UNSEEN * _FOLDS / len(rows))
    for fold in range(min(fits, _FOLDS)):
        kept, is_seen = given.take(np.flatnonzero(folds != fold)), folds[rows] != fold
        if not _has_both(is_seen) or (kept.weights is not None and not kept.weights.any()):
            continue
        effort = len(kept.rows) / len(folds)  # so that it sees a row as often as the model did
        stand_in = learner.fit(kept.rows, targets=kept.targets, weights=kept.weights, effort=effort)
        theirs = _log_odds(stand_in.log_probabilities(given.rows.take(rows)), flagged)
        found.append(shifts := _shifts(ours, theirs, is_seen))
        for group in by_group:  # a guide may show one group's rows far more often than another's
            if _has_both(is_seen[group]):
                shifts[group] = _shifts(ours[group], theirs[group], is_seen[group])
    scores[:, flagged] += np.mean(found, axis=0) if found else 0
    return softmax(scores, axis=1)


def _has_both(is_seen: Mask) -> bool:
    return min(is_seen.sum(), (~is_seen).sum()) >= _FEWEST_TO_MATCH


def _shifts(ours: Floats, theirs: Floats, is_seen: Mask) -> Floats:
    """How far each of `ours` would move, by the stand-in's scores of seen and unseen rows.

    The two sides may hold unlike rows, such as other sites'. The model saw both, so its scores say
    which quantile of one side answers to which of the other.
    """
    grid, sides = np.quantile(ours, _QUANTILES, method="nearest"), (is_seen, ~is_seen)
    levels = np.array([(1 + np.sign(grid - ours[side, None]).mean(axis=0)) / 2 for side in sides])
    levels = levels[:, ((levels > 0) & (levels < 1)).all(axis=0)]
    seen, unseen = (np.quantile(theirs[s], at) for s, at in zip(sides, levels, strict=True))
    return np.interp(ours, seen, unseen - seen) if len(seen) else np.zeros(len(ours))


def _log_odds(scores: NDArray[Any], of: int) -> NDArray[Any]:
    return scores[:, of] - logsumexp(np.delete(scores, of, axis=1), axis=1)


def _folds(rows: Split, seed: int) -> Positions:
    return dealt(families(rows), _FOLDS, derive(seed, Stream.FOLDS, 2), None)
