"""References that learn from the holdout alone."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from holdfair.core.errors import HoldfairError, listing
from holdfair.data.draws import resampled
from holdfair.references.problem import Problem
from holdfair.references.repairs.population import Population, Repaired


def as_published(problem: Problem) -> tuple[NDArray[np.float32], dict[str, Any]]:
    """The checkpoint is chosen on training rows, which it has not seen. No test row is spent."""
    model = problem.fit(problem.holdout_rows, problem.train_rows)
    return model.losses(problem.train), model.details


def resample(problem: Problem) -> Repaired:
    population, held = _grouped_population(problem), problem.holdout_rows
    weights = population.weights(held)
    if not weights.any():
        raise HoldfairError("The holdout has no row of any target group. Use --repair auto.")
    rows = held[resampled(weights, 4 * len(held), problem.settings.seed)]
    model = problem.fit(rows, problem.train_rows)
    reasons = [
        "The holdout's rows were repeated up to the target's shares.",
        *_unhelped(population),
    ]
    return Repaired("resample", model.losses(problem.train), population, reasons)


def quotas(problem: Problem) -> Repaired:
    population = _grouped_population(problem)
    reasons = [
        "The reference is unchanged, and each group gets its target share of the selected rows.",
        *_unhelped(population),
    ]
    return Repaired("quotas", as_published(problem)[0], population, reasons)


def prior(problem: Problem) -> Repaired:
    problem.require_classes()
    population = Population.of(problem)
    rows = population.balanced(problem.holdout_rows)
    model = problem.fit(rows, problem.train_rows, population.adjustment(rows))
    reasons = [
        "The reference learned from the holdout alone, with the target's mix of classes in place "
        "of the holdout's.",
        *_unhelped(population),
    ]
    return Repaired("prior", model.losses(problem.train), population, reasons)


def _grouped_population(problem: Problem) -> Population:
    if problem.train.groups.empty:
        raise HoldfairError(
            f"The repair {problem.settings.repair!r} needs each row's group. Give the groups, or "
            "use 'auto', which does without."
        )
    return Population.of(problem)


def _unhelped(population: Population) -> list[str]:
    held = set(population.problem.groups[population.problem.holdout_rows])
    absent = [name for name, share in population.shares.items() if share and name not in held]
    warning = f"With no holdout rows, {listing(absent)} cannot be learned in this way. Label some."
    return [warning] if absent else []
