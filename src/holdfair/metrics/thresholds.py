"""Choosing a threshold, or one for each group, from rows whose true classes are estimated."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from holdfair.core.errors import HoldfairError, listing
from holdfair.core.progress import log
from holdfair.core.structure import structure
from holdfair.metrics.estimates import Floats

_FEWEST_EXPECTED = 5
_LEVELS = 1000
_AIMS = "threshold", "flag_rate", "recall", "cost_ratio"
_PARITIES = "equalise", "min_recall"


@dataclass(frozen=True)
class Rule:
    """At most one aim, which sets how much is flagged, and at most one way to close a gap."""

    threshold: float | None = None
    flag_rate: float | None = None
    recall: float | None = None
    cost_ratio: float | None = None  # of a miss to a false alarm
    equalise: Literal["tpr", "fpr"] | None = None
    min_recall: float | None = None

    def __post_init__(self) -> None:
        for names in _AIMS, _PARITIES:
            if len(given := [_flag(name) for name in names if vars(self)[name] is not None]) > 1:
                raise HoldfairError(f"{' and '.join(given)} cannot both hold. Give one")
        for name in *_AIMS, "min_recall":
            value, is_share = vars(self)[name], name != "cost_ratio"
            if value is not None and not 0 < value < (1 if is_share else np.inf):
                span = "between 0 and 1" if is_share else "finite, and above 0"
                raise HoldfairError(f"{_flag(name)} is {value:g}, and must be {span}")

    def updated(self, options: Mapping[str, Any]) -> Self:
        """An aim among the `options` starts afresh. A way to close a gap keeps the present aim."""
        given = {k: v for k, v in options.items() if k in vars(self) and v is not None}
        given = {k: v.item() if isinstance(v, np.generic) else v for k, v in given.items()}
        if not given:
            return self
        kept = {} if given.keys() & {*_AIMS} else vars(self.for_everyone)
        return structure(kept | given, type(self), "the threshold")

    @property
    def has_aim(self) -> bool:
        return self.for_everyone != Rule()

    @property
    def reads_group(self) -> bool:
        return self != self.for_everyone

    @property
    def for_everyone(self) -> Self:
        return replace(self, equalise=None, min_recall=None)


@dataclass(frozen=True)
class Ranking:
    """The weight of positives and of negatives that each of the falling `thresholds` flags."""

    thresholds: Floats
    positives: Floats
    negatives: Floats

    @classmethod
    def of(cls, rows: pd.DataFrame) -> Self:
        scores, places = np.unique(-rows["score"].to_numpy(float), return_inverse=True)
        truth = rows["probability"].to_numpy(float)
        sides = (np.bincount(places, rows["weight"] * side).cumsum() for side in (truth, 1 - truth))
        edges = np.concatenate([[np.nextafter(1, 2)], -scores, [0]])
        # Halfway between two scores, where rounding cannot move a row across.
        thresholds = np.maximum((edges[:-1] + edges[1:]) / 2, np.nextafter(edges[1:], 2))
        thresholds[-1] = edges[-2] / 2
        return cls(thresholds, *(np.append(0, side) for side in sides))

    def flagged(self, thresholds: Floats) -> Floats:
        """The positives, and then the negatives, at any thresholds."""
        places = np.searchsorted(-self.thresholds, -thresholds).clip(max=len(self.thresholds) - 1)
        return np.array([self.positives[places], self.negatives[places]])

    def reaching(self, rate: str, levels: Any) -> Floats:
        """The highest thresholds at which `tpr` or `fpr` has each of these levels."""
        flagged = self.positives if rate == "tpr" else self.negatives
        return self.thresholds[np.searchsorted(flagged, levels * flagged[-1])]


def choose(rows: pd.DataFrame, rule: Rule) -> tuple[float, dict[str, float]]:
    """The one threshold that meets the rule's aim, and if it closes a gap, each group's own.

    `rows` has each row's `score`, `probability` of being positive, `weight` and `group`.
    """
    everyone = Ranking.of(rows)
    totals = np.array([everyone.positives[-1], everyone.negatives[-1]])
    shared = rule.threshold or float(
        everyone.thresholds[_best(everyone.flagged(everyone.thresholds), totals, rule)]
    )
    if not rule.reads_group:
        return shared, {}
    own = {str(name): group for name, group in rows.groupby("group", observed=True)}
    rankings = {name: Ranking.of(group) for name, group in own.items()}
    side = "negatives" if rule.equalise == "fpr" else "positives"
    expected = rows["probability"] if side == "positives" else 1 - rows["probability"]
    enough = expected.groupby(rows["group"], observed=True).sum() >= _FEWEST_EXPECTED
    if len(thin := enough.index[~enough]):
        log.warning(
            f"Training has too few {side} of {listing(thin, most=5)} to fit a threshold to, so "
            "their rate is not controlled. They get the one that suits all the rows together."
        )
    guides = {name: rankings[name] if enough[name] else everyone for name in own}
    candidates = _candidates(rule, everyone)
    flagged = np.sum([rankings[name].flagged(candidates(guides[name])) for name in own], axis=0)
    best = _best(flagged, totals, rule)
    return shared, {name: float(candidates(guides[name])[best]) for name in own}


def expected_rates(rows: pd.DataFrame, flagged: Any) -> dict[str, float]:
    weights = rows["weight"]
    positives = weights * rows["probability"]
    sides = {"recall": positives, "fpr": weights - positives, "flag_rate": weights}
    return {name: float(np.average(flagged, weights=side)) for name, side in sides.items()}


def _candidates(rule: Rule, everyone: Ranking) -> Callable[[Ranking], Floats]:
    """A group's threshold under each of some policies that close the gap, strictest first."""
    levels = (np.arange(1, _LEVELS) / _LEVELS) ** (2 if rule.equalise == "fpr" else 1)
    if rate := rule.equalise:
        return lambda ranking: ranking.reaching(rate, levels)
    common = np.array([rule.threshold]) if rule.threshold else everyone.reaching("tpr", levels)
    return lambda ranking: np.minimum(common, ranking.reaching("tpr", rule.min_recall))


def _best(flagged: Floats, totals: Floats, rule: Rule) -> int:
    positives, negatives = flagged
    if rule.flag_rate:
        return int(np.abs((positives + negatives) / totals.sum() - rule.flag_rate).argmin())
    if rule.recall:
        return min(int(np.searchsorted(positives, rule.recall * totals[0])), len(positives) - 1)
    # A threshold of t is right when a miss costs (1 - t) / t false alarms.
    ratio = rule.cost_ratio or 1 / (rule.threshold or 0.5) - 1
    return int((negatives - ratio * positives).argmin())


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"
