"""Rates of a whole table, from a model of its true classes and a sample of checked rows.

This is the difference estimator of survey sampling, also known as prediction-powered inference
(Angelopoulos et al., 2023). The model's expectation is summed over all rows, and its errors on the
checked rows are added back, weighted by the design. A poor model widens the result, and cannot
bias it.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from holdfair.metrics.counts import Counts, Grouping
from holdfair.metrics.estimates import Floats, Integers

# A sample may lack a rare kind of error, so the variance allows for this many that went unseen.
_UNSEEN_ERRORS = 1.0
_TRUST = 10  # the prior, in checks, that keeps the model's weight near 1
USUAL_WIDTH = 0.2  # of an interval, where the user asks for none
_RARE = 0.05  # below this share of the model's total, a denominator falls back on the model
_MOST_ROWS = 1e9  # the effective size of a census, in place of infinity

Values = tuple[Any, ...]  # what a row adds to a total if it is of the class, and if it is not


@dataclass(frozen=True)
class Ratio:
    """By group: a ratio, the total that it is `of`, and the checks among that total."""

    value: Floats
    of: Floats
    variance: Floats
    checks: Floats

    def size(self, spread: Floats) -> Floats:
        """How many independent rows would be as precise, if one row's variance is `spread`."""
        unseen = _UNSEEN_ERRORS / self.checks
        size = (spread + unseen) / (self.variance + unseen / self.checks)
        return np.nan_to_num(size).clip(1, _MOST_ROWS)

    def counts(self) -> Counts:
        """As a rate with an effective size, whose interval is Korn and Graubard's (1998)."""
        rate = np.nan_to_num(self.value).clip(0, 1)
        effect = np.where(self.of > 0, self.of / self.size(rate * (1 - rate)), 1)
        return Counts(rate * self.of, self.of, effect)


