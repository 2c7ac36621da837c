"""A figure's mean over seeds, and how far it can be trusted."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import nan
from typing import Self

import numpy as np
from scipy.special import stdtrit

from holdfair.metrics.estimates import ALPHA, Estimate


@dataclass(frozen=True)
class Mean(Estimate):
    """With Student's 95% interval. One seed gives a value and no interval."""

    error: float = nan
    seeds: int = 0

    @classmethod
    def of(cls, figures: Iterable[float | None]) -> Self:
        values = np.array(list(figures), dtype=float)
        values = values[~np.isnan(values)]
        if len(values) < 2:
            return cls(value=float(values[0]) if len(values) else nan, seeds=len(values))
        value, error = float(values.mean()), float(values.std(ddof=1) / np.sqrt(len(values)))
        margin = error * float(stdtrit(len(values) - 1, 1 - ALPHA / 2))
        return cls(value, value - margin, value + margin, error, len(values))

    @classmethod
    def of_change(cls, before: Mapping[int, float], after: Mapping[int, float]) -> Self:
        """Paired by seed, which takes out the noise that two arms share."""
        return cls.of(after[seed] - before[seed] for seed in before if seed in after)

    @property
    def is_resolved(self) -> bool:
        """Whether the interval leaves out zero."""
        return self.low > 0 or self.high < 0
