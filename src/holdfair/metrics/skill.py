"""Whether a classifier beats guessing. Accuracy cannot say: with 11% positives, "no" scores 89%."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from holdfair.metrics.counts import Counts, Grouping
from holdfair.metrics.estimates import Estimate
from holdfair.metrics.outcomes import Outcomes

_LEAST_LIFT = 0.05  # over a guess's mean recall; in a large sample, any lift is significant
FINDS_LITTLE = 0.2  # a recall, of the positive class or of the rest
USEFUL = 0.2  # while the interval reaches this informedness, more rows could still show skill


@dataclass(frozen=True)
class Skill:
    """The `recalls` of the classes that have rows, or of the positive class and then the rest."""

    names: list[str]
    recalls: Counts
    has_positive: bool

    @classmethod
    def of(cls, outcomes: Outcomes, positive: str | None) -> Self:
        if positive is None:
            names = pd.Index(outcomes.labels.categories)
            recalls = outcomes.by(outcomes.labels).counts(outcomes.right)
        else:
            names, is_other = pd.Index([positive, "other"]), outcomes.labels != positive
            sides = Grouping(is_other.astype(np.int64), 2, outcomes.entities)
            recalls = sides.counts(is_other == (outcomes.predictions != positive))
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
        """It does not beat guessing, and that is not for want of rows."""
        return not self.beats_guessing and self.informedness.high < USEFUL