@dataclass(frozen=True, eq=False)
class Survey:
    """The checked `rows`, with their true `classes`, and how many rows each stands for.

    `probabilities` are by row and class, and a checked row's owe nothing to its own check. They
    are summed over the first `population` rows; any others were checked outside the table. With
    none, the checked rows are all that is known.
    """

    rows: Integers
    classes: Integers
    weights: Floats
    probabilities: NDArray[np.floating] | None = None
    population: int | None = None
    of_new_rows: bool = True  # if False, intervals are for this table, and a census is exact

    def counts(self, grouping: Grouping, of: Any, hit: Values, among: Values = (1, 1)) -> Counts:
        return self.ratio(grouping, of, hit, among).counts()

    def parts(self, of: int, count: int) -> Floats:
        """What each row adds to the estimated rows of a class, and to those of the others."""
        expected = np.zeros((2, count))
        if self.probabilities is not None:
            expected += [self.probabilities[:, of], 1 - self.probabilities[:, of]]
        found = expected * (np.arange(count) < (self.population or count))
        seen = np.array([self.classes == of, self.classes != of])
        found[:, self.rows] += self.weights * (seen - expected[:, self.rows])
        return found

    def ratio(self, grouping: Grouping, of: Any, top: Values, bottom: Values = (1, 1)) -> Ratio:
        """Estimate `top / bottom` by group. `of` is one class id, or a class id for each row."""
        count, rows, weights = len(grouping.codes), self.rows, self.weights
        of, codes = np.broadcast_to(of, count), grouping.codes[self.rows]
        sides = [[np.broadcast_to(each, count) for each in side] for side in (top, bottom)]
        values = np.array(sides, float)
        is_seen = self.classes == of[rows]
        seen = np.where(is_seen, values[:, 0, rows], values[:, 1, rows])
        chance, is_modelled = np.zeros(count), self.probabilities is not None
        if self.probabilities is not None:
            chance = self.probabilities[np.arange(count), of]
        expected = (chance * values[:, 0] + (1 - chance) * values[:, 1]) * is_modelled
        inside = np.arange(count) < (self.population or count) * is_modelled
        # What a checked row adds to the variance, for each unit of its squared residual.
        factors = weights * np.maximum(weights - inside[rows], 0)

        def sampled(each: NDArray[Any]) -> Floats:
            return np.bincount(codes, each, grouping.size).astype(float)

        counted = np.array([sampled(weights * each) for each in seen])
        modelled_totals = np.array([grouping.total(inside * each) for each in expected])
        missed = modelled_totals - [sampled(weights * each[rows]) for each in expected]

        def solved(trust: Any) -> tuple[Floats, Floats, Floats, Floats]:
            """The ratio, its denominator, and the residuals that were seen and are expected."""
            totals = counted + trust * missed
            # Where the checks happen to hold none of a rare kind of row, the model stands in.
            is_lacking = totals[1] < _RARE * modelled_totals[1]
            totals = np.where(is_lacking, _RARE * modelled_totals + counted, totals)
            size = np.maximum(totals[1], sampled(seen[1]))
            value = np.where(size > 1e-9, totals[0] / size.clip(1e-9), np.nan)
            at = np.nan_to_num(value).clip(values[0].min(), values[0].max())[grouping.codes]
            return value, size, seen[0] - at[rows] * seen[1], expected[0] - at * expected[1]

        # Weight the model by the slope of the observed values on its predictions, as in PPI++.
        *_, own, modelled = solved(1)
        squares = sampled(factors * modelled[rows] ** 2)
        prior = _TRUST * squares / sampled(factors > 0).clip(1) + 1e-12
        trust = ((sampled(factors * own * modelled[rows]) + prior) / (squares + prior)).clip(0, 1)
        value, size, own, modelled = solved(trust)
        residuals = own - trust[codes] * modelled[rows]
        at = np.nan_to_num(value).clip(-1, 1)[grouping.codes]
        swing = np.subtract(*(values[0] - at * values[1]))
        doubt = chance * (1 - chance) * swing**2

        ours = grouping.take(rows)
        observed = ours.sum_of_squares(np.sqrt(factors) * residuals)
        # A group that drew fewer checks than its share is less certain than its weights suggest.
        thinness = (grouping.total(inside) / sampled(weights).clip(1)).clip(1)
        # A few checks may show no disagreement, so what the model expects is a floor.
        halfway = (observed + sampled(factors * doubt[rows])) / 2
        floor = np.minimum(halfway, sampled(factors * own**2))
        variance = np.maximum(observed, floor) * thinness**2
        relevance = (seen[1] + expected[1][rows]) / (1 + is_modelled) + 1e-6
        typical = sampled(factors * relevance) / sampled(weights * relevance).clip(1e-12)
        typical *= thinness * ours.sum_of_squares(np.sqrt(factors)) / sampled(factors).clip(1e-12)
        is_unsampled = (sampled(factors) == 0) & (thinness > 1)
        typical = np.where(is_unsampled, grouping.total(inside), typical)
        if self.of_new_rows and is_modelled:
            variance += grouping.sum_of_squares(inside * modelled) + grouping.total(inside * doubt)
            typical += 1
        size = np.where(np.isnan(value), 0, size)
        checks = (size / typical.clip(1e-12)).clip(1e-3, _MOST_ROWS)
        variance = np.where(is_unsampled, np.inf, variance / size.clip(1e-9) ** 2)
        return Ratio(value, size, variance, checks)


def weights_by_round(
    probabilities: Floats, rounds: Integers, strata: Integers, sizes: NDArray[Any] | None = None
) -> Floats:
    """How many rows each checked row stands for, where each round drew from the rows left.

    Each round gives an unbiased total, with the earlier rounds' rows counted as they are, and the
    totals are averaged by the rounds' sizes (Des Raj, 1956). Given the strata's `sizes`, each
    round's weights are scaled to the rows that it drew from, so that it may have been cut short.
    """
    weights = np.zeros(len(rounds))
    for stratum, rows in pd.Series(strata).groupby(strata).indices.items():
        for number in np.unique(rounds[rows]):
            earlier, own = rows[rounds[rows] < number], rows[rounds[rows] == number]
            share, drawn = len(own) / len(rows), 1 / probabilities[own]
            if sizes is not None:  # each stands for itself, and for its part of the rows not drawn
                others = drawn - 1 + 1e-9
                drawn = 1 + others * max(sizes[stratum] - len(earlier) - len(own), 0) / others.sum()
            weights[own] += share * drawn
            weights[earlier] += share
    return weights


def checks_to_narrow(widths: Floats, wanted: float, checked: Integers, rows: Any) -> Integers:
    """More checks for each group, in tens, and never more than it has rows left."""
    enough = np.maximum(checked, 4) * (np.nan_to_num(widths) / wanted) ** 2  # count at least 4
    more = np.where(enough > np.maximum(checked, 4), 10 * np.ceil((enough - checked) / 10), 0)
    return np.minimum(more, np.maximum(rows - checked, 0)).astype(np.int64)
