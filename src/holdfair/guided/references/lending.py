"""Training rows lent to a holdout's short groups: for its batches, and for REDUCR's references."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from holdfair.core.draws import SHORT_BELOW, Composition, Positions, resampled
from holdfair.core.errors import HoldfairError, listing
from holdfair.guided.references.population import Population
from holdfair.guided.references.problem import Problem
from holdfair.guided.references.repairs import FEWEST_ROWS, LabelNoise, contradiction

MAX_GROUPS = 200
_UPWEIGHT = 10.0  # the paper's 1 + gamma
_EFFORT = 0.05  # of a fine-tuning, against the reference that it starts from


def lent_rows(problem: Problem) -> tuple[NDArray[np.float32], dict[str, Any]]:
    """1 for each training row that joins the holdout, and 0 for the rest."""
    asked, is_lent = problem.settings.repair, np.zeros(len(problem.train_rows), np.float32)
    _require_auto_or_none(problem, "resample")
    if asked == "none":
        return is_lent, {}
    population, groups = Population.of(problem), problem.groups
    held = groups[problem.holdout_rows].value_counts()
    trained = groups[problem.train_rows].value_counts()
    wanted = Composition(population.shares).counts(len(problem.holdout_rows))
    short = [name for name in wanted if held[name] < SHORT_BELOW * wanted[name] and trained[name]]
    reasons = ["Holdout rows are drawn in the target's shares."]
    if asked == "auto" and short:
        lendable, reason = vetted_rows(problem)
        lendable = np.random.default_rng(problem.settings.seed).permutation(lendable)
        for name in short:
            is_lent[lendable[groups[lendable] == name][: wanted[name] - held[name]]] = 1
        reasons.append(reason)
        if is_lent.any():
            reasons.append(f"{is_lent.sum():,.0f} of them join the holdout, for {listing(short)}.")
    applied = "vetted" if is_lent.any() else "resample"
    return is_lent, {"repair": population.record(applied, reasons, np.flatnonzero(is_lent))}


def vetted_rows(problem: Problem) -> tuple[Positions, str]:
    """The training rows that can stand in for clean ones, and a sentence on why."""
    if not problem.has_classes or len(problem.train_rows) < FEWEST_ROWS:
        needs = f"the default loss and {FEWEST_ROWS} training rows"
        return np.zeros(0, np.int64), f"No rows were borrowed, because vetting needs {needs}."
    noise = LabelNoise.of(problem)
    if objection := contradiction(problem, noise):
        return np.zeros(0, np.int64), objection
    rows = np.intersect1d(noise.trusted, np.flatnonzero(noise.probabilities > 0.5))
    return rows, f"Judged against the holdout, {len(rows):,} training rows have trustworthy labels."


def _require_auto_or_none(problem: Problem, *others: str) -> None:
    if problem.settings.repair not in (allowed := ("auto", "none", *others)):
        raise HoldfairError(
            f"The repair {problem.settings.repair!r} is for rho-loss. "
            f"This guide takes {listing(allowed)}."
        )


def group_losses(problem: Problem) -> tuple[NDArray[np.float32], dict[str, Any]]:
    """Each training row's loss under each group's model. With `auto`, they borrow vetted rows."""
    _require_auto_or_none(problem)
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
    return losses, {"groups": names, "repair": population.record(applied, reasons, lendable)}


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
