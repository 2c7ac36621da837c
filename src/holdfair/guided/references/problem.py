"""What a reference is fitted from: a learner, and both sets."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from holdfair.core.draws import Positions
from holdfair.core.errors import HoldfairError
from holdfair.core.seeds import Stream, derive
from holdfair.core.settings import Objective, Settings
from holdfair.core.split import Split
from holdfair.io.targets import Target
from holdfair.labels.data import TwoSets
from holdfair.metrics.estimates import Floats
from holdfair.model.folds import dealt
from holdfair.model.learner import Fitted, Learner


@dataclass(frozen=True)
class Problem(TwoSets):
    given_learner: Learner | None  # weights and holdout batches need none
    train: Split
    holdout: Split
    settings: Settings
    target: Target = "auto"

    @property
    def learner(self) -> Learner:
        assert self.given_learner
        return self.given_learner

    @property
    def has_classes(self) -> bool:
        return self.learner.objective is Objective.CLASSES and self.both.labels is not None

    def require_classes(self) -> None:
        if not self.has_classes:
            raise HoldfairError(
                f"The repair {self.settings.repair!r} needs rows with a class id and the "
                "default loss. Use 'auto' or 'cross-fit', which work with any loss."
            )

    @cached_property
    def strata(self) -> NDArray[np.int64]:
        codes = self.groups.codes.astype(np.int64)
        return codes * (self.labels.max() + 1) + self.labels if self.has_classes else codes

    def folds(self, rows: Positions) -> tuple[Positions, Positions]:
        """Two halves with the same groups and classes. A family stays in one."""
        seed = derive(self.settings.seed, Stream.FOLDS)
        folds = dealt(self.families[rows], 2, seed, self.strata[rows])
        if not folds.any():  # one entity has every row
            folds = dealt(rows, 2, seed, self.strata[rows])
        return rows[folds == 0], rows[folds == 1]

    def holdout_folds(self) -> tuple[Positions, Positions]:
        """The holdout's halves. A row goes with the training half that has its family."""
        first, second = (self.families[half] for half in self.folds(self.train_rows))
        rows = self.holdout_rows
        is_second = np.isin(rows, self.folds(rows)[1]) & ~np.isin(self.families[rows], first)
        is_second |= np.isin(self.families[rows], second)
        return rows[~is_second], rows[is_second]

    def apart_from(self, scored: Positions, rows: Positions) -> Positions:
        """Those of `rows` that would give away the label of no `scored` row."""
        return rows[~np.isin(self.families[rows], self.families[scored])]

    def class_shares(self, rows: Positions) -> Floats:
        """With half a row added to each class, so that none is 0."""
        counts = np.bincount(self.labels[rows], minlength=self.labels.max() + 1) + 0.5
        return counts / counts.sum()

    def fit(
        self, rows: Positions, checked: Positions, adjustment: Any = None, effort: float = 1
    ) -> Fitted:
        fitted, check_on = self[rows], self[checked]
        return self.learner.fit(fitted, adjustment=adjustment, check_on=check_on, effort=effort)

    def scores(self, model: Fitted, rows: Positions) -> NDArray[np.float32]:
        """Log probabilities, up to the last class that has a row."""
        return model.log_probabilities(self[rows])[:, : self.labels.max() + 1]
