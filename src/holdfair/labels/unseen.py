"""Scores for training rows as if they were new. A model is surer of those that it learned from."""

from dataclasses import dataclass, field
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import logsumexp, softmax

from holdfair.core.seeds import Stream, derive
from holdfair.core.split import Split
from holdfair.labels.data import TrainingSet
from holdfair.metrics.counts import Mask
from holdfair.metrics.estimates import Floats, Integers
from holdfair.model.folds import dealt, families
from holdfair.model.learner import Fitted, Learner, WholeSet

_FOLDS, _ROWS_TOO_MANY_TO_MEMORISE = 4, 20_000
_QUANTILES, _FEWEST_TO_MATCH, _ENOUGH_UNSEEN = np.linspace(0.01, 0.99, 50), 40, 5000


def may_memorise(learner: Learner, rows: Split) -> bool:
    """Only the built-in learners of a large table score its rows much as they do new ones."""
    is_text = sparse.issparse(rows.inputs(slice(1)))
    return is_text or len(rows) < _ROWS_TOO_MANY_TO_MEMORISE or not isinstance(learner, WholeSet)


@dataclass(frozen=True)
class StandIns:
    """Models like the one that learned `given`, each fitted without a fold, with its `choices`."""

    learner: Learner
    given: TrainingSet
    seed: int
    choices: dict[str, Any] = field(default_factory=dict)

    def as_if_new(
        self, own: NDArray[Any], rows: Split, groups: Integers, flagged: int
    ) -> NDArray[Any]:
        """The model's `own` probabilities for training rows, less the effect of having seen them.

        A stand-in's scores would not do as they are, since its scale is not the model's. It only
        shows how far each quantile moves between seen rows and unseen ones.
        """
        every = families(self.given.rows.joined(rows))
        folds = dealt(every, _FOLDS, derive(self.seed, Stream.FOLDS, 2), None)
        fitted, asked = np.split(folds, [len(self.given.rows)])
        # Pixels are slow to learn from.
        fits = 1 if rows.holds_images else min(ceil(_ENOUGH_UNSEEN * _FOLDS / len(rows)), _FOLDS)

        def has_both(is_seen: Mask) -> bool:
            return bool(fits * min(is_seen.sum(), (~is_seen).sum()) >= _FEWEST_TO_MATCH)

        scores, found = np.log(own + 1e-30), []
        ours, members = _log_odds(scores, flagged), pd.Series(groups).groupby(groups).indices
        for fold in range(fits):
            kept, is_seen = self.given.take(np.flatnonzero(fitted != fold)), asked != fold
            if not has_both(is_seen) or (kept.weights is not None and not kept.weights.any()):
                continue
            theirs = _log_odds(self._fitted(kept).log_probabilities(rows), flagged)
            found.append(shifts := _shifts(ours, theirs, is_seen))
            for group in members.values():  # one group may be memorised more than another
                if has_both(is_seen[group]):
                    shifts[group] = _shifts(ours[group], theirs[group], is_seen[group])
        scores[:, flagged] += np.mean(found, axis=0) if found else 0
        return softmax(scores, axis=1)

    def _fitted(self, kept: TrainingSet) -> Fitted:
        """With fewer steps, it sees each row as often as the model did."""
        return kept.fitted_by(self.learner, self.choices, len(kept.rows) / len(self.given.rows))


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
