"""The repair for guides that draw holdout batches: top short groups up, and draw to the target."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from holdfair.core.composition import SHORT_BELOW, Composition
from holdfair.core.errors import HoldfairError, listing
from holdfair.data.draws import Positions
from holdfair.references.problem import Problem
from holdfair.references.repairs import borrowing
from holdfair.references.repairs.auto import contradiction
from holdfair.references.repairs.label_noise import LabelNoise
from holdfair.references.repairs.population import Population, Repaired


def lent_rows(problem: Problem) -> tuple[NDArray[np.float32], dict[str, Any]]:
    """1 for each training row that joins the holdout, and 0 for the rest."""
    asked, is_lent = problem.settings.repair, np.zeros(len(problem.train_rows), np.float32)
    require_auto_or_none(problem, "resample")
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
    repaired = Repaired(applied, is_lent, population, reasons, np.flatnonzero(is_lent))
    return is_lent, {"repair": repaired.record(asked)}


def vetted_rows(problem: Problem) -> tuple[Positions, str]:
    """The training rows that can stand in for clean ones, and a sentence on why."""
    if not problem.has_classes or len(problem.train_rows) < borrowing.FEWEST_ROWS:
        needs = f"the default loss and {borrowing.FEWEST_ROWS} training rows"
        return np.zeros(0, np.int64), f"No rows were borrowed, because vetting needs {needs}."
    noise = LabelNoise.of(problem)
    if objection := contradiction(problem, noise):
        return np.zeros(0, np.int64), objection
    rows = np.intersect1d(noise.trusted, np.flatnonzero(noise.probabilities > 0.5))
    return rows, f"Judged against the holdout, {len(rows):,} training rows have trustworthy labels."


def require_auto_or_none(problem: Problem, *others: str) -> None:
    if problem.settings.repair not in (allowed := ("auto", "none", *others)):
        raise HoldfairError(
            f"The repair {problem.settings.repair!r} is for rho-loss. "
            f"This guide takes {listing(allowed)}."
        )
