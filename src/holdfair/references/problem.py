"""What a reference is fitted from: a learner, and both sets."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from holdfair.core.attributes import groups_of
from holdfair.core.errors import HoldfairError
from holdfair.core.models import Objective
from holdfair.core.seeds import Stream, derive
from holdfair.core.settings import Settings
from holdfair.core.split import Split
from holdfair.data.draws import Positions, shuffled
from holdfair.data.targets import Target
from holdfair.learners.base import Fitted, Learner
from holdfair.metrics.estimates import Floats


@dataclass(frozen=True)
class Problem:
    """Rows are numbered across both sets, training rows first. `problem[rows]` is their split."""

    given_learner: Learner | None  # weights and holdout batches need none
    train: Split
    holdout: Split
    settings: Settings
    target: Target = "auto"

    def __getitem__(self, rows: Positions) -> Split:
        return self.both.take(rows)

    @property
    def learner(self) -> Learner:
        assert self.given_learner
        return self.given_learner

    @cached_property
    def both(self) -> Split:
        return self.train.joined(self.holdout)

    @cached_property
    def train_rows(self) -> Positions:
        return np.arange(len(self.train))

    @cached_property
    def holdout_rows(self) -> Positions:
        return np.arange(len(self.holdout)) + len(self.train)

    @property
    def has_classes(self) -> bool:
        return self.learner.objective is Objective.CLASSES and self.both.labels is not None

    def require_classes(self) -> None:
        if not self.has_classes:
            raise HoldfairError(
                f"The repair {self.settings.repair!r} needs rows with a class id and the "
                "default loss. Use 'auto' or 'cross-fit', which work with any loss."
            )

    @property
    def labels(self) -> NDArray[np.int64]:
        return np.asarray(self.both.labels)

    @cached_property
    def attributes(self) -> pd.DataFrame:
        if self.train.groups.empty:
            return pd.DataFrame({"group": ["all"] * len(self.both)})
        return pd.concat([self.train.groups, self.holdout.groups], ignore_index=True)

    @cached_property
    def groups(self) -> pd.Categorical:
        return groups_of(self.attributes)

    @cached_property
    def strata(self) -> NDArray[np.int64]:
        codes = self.groups.codes.astype(np.int64)
        return codes * (self.labels.max() + 1) + self.labels if self.has_classes else codes

    def folds(self, rows: Positions) -> tuple[Positions, Positions]:
        """Two halves with the same groups and classes."""
        order = rows[shuffled(len(rows), derive(self.settings.seed, Stream.FOLDS))]
        dealt = order[np.argsort(self.strata[order], kind="stable")]
        return np.sort(dealt[0::2]), np.sort(dealt[1::2])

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
