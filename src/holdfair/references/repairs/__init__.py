"""RHO-Loss's reference, as published or repaired.

A skewed holdout does harm in two ways. A rare class gets a high loss and looks like noise, which
`resample`, `quotas` and `prior` each undo. A scarce group is also never learned, and only more rows
cure that: `cross-fit` and `vetted` borrow them from the training set.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from holdfair.references.problem import Problem
from holdfair.references.repairs import borrowing, holdout_only
from holdfair.references.repairs.auto import auto

_REPAIRS = {
    "auto": auto,
    "resample": holdout_only.resample,
    "quotas": holdout_only.quotas,
    "prior": holdout_only.prior,
    "cross-fit": borrowing.cross_fit,
    "vetted": borrowing.vetted,
}


def irreducible_losses(problem: Problem) -> tuple[NDArray[np.float32], dict[str, Any]]:
    """Each training row's loss under a model that never saw it, and what the fit did."""
    asked = problem.settings.repair
    if asked == "none":
        return holdout_only.as_published(problem)
    repaired = _REPAIRS[asked](problem)
    record = repaired.record(asked)
    if asked == "auto" and not (problem.has_classes and problem.groups_are_labels):
        record["floors"] = repaired.population.floors()
    return repaired.losses, {"repair": record}
