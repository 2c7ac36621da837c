"""Small copies of a guided run, each made with the real holdout and with a sound one.

The sound holdout has the target's composition, and is filled up with training rows. Other training
rows take the place of test rows.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from holdfair.core.attributes import attribute_frame
from holdfair.core.draws import Composition, Positions, resampled, shuffled
from holdfair.core.progress import progress
from holdfair.core.seeds import Stream, derive
from holdfair.core.split import Split
from holdfair.guided.references.problem import Population, Problem
from holdfair.guided.references.repairs import LabelNoise, as_published
from holdfair.metrics.estimates import Floats, Integers

TURNS = 3
_ROUNDS, _SHARE_A_ROUND = 3, 0.1

# Trains on a problem under its holdout's guidance, and gives the class of each row of a split.
Guided = Callable[[Problem, Split], NDArray[np.int64]]


def proxy_changes(problem: Problem, guided: Guided) -> tuple[Floats, Integers]:
    """By turn and training row: 1 where the real holdout gained a hit, and -1 where it lost one.

    A row that a turn did not test is NaN. Only trusted rows serve as holdout rows or as test rows.
    The second result is each training row's predicted class under the real holdout, or -1.
    """
    trusted, real = LabelNoise.of(problem).trusted, problem.holdout_rows
    shares, both = Population.of(problem, trusted).shares, _held(problem)
    order = shuffled(len(problem.train), problem.settings.seed, problem.strata[problem.train_rows])
    by_stratum = order[np.argsort(problem.strata[order], kind="stable")]
    changes = np.full((TURNS, len(problem.train)), np.nan)
    guesses = np.full(len(problem.train), -1)
    with progress("Forecast", TURNS, "proxy run") as bar:
        for turn in range(TURNS):
            aside = by_stratum[turn::TURNS]
            seed = derive(problem.settings.seed, Stream.FORECAST, turn)
            tested = np.intersect1d(aside, trusted)
            sound = _sound_holdout(problem, shares, np.setdiff1d(trusted, aside), seed)
            changes[turn, tested] = 0
            left = np.setdiff1d(by_stratum, np.union1d(aside, sound))
            train, test = both.take(_in_usual_mix(problem, left, seed)), both.take(aside)
            proxy = replace(problem, train=train, settings=replace(problem.settings, seed=seed))
            differs = len(tested) and not np.array_equal(sound, real)
            if differs or turn == 0:
                guesses[aside] = guided(replace(proxy, holdout=both.take(real)), test)
            if differs:
                ideal = guided(replace(proxy, holdout=both.take(sound)), test)
                gained = 1 * (guesses[aside] == test.labels) - (ideal == test.labels)
                changes[turn, aside] += gained
            bar.update()
    return changes, guesses


def _sound_holdout(
    problem: Problem, shares: dict[str, float], spare: Positions, seed: int
) -> Positions:
    """A holdout in the target's shares: real rows, then up to half of a group's `spare` rows."""
    groups, held = problem.groups, problem.holdout_rows
    rng, chosen = np.random.default_rng(seed), []
    for group, wanted in Composition(shares).counts(len(held)).items():
        own, others = (rng.permutation(rows[groups[rows] == group]) for rows in (held, spare))
        chosen.append(np.concatenate([own, others[: len(others) // 2]])[:wanted])
    return np.sort(np.concatenate(chosen))


def _in_usual_mix(problem: Problem, rows: Positions, seed: int) -> Positions:
    """Resample the rows to the training set's mix, to make up for what each group lent."""
    _, strata = np.unique(problem.strata[problem.train_rows], return_inverse=True)
    weights = np.bincount(strata)[strata[rows]] / np.bincount(strata[rows])[strata[rows]]
    return rows[resampled(weights, len(strata), seed)]


def _held(problem: Problem) -> Split:
    """Both sets as one, in memory."""
    groups = pd.concat([problem.train.groups, problem.holdout.groups], ignore_index=True)
    return replace(problem.both, source=problem.both.inputs(), groups=attribute_frame(groups))


def selected_in_rounds(problem: Problem, test: Split) -> NDArray[np.int64]:
    """A `Guided` function that approximates RHO-Loss for a learner that is not trained in steps.

    Each round adds the rows whose loss, under a model of those chosen so far, most exceeds the
    reference's.
    """
    irreducible, rows = as_published(problem)[0], problem.train_rows
    size = max(1, round(_SHARE_A_ROUND * len(rows)))
    chosen = shuffled(len(rows), problem.settings.seed, problem.strata[rows])[:size]
    for _ in range(_ROUNDS):
        reducible = problem.fit(chosen, rows).losses(problem.train) - irreducible
        reducible[chosen] = -np.inf
        chosen = np.union1d(chosen, np.argsort(-reducible, kind="stable")[:size])
    return problem.fit(chosen, rows).log_probabilities(test).argmax(axis=1)
