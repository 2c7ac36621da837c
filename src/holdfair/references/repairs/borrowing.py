"""References that borrow training rows. Each half is scored by a model fitted on the other."""

import numpy as np
from numpy.typing import NDArray

from holdfair.core.errors import HoldfairError
from holdfair.data.draws import Positions
from holdfair.metrics.estimates import Floats
from holdfair.references.repairs.calibration import calibrated
from holdfair.references.repairs.material import Material
from holdfair.references.repairs.outcome import Repaired
from holdfair.references.repairs.population import Population
from holdfair.references.repairs.vetting import Vetting

FEWEST_ROWS = 40
_FORGIVEN = 0.3  # of a group's excess loss; more than this starts to cost accuracy
_DOUBT = 20  # rows of no excess, which keep a small group's mean from swinging
_HOW = (
    "Each half of the training rows was scored by a model fitted on the holdout and on what was "
    "borrowed from the other half."
)


def cross_fit(material: Material) -> Repaired:
    _require_enough(material)
    population, every = Population.of(material), material.train_rows
    reasons = ["Every training row was borrowed, wrong labels included.", _HOW]
    return Repaired("cross-fit", _losses(population, every, every), population, reasons, every)


def vetted(material: Material, vetting: Vetting | None = None) -> Repaired:
    _require_enough(material)
    vetting = vetting or Vetting.of(material)
    population = Population.of(material, vetting.trusted)
    borrowed = np.flatnonzero(vetting.probabilities > 0.5)
    losses = _losses(population, borrowed, vetting.trusted)
    noise = 1 - vetting.probabilities.mean()
    wrong = f"about {noise:.0%}" if noise >= 0.01 else "under 1%"
    reasons = [
        f"Judged against the holdout, {wrong} of the training labels are wrong. "
        f"{len(borrowed):,} of {len(material.train_rows):,} rows were borrowed: "
        "those whose label is more likely right than wrong.",
        f"{_HOW} Both models keep the target's mix of classes.",
    ]
    losses += _handicap(material, losses, vetting.trusted)
    return Repaired("vetted", losses, population, reasons, borrowed)


def _losses(population: Population, borrowed: Positions, trusted: Positions) -> NDArray[np.float32]:
    material = population.material
    losses = np.empty(len(material.train_rows), np.float32)
    for rows, scored in population.cross_folds(borrowed):
        model, _ = material.fit(rows, scored, offsets=population.offsets(rows))
        if not material.has_classes:
            losses[scored] = material.losses(model, scored)
            continue
        # The learner takes on its reference's operating point, which a short fit leaves to chance.
        known, labels = np.flatnonzero(np.isin(scored, trusted)), material.labels[scored]
        weights = population.weights_with_classes(scored[known])
        probabilities = calibrated(material.logits(model, scored), known, labels[known], weights)
        losses[scored] = -probabilities[np.arange(len(scored)), labels]
    return losses


def _handicap(material: Material, losses: NDArray[np.float32], trusted: Positions) -> Floats:
    """Part of a hard group's loss is the reference's own weakness, and should not cost it picks."""
    codes, size = material.groups.codes[material.train_rows], len(material.groups.categories)
    total = np.bincount(codes[trusted], losses[trusted] - losses[trusted].mean(), size)
    excess: Floats = total / (np.bincount(codes[trusted], minlength=size) + _DOUBT)
    return _FORGIVEN * (excess.max() - excess)[codes]


def _require_enough(material: Material) -> None:
    if len(material.train_rows) < FEWEST_ROWS:
        raise HoldfairError(
            f"Borrowing needs {FEWEST_ROWS} training rows or more. Use another --repair."
        )
