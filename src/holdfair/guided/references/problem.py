"""What a reference is fitted from: a learner, and both sets."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from holdfair.core.attributes import groups_of
from holdfair.core.draws import Positions
from holdfair.core.errors import HoldfairError
from holdfair.core.seeds import Stream, derive, probe_rows
from holdfair.core.settings import Objective, Settings
from holdfair.core.split import Split
from holdfair.io.matching import originals
from holdfair.io.targets import Target
from holdfair.metrics.estimates import Floats
from holdfair.model.folds import dealt, families
from holdfair.model.learner import Fitted, Learner


@dataclass(frozen=True)
class Problem:
    """Rows are numbered across both sets, training rows first. `problem[rows]` is their split."""

    given_learner: Learner | None  # weights and holdout batches need none
    train: Split
    holdout: Split
    settings: Settings
    target: Target = "auto"
    flat_inputs: Any = None  # of both sets, where a user's data sets are arrays of features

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

    @property
    def attributes_beside_classes(self) -> pd.DataFrame:
        """Without any attribute that only repeats the label, and so is as wrong as the label is."""
        kept = self.attributes.drop(columns=self._label_attributes)
        return kept if len(kept.columns) else kept.assign(group="all")

    @cached_property
    def groups_beside_classes(self) -> pd.Categorical:
        return groups_of(self.attributes_beside_classes)

    @property
    def groups_are_labels(self) -> bool:
        return len(self._label_attributes) == len(self.attributes.columns)

    @cached_property
    def _label_attributes(self) -> list[str]:
        rows = probe_rows(len(self.both), 0)
        names, sampled = np.array(self.train.classes)[self.labels[rows]], self.attributes.iloc[rows]
        return [name for name in sampled if (sampled[name].astype("str") == names).all()]

    @cached_property
    def families(self) -> Positions:
        """A number that a row shares with its copies and its entity's rows, in either set."""
        return families(self.both)

    @cached_property
    def originals(self) -> Positions:
        """For each holdout row, the training row of which it is a second check, or else -1."""
        return originals(self.train, self.holdout)

    def with_second_labels(self, soft_labels: NDArray[np.float32]) -> NDArray[np.float32]:
        """Training rows that were checked again take the holdout's label. The array is changed."""
        twice, eye = self.originals >= 0, np.eye(soft_labels.shape[1])
        soft_labels[self.originals[twice]] = eye[self.labels[self.holdout_rows[twice]]]
        return soft_labels

    @property
    def read_inputs(self) -> Callable[[Positions], Any] | None:
        """Some rows' inputs, unless they are pixels or only a network can read them."""
        if self.train.given_fingerprint:
            return None if self.flat_inputs is None else self.flat_inputs.__getitem__
        return None if self.train.holds_images else self.both.inputs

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
