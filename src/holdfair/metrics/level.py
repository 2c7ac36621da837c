"""The groups of one attribute, or of several together, with their counts."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from typing import Self

import pandas as pd

from holdfair.core.attributes import intersect, joined
from holdfair.metrics.counts import Grouping
from holdfair.metrics.gaps import Gap, rate_gap
from holdfair.metrics.outcomes import Confusion, Outcomes


@dataclass(frozen=True, eq=False)
class Level:
    """It is `by_class` if one of the attributes repeats the label."""

    attributes: Mapping[str, pd.Categorical]
    names: pd.Index
    grouping: Grouping
    confusion: Confusion
    positive: str | None
    by_class: bool
    compared_with: str | None = None
    _gaps: dict[tuple[str, int], Gap] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        outcomes: Outcomes,
        attributes: Mapping[str, pd.Categorical],
        positive: str | None,
        label_attributes: Set[str],
        compared_with: str | None,
    ) -> Self:
        groups = intersect(list(attributes.values()))
        others = [values for name, values in attributes.items() if name not in label_attributes]
        grouping, by_class = outcomes.by(groups), len(others) < len(attributes)
        if by_class:
            positive, confusion = None, outcomes.one_against_rest(grouping, others)
        else:
            confusion = outcomes.confusion(grouping, positive)
        names = pd.Index(groups.categories, dtype=object)
        return cls(attributes, names, grouping, confusion, positive, by_class, compared_with)

    @property
    def attribute(self) -> str:
        return joined(self.attributes) if len(self.attributes) > 1 else next(iter(self.attributes))

    @property
    def is_two_classes(self) -> bool:
        """Their recalls are the two sides of a threshold, and no gap between groups."""
        return self.by_class and len(self.attributes) == 1 and len(self.names) == 2

    def gap(self, rate: str, smallest: int) -> Gap:
        """In `tpr` or `fpr`, among the groups with at least `smallest` rows."""
        counted = self.grouping.rows >= smallest
        if (key := (rate, int(counted.sum()))) not in self._gaps:
            counts, names = getattr(self.confusion, rate)[counted], self.names[counted]
            self._gaps[key] = rate_gap(counts, names, lower_is_better=rate == "fpr")
        return self._gaps[key]
