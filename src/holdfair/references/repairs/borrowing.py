"""References that borrow training rows. Each half is scored by a model fitted on the other."""

import numpy as np
from numpy.typing import NDArray

from holdfair.core.errors import HoldfairError
from holdfair.data.draws import Positions
from holdfair.metrics.estimates import Floats
from holdfair.references.problem import Problem
from holdfair.references.repairs.calibration import calibrated
from holdfair.references.repairs.label_noise import LabelNoise
from holdfair.references.repairs.population import Population, Repaired

FEWEST_ROWS = 40
_FORGIVEN = 0.3  # of a group's excess loss; more than this starts to cost accuracy
_DOUBT = 20  # rows of no excess, which keep a small group's mean from swinging
_HOW = (
    "Each half of the training rows was scored by a model fitted on the holdout and on what was "
    "borrowed from the other half."
)


def cross_fit(problem: Problem) -> Repaired:
    _require_enough(problem)
    population, every = Population.of(problem), problem.train_rows
    reasons = ["Every training row was borrowed, wrong labels included.", _HOW]
    return Repaired("cross-fit", _losses(population, every, every), population, reasons, every)


def vetted(problem: Problem, noise: LabelNoise | None = None) -> Repaired:
    _require_enough(problem)
    noise = noise or LabelNoise.of(problem)
    population = Population.of(problem, noise.trusted)
    borrowed = np.flatnonzero(noise.probabilities > 0.5)
    losses = _losses(population, borrowed, noise.trusted)
    rate = 1 - noise.probabilities.mean()
    wrong = f"about {rate:.0%}" if rate >= 0.01 else "under 1%"
    reasons = [
        f"Judged against the holdout, {wrong} of the training labels are wrong. "
        f"{len(borrowed):,} of {len(problem.train_rows):,} rows were borrowed: "
        "those whose label is more likely right than wrong.",
        f"{_HOW} Both models keep the target's mix of classes.",
    ]
    # With two classes, a group's mean loss mostly shows how few positives it has, or was given.
    if problem.labels.max() > 1:
        losses += _handicap(problem, losses, noise.trusted)
    return Repaired("vetted", losses, population, reasons, borrowed)


def _losses(population: Population, borrowed: Positions, trusted: Positions) -> NDArray[np.float32]:
    problem = population.problem
    losses = np.empty(len(problem.train_rows), np.float32)
    for rows, scored in population.cross_folds(borrowed):
        model = problem.fit(rows, scored, population.adjustment(rows))
        if not problem.has_classes:
            losses[scored] = model.losses(problem[scored])
            continue
        # The learner takes on its reference's operating point, which a short fit leaves to chance.
        known, labels = np.flatnonzero(np.isin(scored, trusted)), problem.labels[scored]
        weights = population.weights_with_classes(scored[known])
        probabilities = calibrated(problem.scores(model, scored), known, labels[known], weights)
        losses[scored] = -probabilities[np.arange(len(scored)), labels]
    return losses


def _handicap(problem: Problem, losses: NDArray[np.float32], trusted: Positions) -> Floats:
    """Part of a hard group's loss is the reference's own weakness, and should not cost it picks."""
    codes, size = problem.groups.codes[problem.train_rows], len(problem.groups.categories)
    total = np.bincount(codes[trusted], losses[trusted] - losses[trusted].mean(), size)
    excess: Floats = total / (np.bincount(codes[trusted], minlength=size) + _DOUBT)
    return _FORGIVEN * (excess.max() - excess)[codes]


def _require_enough(problem: Problem) -> None:
    if len(problem.train_rows) < FEWEST_ROWS:
        raise HoldfairError(
            f"Borrowing needs {FEWEST_ROWS} training rows or more. Use another --repair."
        )
