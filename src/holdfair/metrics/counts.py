"""Counting rows by group, with the design effect where one entity has several rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import gammaincc, ndtri, stdtrit

from holdfair.core.values import as_text
from holdfair.metrics.estimates import ALPHA, Estimate, Floats, Integers, estimates, exact_interval

Mask = NDArray[np.bool_]

_PRIOR_EVENTS = 2.0  # the prior's weight when estimating the correlation within entities


@dataclass(frozen=True)
class Counts:
    """Each group's `hits` among `rows`, which are worth `rows / design_effect` independent ones."""

    hits: NDArray[Any]  # whole numbers, unless they are estimates
    rows: NDArray[Any]
    design_effect: Floats

    @classmethod
    def independent(cls, hits: Any, rows: Any) -> Self:
        return cls(np.asarray(hits), np.asarray(rows), np.ones(len(rows)))

    @classmethod
    def stacked(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(each).values() for each in parts), strict=True)))

    def __getitem__(self, groups: Any) -> Self:
        return type(self)(self.hits[groups], self.rows[groups], self.design_effect[groups])

    @property
    def rates(self) -> Floats:
        return self.hits / np.where(self.rows > 0, self.rows, np.nan)

    @property
    def complement(self) -> Self:
        return type(self)(self.rows - self.hits, self.rows, self.design_effect)

    @property
    def rest(self) -> Self:
        """For each group, all the others together."""
        variance, rows = self.rows * self.design_effect, self.rows.sum() - self.rows
        design_effect = np.maximum((variance.sum() - variance) / np.maximum(rows, 1), 1)
        return type(self)((self.hits.sum() - self.hits).clip(0, rows), rows, design_effect)

    def interval(self, alpha: float = ALPHA) -> tuple[Floats, Floats]:
        """Less than one row's worth of hits, or of misses, cannot rule out that there are none."""
        hits, rows = self.hits / self.design_effect, self.rows / self.design_effect
        low, high = exact_interval(hits, rows, alpha)
        return low * (hits >= 1), np.maximum(high, rows - hits < 1)

    def estimates(self) -> list[Estimate]:
        return estimates(self.rates, *self.interval())

    def minus(self, other: Self, alpha: float = ALPHA) -> tuple[Floats, Floats, Floats]:
        """The differences in rate, and their bounds from margins added in quadrature."""
        (low, high), (other_low, other_high) = self.interval(alpha), other.interval(alpha)
        value = self.rates - other.rates
        below = np.hypot(self.rates - low, other_high - other.rates)
        return value, value - below, value + np.hypot(high - self.rates, other.rates - other_low)


@dataclass(frozen=True, eq=False)
class Grouping:
    """Each row's group, as one of `size` codes. Without `entities`, rows are independent."""

    codes: Integers
    size: int
    entities: Integers | None = None

    @classmethod
    def of(cls, groups: pd.Categorical, entities: Integers | None) -> Self:
        return cls(groups.codes.astype(np.int64), len(groups.categories), entities)

    @cached_property
    def rows(self) -> Integers:
        return np.bincount(self.codes, minlength=self.size)

    def total(self, values: NDArray[Any]) -> Floats:
        return np.bincount(self.codes, values, self.size).astype(float)

    def take(self, rows: Integers) -> Self:
        entities = None if self.entities is None else self.entities[rows]
        return type(self)(self.codes[rows], self.size, entities)

    def sum_of_squares(self, values: Floats) -> Floats:
        """By group, the summed squares of the entities' totals, or of the rows if that is more."""
        if self.entities is None or not len(values):
            return self.total(values**2)
        clusters, owners = self._clusters
        clustered = np.bincount(owners, np.bincount(clusters, values) ** 2, self.size)
        return np.maximum(clustered, self.total(values**2))

    def counts(self, hit: Mask, among: Mask | None = None) -> Counts:
        among = np.ones(len(hit), bool) if among is None else among
        kinds = among.view(np.int8) + (hit & among)  # 0 is not counted, and 2 is a hit
        table = np.bincount(3 * self.codes + kinds, minlength=3 * self.size).reshape(-1, 3)
        hits, rows = table[:, 2], table[:, 1] + table[:, 2]
        if self.entities is None:
            return Counts.independent(hits, rows)
        residuals = among * (hit - (hits / np.maximum(rows, 1))[self.codes])
        return Counts(hits, rows, self.design_effect(residuals, among))

    def design_effect(self, residuals: Floats, among: Mask | None = None) -> Floats:
        """How much entities raise the variance of each group's sum of `residuals`, each within ±1.

        It is the jackknife over entities, widened as Student's interval is, and lies between 1 and
        the value for entities whose rows are all equal.
        """
        if self.entities is None:
            return np.ones(self.size)
        clusters, owners = self._clusters
        sizes, sums = np.bincount(clusters, among).astype(float), np.bincount(clusters, residuals)
        rows, squares, fourths = (
            np.bincount(owners, sizes**power, self.size).clip(1) for power in (1, 2, 4)
        )
        left_out = sums / (1 - sizes / rows[owners]).clip(1e-9)
        freedom = (squares**2 / fourths - 1).clip(1)
        widening = (stdtrit(freedom, 1 - ALPHA / 2) / ndtri(1 - ALPHA / 2)) ** 2
        clustered, most = widening * np.bincount(owners, left_out**2, self.size), squares / rows
        independent = self.total(residuals**2)
        # Shrink a group with few events toward the pooled correlation, and that in turn toward 1.
        prior = _PRIOR_EVENTS * (most.max() - 1) + 1e-9
        correlation = (np.sum(clustered - independent) + prior) / (independent @ (most - 1) + prior)
        usual = 1 + (most - 1) * np.clip(correlation, 0, 1)
        ratio = (clustered + _PRIOR_EVENTS * usual) / (independent + _PRIOR_EVENTS)
        return np.where(most == rows, most, ratio.clip(1, most))  # one entity gives no variance

    @cached_property
    def _clusters(self) -> tuple[Integers, Integers]:
        """Each row's entity within its group, and the group of each of those."""
        assert self.entities is not None
        clusters, pairs = pd.factorize(self.entities * self.size + self.codes)
        return clusters, pairs % self.size


def entity_codes(column: pd.Series) -> Integers:
    """A code for each entity. A row with a blank one gets a code of its own."""
    codes, known = pd.factorize(column if column.dtype.kind in "iuf" else as_text(column))
    return np.where(codes < 0, len(known) + np.arange(len(codes)), codes)


def chance_of_so_few(picks: ArrayLike, shares: ArrayLike, by_row: NDArray[np.floating]) -> Floats:
    """The Poisson probability that groups with these `shares` get at most `picks` by chance.

    A guide picks hard rows repeatedly, so counts are divided by the size-weighted picks per row.
    """
    lump = np.dot(by_row, by_row) / (by_row.sum() or 1) or 1
    return gammaincc(np.asarray(picks) / lump + 1, np.asarray(shares) * by_row.sum() / lump)
