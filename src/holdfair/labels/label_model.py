"""Relabelling: the holdout corrects the training labels, by class and by group.

1. `given_model` cross-fits a model of the labels as they were given.
2. `sample` works out how the holdout was drawn: at random, by class, or among doubtful rows.
3. `correction` fits on the holdout the small change, in `terms`, that turns that model's
   probabilities into the true classes'.
4. `mistakes` folds each row's given label back in. The result is its soft label.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from holdfair.core.errors import HoldfairError, counted, listing
from holdfair.core.progress import log
from holdfair.core.settings import Objective
from holdfair.io.targets import Target
from holdfair.labels.correction import Correction
from holdfair.labels.data import LabelledData
from holdfair.labels.design import Sample
from holdfair.labels.objections import FEWEST_HOLDOUT_ROWS, require_same_coding, too_few
from holdfair.labels.out_of_fold import OutOfFold
from holdfair.labels.trial import trial
from holdfair.model.learner import Learner

_MOST_CLASSES = 1000

Labels = tuple[NDArray[np.float32], dict[str, Any]]


@dataclass(frozen=True)
class LabelModel:
    """It has either a correction, or an objection that says why there is none."""

    data: LabelledData
    correction: Correction | None = None
    objection: str | None = None
    target: Target = "auto"

    def stored(self, corrected: bool | None = None) -> Labels:
        """By default, the corrected labels if they win their trial, and else the given ones."""
        from holdfair.labels.biases import recorded_biases

        has_won = bool(self.trial and self.trial["better"] == "relabel")
        values, details = self.labels(has_won if corrected is None else corrected)
        details["relabelling"]["biases"] = recorded_biases(self)
        return values, details

    def labels(self, corrected: bool = True) -> Labels:
        """Each training row's soft label, and the details that a reference keeps."""
        data, classes = self.data, self.data.train.classes
        given = data.labels[data.train_rows]
        if corrected and self.correction:
            values, weights = self.correction.soft_labels, self.correction.sample.class_weights
        else:
            values = data.with_second_labels(np.eye(len(classes), dtype=np.float32)[given])
            weights = np.zeros(len(classes))
        record = {
            "applied": "relabel" if corrected and self.correction else "plain",
            "notes": list(self.notes()),
            "trial": self.trial,
            "changed": float(np.mean(values.argmax(axis=1) != given)),
            "checked_again": self.checked_again,
            "unchecked": self.unchecked,
            # A class that the holdout favours must not tilt the model that its rows are added to.
            "holdout_weights": np.minimum(weights, 1).tolist(),
            "fresh_holdout_share": float(np.mean(data.originals < 0)),
        }
        return values, {"classes": list(classes), "relabelling": record}

    @cached_property
    def trial(self) -> dict[str, Any] | None:
        return trial(self.correction, self.target) if self.correction else None

    @property
    def checked_again(self) -> dict[str, int]:
        data, twice = self.data, self.data.originals >= 0
        differs = data.labels[data.originals] != data.labels[data.holdout_rows]
        return {"rows": int(twice.sum()), "disagreeing": int(np.sum(twice & differs))}

    @property
    def unchecked(self) -> list[str]:
        """The groups of the training rows that the correction had no holdout row of."""
        if not self.correction:
            return []
        groups, sample = self.data.groups_beside_classes, self.correction.sample
        trained, held = (
            groups[rows].value_counts() for rows in (self.data.train_rows, sample.held)
        )
        return trained.index[(trained >= FEWEST_HOLDOUT_ROWS) & (held == 0)].tolist()

    def notes(self) -> Iterator[str]:
        rows, disagreeing = self.checked_again.values()
        if rows:
            yield (
                f"The holdout has {counted(rows, 'training row')} that got a second label, which "
                f"differs from the first in {disagreeing:,}."
            )
        if not self.correction:
            yield str(self.objection)
            return
        sample, classes = self.correction.sample, np.array(self.data.train.classes)
        if sample.favours_doubtful:
            yield "Doubtful rows were checked more often than others, which is allowed for."
        if sample.is_by_class:
            yield "The holdout's mix of classes is not the training rows', which is allowed for."
        if sample.set_aside:
            is_aside = np.isin(self.correction.given.groups, sample.set_aside)
            names = listing(self.data.groups_beside_classes[is_aside].unique(), most=5)
            yield (
                f"The holdout's rows of {names} are unlike that group's training rows, as if some "
                "classes had been favoured. They were not used to judge labels."
            )
        if self.unchecked:
            yield (
                f"Nothing shows whether the labels of {listing(self.unchecked, most=5)} are right. "
                "Add a random sample of such rows to the holdout."
            )
        if len(lacked := np.delete(classes, self.data.labels[sample.held])):
            yield (
                f"The holdout has no row of {listing(lacked, most=5)}, so nothing was learned of "
                "how such rows are mislabelled. Add some."
            )


def fit_label_model(
    data: LabelledData, learner: Learner, seed: int = 0, target: Target = "auto"
) -> LabelModel:
    has_classes = learner.objective is Objective.CLASSES and data.both.labels is not None
    if not has_classes or len(data.train.classes) > _MOST_CLASSES:
        raise HoldfairError(
            f"Relabelling needs rows with a class id, of at most {_MOST_CLASSES:,} classes. "
            "Use RHO-Loss, which works with any loss."
        )
    if not (objection := too_few(data, data.holdout_rows)):
        given = OutOfFold.of(data, learner, seed)
        require_same_coding(data, given)
        sample = Sample.of(data, given)
        if not (objection := too_few(data, sample.held)):
            return LabelModel(data, Correction(data, given, sample), target=target)
    log.warning("%s The labels are left as they are.", objection)
    return LabelModel(data, objection=objection)
