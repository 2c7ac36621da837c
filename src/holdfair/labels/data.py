"""What is known about a table's labels: those that were given, and those that were checked."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from holdfair.core.attributes import groups_of
from holdfair.core.draws import Positions
from holdfair.core.objects import stacked
from holdfair.core.seeds import probe_rows
from holdfair.core.split import Split
from holdfair.io.checks import originals, unrecorded
from holdfair.labels.consensus import Consensus
from holdfair.metrics.counts import Mask
from holdfair.metrics.estimates import Floats, Floats32
from holdfair.model.folds import families
from holdfair.model.learner import Fitted, Learner


class TwoSets:
    """Rows are numbered across both sets, training rows first. `sets[rows]` is their split."""

    train: Split
    holdout: Split

    def __getitem__(self, rows: Positions) -> Split:
        return self.both.take(rows)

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

    @property
    def attributes_beside_classes(self) -> pd.DataFrame:
        """The attributes, less any copy of the label, which would share the label's errors."""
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
        found, twice = families(self.both), self.originals >= 0
        found[self.holdout_rows[twice]] = found[self.originals[twice]]
        return found

    @cached_property
    def originals(self) -> Positions:
        """For each holdout row, the training row of which it is a second check, or else -1."""
        return originals(self.train, self.holdout)


@dataclass(frozen=True)
class TrainingSet:
    """The training rows come first. `targets` are soft labels, by row and class."""

    rows: Split
    weights: Floats | None = None
    targets: Floats | None = None

    def fitted_by(
        self, learner: Learner, choices: dict[str, Any] | None = None, effort: float = 1.0
    ) -> Fitted:
        return learner.fit(
            self.rows, targets=self.targets, weights=self.weights, choices=choices, effort=effort
        )

    def take(self, positions: Positions) -> Self:
        parts = (None if each is None else each[positions] for each in (self.weights, self.targets))
        return type(self)(self.rows.take(positions), *parts)


@dataclass(frozen=True)
class LabelledData(TwoSets):
    """The doubtful labels of `train`, and the trusted ones of `holdout`."""

    train: Split
    holdout: Split
    flat_inputs: Any = None  # both sets' features, where a user's data sets are arrays
    consensus: Consensus | None = None  # None if one source labelled every row

    @cached_property
    def sampling(self) -> pd.DataFrame:
        """For each holdout row: its `probability`, its `round`, and how it was `drawn`."""
        recorded = self.holdout.sampling
        return unrecorded(len(self.holdout)) if recorded is None else recorded

    @cached_property
    def input_columns(self) -> dict[str, Any]:
        """Both sets' values by the user's names, where the inputs are a table. Text is left out."""
        sides = [_named_inputs(each) for each in (self.train, self.holdout)]
        return dict(stacked(*sides).items()) if len(sides[0].columns) else {}

    @cached_property
    def given_labels(self) -> Floats32:
        """The given labels, one-hot, by training row and class."""
        return np.eye(len(self.train.classes), dtype=np.float32)[self.labels[self.train_rows]]

    @classmethod
    def of(cls, train: Split, holdout: Split, flat_inputs: Any = None) -> Self:
        """With several sources, a row's given label is their consensus."""
        consensus = Consensus(train.votes) if train.votes else None
        if consensus and len(train.votes.names) > 1:
            labels = consensus.labels
            train = replace(train, labels=labels, groups=_relabelled(train, labels))
        return cls(train, holdout, flat_inputs, consensus)

    @cached_property
    def has_vote(self) -> Mask:
        """By training row, whether it has a label from a source that has a vote."""
        return self.consensus.has_vote if self.consensus else np.ones(len(self.train), bool)

    @cached_property
    def is_rechecked(self) -> Mask:
        """By training row, whether the holdout has a second label for it."""
        return np.isin(self.train_rows, self.originals)

    @property
    def second_checks(self) -> tuple[Positions, Mask]:
        """The training rows that were checked again, and whether each one's label was wrong."""
        first, again = self.originals[self.originals >= 0], self.holdout_rows[self.originals >= 0]
        return first, self.has_vote[first] & (self.labels[first] != self.labels[again])

    @property
    def is_labelled(self) -> Mask:
        """By training row, whether a source or a check gave it a label."""
        return self.has_vote | self.is_rechecked

    def with_holdout(self, rows: Positions) -> Self:
        """With only these of the holdout's rows."""
        kept = np.append(self.train_rows, rows + len(self.train))
        flat = None if self.flat_inputs is None else self.flat_inputs[kept]
        return replace(self, holdout=self.holdout.take(rows), flat_inputs=flat)

    def read_by(self, learner: Learner) -> Self:
        """With the inputs in the form that another learner reads."""
        train = learner.prepared(self.train)
        if not len(self.holdout):
            return replace(self, train=train, holdout=replace(self.holdout, source=train.source))
        return replace(self, train=train, holdout=learner.prepared(self.holdout))

    def with_second_labels(self, soft_labels: Floats32) -> Floats32:
        """Training rows that were checked again take the holdout's label. The array is changed."""
        twice, eye = self.originals >= 0, np.eye(soft_labels.shape[1])
        soft_labels[self.originals[twice]] = eye[self.labels[self.holdout_rows[twice]]]
        return soft_labels

    @property
    def read_inputs(self) -> Callable[[Positions], Any] | None:
        """A function from rows to inputs. None for pixels, or if only a network reads them."""
        if self.train.given_fingerprint:
            return None if self.flat_inputs is None else self.flat_inputs.__getitem__
        return None if self.train.holds_images else self.both.inputs

    def training_set(
        self, soft_labels: Floats32, details: dict[str, Any], among: Mask | None = None
    ) -> TrainingSet:
        """Build it from `LabelModel.stored`. If labels were corrected, add the new holdout rows."""
        record = details["relabelling"]
        is_kept = np.ones(len(self.train), bool) if among is None else among
        kept = np.flatnonzero(is_kept & (self.is_labelled | (record["applied"] != "plain")))
        train = self.train if len(kept) == len(is_kept) else self.train.take(kept)
        soft_labels = soft_labels[kept]
        if record["applied"] == "plain":
            return TrainingSet(replace(train, labels=soft_labels.argmax(axis=1)))
        if not len(fresh := self.holdout.take(np.flatnonzero(self.originals < 0))):
            return TrainingSet(train, None, soft_labels.astype(float))
        weights = np.append(np.ones(len(train)), np.array(record["holdout_weights"])[fresh.labels])
        targets = np.vstack([soft_labels, np.eye(len(train.classes))[fresh.labels]])
        return TrainingSet(train.joined(fresh), weights, targets)


def _named_inputs(rows: Split) -> pd.DataFrame:
    if rows.columns is None:
        if not isinstance(rows.source, pd.DataFrame):
            return pd.DataFrame()
        return rows.inputs().select_dtypes(exclude=object).reset_index(drop=True)
    found = {}
    for column, values in zip(rows.columns.columns, rows.columns.values, strict=True):
        if column.kind == "categories":  # rare values would make any two sets seem to differ
            values = values.set_categories(column.categories)
        if column.kind != "text":
            found[column.name] = values[rows.ids]
    return pd.DataFrame(found)


def _relabelled(train: Split, labels: Positions) -> pd.DataFrame:
    """The groups, with the new labels in any attribute that only repeats the label."""
    was, now = (pd.Categorical.from_codes(each, train.classes) for each in (train.labels, labels))
    repeats = [name for name in train.groups if np.array_equal(train.groups[name], was)]
    return train.groups.assign(**dict.fromkeys(repeats, now))
