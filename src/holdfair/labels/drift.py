"""How checked rows differ from their table, and weights that make up for it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtri

from holdfair.core.draws import Positions
from holdfair.core.seeds import probe_rows
from holdfair.labels.data import LabelledData
from holdfair.labels.out_of_fold import OutOfFold
from holdfair.metrics.counts import Mask
from holdfair.metrics.estimates import Floats, Floats32, Integers

SCORE, LABEL, DOUBT = "the class that the inputs suggest", "the given label", "doubt"
_INPUTS = "the inputs"
_ALPHA = 0.005  # significance level: shared by all input columns, and whole for each trait above
_MOST_COLUMNS, _MOST_LEVELS, _BINS, _COMPONENTS = 100, 50, 5, 8
_MOST_COMPARED, _FEWEST_OF_A_GROUP = 20_000, 1500
_NEIGHBOURS, _MOST_NEIGHBOURS, _OVERLAP_COMPONENTS, _NEAR = 5, 1000, 32, 0.95
_DOUBT_EDGES = 0.1, 0.5, 0.9
# A level is bare if it has at most `_BARE` of its expected checks, and fewer than `_ENOUGH`.
_BARE, _ENOUGH = 0.1, 10


def compared_rows(data: LabelledData, given: OutOfFold) -> Positions:
    """Training rows that stand for the table, with many of every group."""
    groups = given.groups[data.train_rows]
    sides = [np.flatnonzero(groups == each) for each in range(groups.max() + 1)]
    most = max(_FEWEST_OF_A_GROUP, _MOST_COMPARED // len(sides))
    samples = [rows[probe_rows(len(rows), given.seed, most)] for rows in sides]
    return np.sort(np.concatenate(samples))


@dataclass(frozen=True, eq=False)
class Trait:
    """A variable to test for drift, by the means of `numbers`, or else of its one-hot `levels`."""

    name: str
    levels: Integers
    numbers: NDArray[np.floating] | None = None


@dataclass(frozen=True, eq=False)
class Drift:
    """Compares holdout `rows` with the training rows, within groups. Traits cover both sets."""

    data: LabelledData
    groups: Integers
    trained: Positions
    rows: Positions
    traits: list[Trait]
    components: Callable[[Positions], Floats32]
    _centred: dict[Trait, tuple[Floats, Floats]] = field(default_factory=dict)

    @classmethod
    def of(cls, data: LabelledData, given: OutOfFold, rows: Positions) -> Self:
        """Rows that were checked again are compared as the table has them, with their labels."""
        trained, expected = compared_rows(data, given), np.exp(given.scores)
        is_binary = expected.shape[1] == 2
        likeliest = _binned(expected[:, 1], trained) if is_binary else expected.argmax(axis=1)
        traits = [Trait(SCORE, likeliest, expected[:, is_binary:])]
        traits += _of_inputs(data, given, trained)
        if (originals := data.originals[rows - len(data.train)]).min() >= 0:
            labels, rows = data.labels[data.train_rows], originals
            doubt = given.doubt(data.train_rows, labels) * data.has_vote
            labels = np.where(data.has_vote, labels, len(data.train.classes))
            traits.append(Trait(LABEL, labels))
            traits.append(Trait(DOUBT, np.digitize(doubt, _DOUBT_EDGES), doubt[:, None]))
        return cls(data, given.groups, trained, rows, traits, given.components)

    def among(self, ours: Mask) -> Self:
        return replace(self, rows=self.rows[ours], _centred={})

    def departures(self, trait: Trait, weights: Floats) -> Floats:
        """How far the weighted rows' means are from the table's, in standard errors."""
        if trait not in self._centred:
            self._centred[trait] = self._against_table(trait)
        (values, variances), groups = self._centred[trait], self.groups[self.rows]
        # Weight groups by their number of checks, so a barely sampled one cannot dominate.
        weights = within_groups(weights, groups) / len(weights)
        found, people = weights @ values, pd.factorize(self.data.families[self.rows])[0]
        usual = (weights**2 + weights / len(self.trained)) @ variances[groups]
        by_person = np.zeros((people.max() + 1, len(found)))
        np.add.at(by_person, people, weights[:, None] * (values - found))
        seen = np.square(by_person).sum(axis=0)
        return found / np.sqrt(np.maximum(usual, seen) + weights @ weights / len(weights))

    def _against_table(self, trait: Trait) -> tuple[Floats, Floats]:
        """The checked rows' numbers less their groups' means, and each group's variances."""
        ours, theirs = (self._numbers(trait, rows) for rows in (self.trained, self.rows))
        members = np.eye(self.groups.max() + 1)[self.groups[self.trained]]
        members /= members.sum(axis=0)
        means = members.T @ ours
        return theirs - means[self.groups[self.rows]], members.T @ ours**2 - means**2

    def differing(self, weights: Floats, traits: list[Trait]) -> Trait | None:
        """The trait that differs most significantly from the table, or None if none does."""
        columns, excess = sum(each.name not in (SCORE, LABEL, DOUBT) for each in self.traits), {}
        for trait in traits:
            found = np.abs(self.departures(trait, weights))
            tests = len(found) * (1 if trait.name in (SCORE, LABEL, DOUBT) else columns)
            excess[trait] = found.max() / -ndtri(_ALPHA / 2 / tests)
        beyond_chance = [each for each in traits if excess[each] > 1]
        return max(beyond_chance, key=excess.__getitem__, default=None)

    def bare(self, trait: Trait, enough: float = _ENOUGH) -> Mask:
        """By row, whether its level has too few checks for any to stand for it."""
        count, size = trait.levels.max() + 1, len(self.data.train)
        due = np.bincount(trait.levels[:size], minlength=count) / size
        drawn = np.bincount(trait.levels[self.rows], minlength=count)
        return ((drawn < enough) & (drawn <= _BARE * due * len(self.rows)))[trait.levels]

    def raked(self, weights: Floats) -> tuple[Floats, Mask, list[str]]:
        """Weights that match the table where it differs, the rows covered, and the traits."""
        size = len(self.data.train)
        covered, matched = np.ones(size, bool), list[Trait]()
        # Once many rows are uncovered, the checks can no longer be compared with the whole table.
        while len(matched) < 3 and covered.mean() > 1 - _BARE:
            if not (trait := self.differing(weights, [t for t in self.traits if t not in matched])):
                break
            matched.append(trait)
            is_bare = self.bare(trait)
            covered = covered & ~is_bare[:size]
            weights = weights * np.where(is_bare[self.rows], 1e-6, 1)
            for levels in [*(each.levels for each in matched), self.groups] * 5:
                wanted = np.bincount(levels[:size], covered + 1e-6, levels.max() + 1) + 1e-6
                ours = levels[self.rows]
                weights = weights * wanted[ours] / np.bincount(ours, weights)[ours]
        if any(each.name not in (LABEL, DOUBT) for each in matched):
            covered &= self._overlap
        return weights, covered, list(dict.fromkeys(each.name for each in matched))

    @cached_property
    def _overlap(self) -> Mask:
        """Common support: the training rows that lie as near to checks as the checks do.

        Tests of single columns can miss a gap, such as an unchecked topic. Distances to checks are
        divided by distances to as many random training rows, to allow for sparse regions.
        """
        some = probe_rows(len(self.rows), 0, _MOST_NEIGHBOURS)
        anchors = self.rows[some], self.trained[probe_rows(len(self.trained), 1, len(some))]
        points = [self.components(rows)[:, :_OVERLAP_COMPONENTS] for rows in anchors]
        if not points[0].size or len(some) <= _NEIGHBOURS:
            return np.ones(len(self.data.train), bool)

        def remoteness(rows: Positions) -> Floats:
            ours, found = self.components(rows)[:, :_OVERLAP_COMPONENTS], []
            for among, theirs in zip(anchors, points, strict=True):
                squares = np.square(theirs).sum(axis=1) - 2 * ours @ theirs.T
                squares[self.data.families[rows, None] == self.data.families[among]] = np.inf
                nearest = np.partition(squares, _NEIGHBOURS)[:, :_NEIGHBOURS].mean(axis=1)
                found.append(nearest + np.square(ours).sum(axis=1) + 1e-6)
            return found[0] / found[1]

        parts = np.array_split(self.data.train_rows, len(self.data.train) // 10_000 + 1)
        limit = np.quantile(remoteness(anchors[0]), _NEAR)
        return np.concatenate([remoteness(rows) <= limit for rows in parts])

    def trait(self, name: str) -> Trait:
        return next(each for each in self.traits if each.name == name)

    @staticmethod
    def _numbers(trait: Trait, rows: Positions) -> Floats:
        if trait.numbers is not None:
            return trait.numbers[rows].astype(float)
        return (trait.levels[rows, None] == np.arange(trait.levels.max() + 1)).astype(float)


def _of_inputs(data: LabelledData, given: OutOfFold, trained: Positions) -> Iterator[Trait]:
    if columns := data.input_columns:
        for name in list(columns)[:_MOST_COLUMNS]:
            yield Trait(f"the column {name!r}", _binned(columns[name], trained))
    if not columns and len(data.both) <= 10 * _MOST_COMPARED:
        leading = given.components(np.arange(len(data.both)))[:, :_COMPONENTS]
        yield from (Trait(_INPUTS, _binned(each, trained)) for each in leading.T)


def _binned(values: Any, trained: Positions) -> Integers:
    """Bin codes: quantiles for continuous values, and otherwise ranks by frequency."""
    values = pd.Series(values)
    if values.dtype.kind == "f" and values.iloc[trained].nunique() > _MOST_LEVELS:
        edges = values.iloc[trained].quantile(np.arange(1, _BINS) / _BINS).unique()
        return np.where(values.isna(), _BINS, np.searchsorted(edges, values))
    codes = pd.factorize(values, use_na_sentinel=False)[0]
    ranks = np.argsort(-np.bincount(codes[trained], minlength=codes.max() + 1), kind="stable")
    return ranks.argsort()[codes].clip(max=_MOST_LEVELS)


def within_groups(weights: Floats, groups: Positions) -> Floats:
    """Rescale the weights to a mean of 1 in each group."""
    return weights * np.bincount(groups)[groups] / np.bincount(groups, weights)[groups].clip(1e-12)
