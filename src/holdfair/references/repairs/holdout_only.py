"""References that learn from the holdout alone."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from holdfair.core.errors import HoldfairError, listing
from holdfair.data.draws import resampled
from holdfair.references.repairs.material import Material
from holdfair.references.repairs.outcome import Repaired
from holdfair.references.repairs.population import Population


def as_published(material: Material) -> tuple[NDArray[np.float32], dict[str, Any]]:
    """The checkpoint is chosen on training rows, which it has not seen. No test row is spent."""
    model, chosen = material.fit(material.holdout_rows, material.train_rows)
    return material.losses(model, material.train_rows), chosen


def resample(material: Material) -> Repaired:
    population, held = _grouped_population(material), material.holdout_rows
    weights = population.weights(held)
    if not weights.any():
        raise HoldfairError("The holdout has no row of any target group. Use --repair auto.")
    rows = held[resampled(weights, 4 * len(held), material.settings.seed)]
    model, _ = material.fit(rows, material.train_rows)
    reasons = [
        "The holdout's rows were repeated up to the target's shares.",
        *_unhelped(population),
    ]
    return Repaired("resample", material.losses(model, material.train_rows), population, reasons)


def quotas(material: Material) -> Repaired:
    population = _grouped_population(material)
    reasons = [
        "The reference is unchanged, and each group gets its target share of the selected rows.",
        *_unhelped(population),
    ]
    return Repaired("quotas", as_published(material)[0], population, reasons)


def prior(material: Material) -> Repaired:
    material.require_classes()
    population = Population.of(material)
    rows = population.balanced(material.holdout_rows)
    model, _ = material.fit(rows, material.train_rows, offsets=population.offsets(rows))
    reasons = [
        "The reference learned from the holdout alone, with the target's mix of classes in place "
        "of the holdout's.",
        *_unhelped(population),
    ]
    return Repaired("prior", material.losses(model, material.train_rows), population, reasons)


def _grouped_population(material: Material) -> Population:
    if material.train.attributes.empty:
        raise HoldfairError(
            f"The repair {material.settings.repair!r} needs each row's group. Give the groups, or "
            "use 'auto', which does without."
        )
    return Population.of(material)


def _unhelped(population: Population) -> list[str]:
    held = set(population.material.groups[population.material.holdout_rows])
    absent = [name for name, share in population.shares.items() if share and name not in held]
    warning = f"With no holdout rows, {listing(absent)} cannot be learned in this way. Label some."
    return [warning] if absent else []
