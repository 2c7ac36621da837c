"""Each row's label and prediction, what they add up to, and whether that beats guessing."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd

from holdfair.core.attributes import intersect
from holdfair.metrics.counts import Counts, Grouping, Mask
from holdfair.metrics.estimates import Estimate, Floats, Integers
from holdfair.metrics.survey import Survey

_LEAST_LIFT = 0.05  # over a guess's mean recall; in a large sample, any lift is significant
FINDS_LITTLE = 0.2  # a recall, of the positive class or of the rest
USEFUL = 0.2  # skill is ruled out only if informedness is surely below this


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

    def accuracy(self, grouping: Grouping) -> Counts:
        return grouping.counts(self.right)

    def recalls(self, grouping: Grouping) -> tuple[Integers, Counts]:
        """The cells with rows, numbered `group * classes + class`, and each one's recall."""
        cells = grouping.codes * len(self.labels.categories) + self.labels.codes
        codes, present = pd.factorize(cells, sort=True)
        return present, Grouping(codes, len(present), self.entities).counts(self.right)

    def confusion(self, grouping: Grouping, positive: str | None) -> Confusion:
        """Each group's rates. Without a positive class, `tpr` is the share that is right."""
        if positive is None:
            nothing = Counts.independent(*np.zeros((2, grouping.size), int))
            return Confusion(self.accuracy(grouping), nothing, nothing, nothing)
        is_positive, flagged = self.labels == positive, self.predictions == positive
        return Confusion(
            grouping.counts(flagged, is_positive),
            grouping.counts(flagged, ~is_positive),
            grouping.counts(is_positive, flagged),
            grouping.counts(flagged),
        )

    def one_against_rest(self, grouping: Grouping, others: list[pd.Categorical]) -> Confusion:
        """Rates for groups of one class each. Negatives are other rows with the same `others`."""
        classes, (peers, cells) = len(self.labels.categories), self._cells(grouping, others)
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

    def _cells(self, grouping: Grouping, others: list[pd.Categorical]) -> tuple[Integers, Integers]:
        """Each row's group among the `others`, and each group's `peer * classes + class`."""
        peers = (intersect(others).codes if others else np.zeros(len(self.labels))).astype(np.int64)
        cells = np.empty(grouping.size, dtype=np.int64)
        cells[grouping.codes] = peers * len(self.labels.categories) + self.labels.codes
        return peers, cells


@dataclass(frozen=True, eq=False, kw_only=True)
class CheckedOutcomes(Outcomes):
    """Outcomes estimated from the `survey`'s checked rows. The given `labels` only name groups."""

    survey: Survey

    def accuracy(self, grouping: Grouping) -> Counts:
        return self.survey.counts(grouping, self.predictions.codes, (1, 0))

    def recalls(self, grouping: Grouping) -> tuple[Integers, Counts]:
        classes, guesses = range(len(self.labels.categories)), self.predictions.codes
        by_class = [self.survey.counts(grouping, c, (guesses == c, 0), (1, 0)) for c in classes]
        group_first = np.arange(len(classes) * grouping.size).reshape(-1, grouping.size).T.ravel()
        found = Counts.stacked(by_class)[group_first]
        return np.flatnonzero(found.rows > 0), found[found.rows > 0]

    def confusion(self, grouping: Grouping, positive: str | None) -> Confusion:
        if positive is None:
            return super().confusion(grouping, None)
        flagged, of = self.predictions == positive, self.labels.categories.get_loc(positive)
        counts = partial(self.survey.counts, grouping, of)
        is_whole = self.survey.probabilities is not None
        return Confusion(
            counts((flagged, 0), (1, 0)),
            counts((0, flagged), (0, 1)),
            counts((flagged, 0), (flagged, flagged)),
            grouping.counts(flagged) if is_whole else counts((flagged, flagged)),
        )

    def one_against_rest(self, grouping: Grouping, others: list[pd.Categorical]) -> Confusion:
        names, (peers, cells) = self.labels.categories, self._cells(grouping, others)
        among = Grouping(peers, peers.max() + 1, self.entities)
        rates = zip(*(vars(self.confusion(among, name)).values() for name in names), strict=True)
        places = cells % len(names) * among.size + cells // len(names)
        return Confusion(*(Counts.stacked(each)[places] for each in rates))


@dataclass(frozen=True)
class Skill:
    """The `recalls` of the classes that have rows, or of the positive class and then the rest."""

    names: list[str]
    recalls: Counts
    has_positive: bool

    @classmethod
    def of(cls, outcomes: Outcomes, positive: str | None) -> Self:
        if positive is None:
            classes, recalls = outcomes.recalls(outcomes.everyone)
            names = pd.Index(outcomes.labels.categories)[classes]
        else:
            names = pd.Index([positive, "other"])
            rates = outcomes.confusion(outcomes.everyone, positive)
            recalls = Counts.stacked([rates.tpr, rates.fpr.complement])
        present = recalls.rows > 0
        return cls(names[present].tolist(), recalls[present], positive is not None)

    @property
    def informedness(self) -> Estimate:
        """The classes' mean recall, scaled so that a guess gets 0 and a perfect model 1.

        With two classes, that is TPR minus FPR.
        """
        if len(rates := self.recalls.rates) < 2:
            return Estimate()
        below, above = (np.linalg.norm(end - rates) for end in self.recalls.interval())
        ends = (rates.sum() - 1 + np.array([0, -below, above])) / (len(rates) - 1)
        return Estimate(*ends.clip(-1, 1).tolist())

    @property
    def beats_guessing(self) -> bool:
        found = self.informedness
        return found.low > 0 and found.value * (len(self.names) - 1) >= _LEAST_LIFT

    @property
    def is_ruled_out(self) -> bool:
        """Whether it fails to beat guessing, on enough rows to rule out any useful skill."""
        return not self.beats_guessing and self.informedness.high < USEFUL
