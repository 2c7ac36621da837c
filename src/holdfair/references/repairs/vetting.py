"""A first look at every label, by models fitted on the other half of both sets."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from holdfair.data.draws import Positions
from holdfair.references.repairs.calibration import chance_right
from holdfair.references.repairs.material import Material
from holdfair.training.randomness import Stream, derive

_LENGTH = 0.5  # of a reference's steps


@dataclass(frozen=True)
class Vetting:
    probabilities: NDArray[np.float64]  # that each training label is right
    trusted: Positions  # training rows drawn by that chance, which stand in for clean rows
    holdout_hits: NDArray[np.bool_]  # whether each holdout row was predicted right

    @classmethod
    def of(cls, material: Material) -> Self:
        trains, helds = material.folds(material.train_rows), material.folds(material.holdout_rows)
        usual = material.class_shares(material.train_rows)
        rows, logits = [], []
        for ours, theirs in (0, 1), (1, 0):
            fitted = np.concatenate([trains[ours], helds[ours]])
            offsets = np.log(material.class_shares(fitted) / usual)
            model, _ = material.fit(fitted, trains[theirs], offsets=offsets, length=_LENGTH)
            rows.append(np.concatenate([trains[theirs], helds[theirs]]))
            logits.append(material.logits(model, rows[-1]))
        in_order = np.concatenate(logits)[np.concatenate(rows).argsort()]
        probabilities, guesses = chance_right(in_order, material.labels, len(material.train_rows))
        # A threshold drops every hard row, which would bias whatever is measured on the rest.
        rng = np.random.default_rng(derive(material.settings.seed, Stream.VETTING))
        trusted = np.flatnonzero(rng.random(len(probabilities)) < probabilities)
        hits = guesses == material.labels[material.holdout_rows]
        return cls(probabilities, trusted, hits)
