"""Each row's label and prediction, and what they add up to in each group."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from holdfair.core.attributes import intersect
from holdfair.metrics.counts import Counts, Grouping, Mask
from holdfair.metrics.estimates import Floats, Integers


@dataclass(frozen=True)
class Confusion:
    """The rates that a confusion matrix gives, for each group."""

    tpr: Counts
    fpr: Counts
    precision: Counts
    flagged: Counts

    def errors(self, rate: str) -> Counts:
        """The misses behind `tpr`, or the false positives behind `fpr`."""
        return self.tpr.complement if rate == "tpr" else self.fpr


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Labels and predictions share their categories. `scores` are of the positive class."""

    labels: pd.Categorical
    predictions: pd.Categorical
    scores: Floats | None = None
    entities: Integers | None = None
    threshold: float | None = None  # if it is known to give the predictions from the scores
    label_name: str = "label"

    @cached_property
    def right(self) -> Mask:
        return self.labels.codes == self.predictions.codes

    @cached_property
    def everyone(self) -> Grouping:
        return Grouping(np.zeros(len(self.labels), np.int64), 1, self.entities)

    def by(self, groups: pd.Categorical) -> Grouping:
        return Grouping.of(groups, self.entities)

    def confusion(self, grouping: Grouping, positive: str | None) -> Confusion:
        """Without a positive class there is only the share that is right, which stands as `tpr`."""
        if positive is None:
            nothing = grouping.counts(self.right, np.zeros(len(self.right), bool))
            return Confusion(grouping.counts(self.right), nothing, nothing, nothing)
        is_positive, flagged = self.labels == positive, self.predictions == positive
        return Confusion(
            grouping.counts(flagged, is_positive),
            grouping.counts(flagged, ~is_positive),
            grouping.counts(is_positive, flagged),
            grouping.counts(flagged),
        )

    def one_against_rest(self, grouping: Grouping, others: list[pd.Categorical]) -> Confusion:
        """For groups of one class each. Their negatives are the rows that match on the `others`."""
        labels, classes = self.labels.codes, len(self.labels.categories)
        peers = (intersect(others).codes if others else np.zeros(len(labels))).astype(np.int64)
        cells = np.empty(grouping.size, dtype=np.int64)
        cells[grouping.codes] = peers * classes + labels
        mistaken_for = (peers * classes + self.predictions.codes)[~self.right]
        alarms = pd.Series(mistaken_for).value_counts().reindex(cells, fill_value=0).to_numpy()
        tpr, rows = grouping.counts(self.right), np.bincount(peers)[cells // classes]
        # These rates span groups, so they take the design effect of all the errors.
        effect = np.maximum(self.everyone.counts(self.right).design_effect, tpr.design_effect)
        pairs: list[tuple[Any, Any]] = [
            (alarms, rows - tpr.rows),
            (tpr.hits, tpr.hits + alarms),
            (tpr.hits + alarms, rows),
        ]
        return Confusion(
            tpr, *(Counts(*pair, np.minimum(effect, pair[1].clip(1))) for pair in pairs)
        )
