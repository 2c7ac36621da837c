"""Label-noise estimation: every label is judged by models of the other half of both sets."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from holdfair.core.draws import Positions
from holdfair.core.seeds import Stream, derive
from holdfair.guided.references.problem import Problem
from holdfair.model.calibration import probability_right

_EFFORT = 0.5


@dataclass(frozen=True)
class LabelNoise:
    probabilities: NDArray[np.float64]  # that each training label is right
    trusted: Positions  # training rows drawn by that chance, which stand in for clean rows
    holdout_hits: NDArray[np.bool_]  # whether each holdout row was predicted right
    guesses: Positions  # the models' likeliest class for each row of both sets

    @classmethod
    def of(cls, problem: Problem) -> Self:
        trains, helds = problem.folds(problem.train_rows), problem.holdout_folds()
        usual = problem.class_shares(problem.train_rows)
        rows, scores = [], []
        for ours, theirs in (0, 1), (1, 0):
            fitted = np.concatenate([trains[ours], helds[ours]])
            adjustment = np.log(problem.class_shares(fitted) / usual)
            model = problem.fit(fitted, trains[theirs], adjustment, _EFFORT)
            rows.append(np.concatenate([trains[theirs], helds[theirs]]))
            scores.append(problem.scores(model, rows[-1]))
        in_order = np.concatenate(scores)[np.concatenate(rows).argsort()]
        probabilities, guesses = probability_right(in_order, problem.labels, len(problem.train))
        # A threshold drops every hard row, which would bias whatever is measured on the rest.
        rng = np.random.default_rng(derive(problem.settings.seed, Stream.LABEL_NOISE))
        trusted = np.flatnonzero(rng.random(len(probabilities)) < probabilities)
        hits = guesses == problem.labels[problem.holdout_rows]
        return cls(probabilities, trusted, hits, in_order.argmax(axis=1))
