"""REDUCR's references: one for each group, fitted with that group weighted up."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from holdfair.core.errors import HoldfairError
from holdfair.data.draws import Positions, resampled
from holdfair.references.problem import Problem
from holdfair.references.repairs.lending import require_auto_or_none, vetted_rows
from holdfair.references.repairs.population import Population, Repaired

MAX_GROUPS = 200
_UPWEIGHT = 10.0  # the paper's 1 + gamma
_EFFORT = 0.05  # of a fine-tuning, against the reference that it starts from


def group_losses(problem: Problem) -> tuple[NDArray[np.float32], dict[str, Any]]:
    """Each training row's loss under each group's model. With `auto`, they borrow vetted rows."""
    require_auto_or_none(problem)
    names, train = list(problem.groups.categories), problem.train_rows
    if problem.train.groups.empty or len(names) > MAX_GROUPS:
        raise HoldfairError(
            f"A reference for each group needs groups, and at most {MAX_GROUPS}. Give coarser ones."
        )
    if problem.settings.repair == "none":
        return _scored(problem, problem.holdout_rows, train, None), {"groups": names}
    lendable, reason = vetted_rows(problem)
    population = Population.of(problem, lendable)
    losses = np.empty((len(train), len(names)), np.float32)
    for rows, scored in population.cross_folds(lendable):
        losses[scored] = _scored(problem, rows, scored, population.adjustment(rows))
    how = "Each half of the training rows was scored by models that borrowed from the other half."
    applied, reasons = ("vetted", [reason, how]) if len(lendable) else ("prior", [reason])
    repaired = Repaired(applied, losses, population, reasons, lendable)
    return losses, {"groups": names, "repair": repaired.record("auto")}


def _scored(
    problem: Problem, fitted: Positions, scored: Positions, adjustment: NDArray[np.float64] | None
) -> NDArray[np.float32]:
    base = problem.fit(fitted, scored, adjustment)
    columns = []
    for code in range(len(problem.groups.categories)):
        weights = np.where(problem.groups.codes[fitted] == code, _UPWEIGHT, 1.0)
        rows = problem[fitted[resampled(weights, 4 * len(fitted), problem.settings.seed)]]
        model = problem.learner.fit(rows, adjustment=adjustment, effort=_EFFORT, start=base)
        columns.append(model.losses(problem[scored]))
    return np.stack(columns, axis=1)
