"""Choosing a threshold, or one for each group, and turning probabilities into predictions."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from holdfair.core.attributes import groups_of
from holdfair.core.errors import HoldfairError, listing
from holdfair.core.progress import log
from holdfair.core.structure import structure
from holdfair.core.values import name_of
from holdfair.metrics.estimates import Floats, Integers
from holdfair.metrics.outcomes import FINDS_LITTLE

_FEWEST_EXPECTED = 5
_LEVELS = 1000
_AIMS = "threshold", "flag_rate", "recall", "cost_ratio"
_PARITIES = "equalise", "min_recall"
_MOST_MISSED_BY = 0.2  # of the rate that was aimed at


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

    scores: Floats  # the distinct ones, falling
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
        return cls(-scores, thresholds, *(np.append(0, side) for side in sides))

    def flagged(self, thresholds: Floats) -> Floats:
        """The positives, and then the negatives, at any thresholds."""
        places = np.searchsorted(-self.scores, -thresholds, "right")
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
    tried = everyone.thresholds
    shared = rule.threshold or float(tried[_best(everyone.flagged(tried), totals, rule)])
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


@dataclass(frozen=True)
class Decision:
    """A row is `positive` if that class's probability reaches its group's threshold.

    A group is of the `attributes` together. One that is not `by_group` has the shared `threshold`.
    If the rule's aim was chosen for the user, `recall_without_aim` says why.
    """

    positive: str
    rule: Rule
    threshold: float
    attributes: tuple[str, ...] = ()
    by_group: dict[str, float] = field(default_factory=dict)
    recall_without_aim: float | None = None

    @classmethod
    def tuned(
        cls, positive: str, rule: Rule, rows: pd.DataFrame, attributes: tuple[str, ...]
    ) -> "Decision | None":
        """Without an aim, the likeliest class stands, unless that would find next to nothing."""

        def meeting(rule: Rule) -> Decision:
            return cls(positive, rule, 0.5, attributes).retuned(rows)

        if rule.has_aim:
            _warn_if_missed(found := meeting(rule), rows)
            return found
        rates, usual = expected_rates(rows, rows["likeliest"]), None
        if rule.reads_group and _least_recall(rates) >= FINDS_LITTLE:
            usual = meeting(rule)
            rates = usual._expected(rows)
        if _least_recall(rates) >= FINDS_LITTLE:
            return usual
        share = np.average(rows["probability"], weights=rows["weight"])
        balanced = replace(rule, cost_ratio=float(f"{(1 - share) / share:.3g}"))
        return replace(meeting(balanced), recall_without_aim=_least_recall(rates))

    def retuned(self, rows: pd.DataFrame) -> "Decision":
        """The same rule, with the thresholds that meet it on these rows."""
        rule = self.rule
        aimed = rule if rule.has_aim else replace(rule, threshold=_like_likeliest(rows))
        threshold, by_group = choose(rows, aimed)
        attributes = self.attributes if by_group else ()
        return replace(self, threshold=threshold, attributes=attributes, by_group=by_group)

    def _expected(self, rows: pd.DataFrame) -> dict[str, float]:
        thresholds = rows["group"].map(self.by_group).astype(float).fillna(self.threshold)
        return expected_rates(rows, rows["score"].astype(float) >= thresholds)

    def classes_of(
        self, probabilities: NDArray[np.float32], classes: tuple[str, ...], groups: pd.DataFrame
    ) -> Integers:
        """A row that is not flagged gets the likeliest of the other classes."""
        positive = classes.index(self.positive)
        flagged = probabilities[:, positive].astype(float) >= self._thresholds(groups)
        others = np.where(np.arange(len(classes)) == positive, np.float32(-1), probabilities)
        return np.where(flagged, positive, others.argmax(axis=1))

    def _thresholds(self, groups: pd.DataFrame) -> Floats | float:
        if not self.by_group:
            return self.threshold
        names = groups_of(groups[list(self.attributes)])
        if unknown := [name for name in names.categories if name not in self.by_group]:
            log.warning(
                f"No training row was of {listing(unknown, most=5)}, so those rows get the "
                "shared threshold. Check how the groups are spelt."
            )
        thresholds = [self.by_group.get(name, self.threshold) for name in names.categories]
        return np.array(thresholds)[names.codes]


def _least_recall(rates: dict[str, float]) -> float:
    return min(rates["recall"], 1 - rates["fpr"])


def _like_likeliest(rows: pd.DataFrame) -> float:
    """The threshold that flags as many rows as argmax does, which may be below 0.5."""
    if rows["likeliest"].equals(rows["score"] > 0.5):
        return 0.5
    return choose(rows, Rule(flag_rate=expected_rates(rows, rows["likeliest"])["flag_rate"]))[0]


def _warn_if_missed(decision: Decision, rows: pd.DataFrame) -> None:
    rule, rates = decision.rule, decision._expected(rows)
    cause = "--min-recall asks for more" if rule.min_recall else "many rows have one score"
    for name in "flag_rate", "recall":
        if (aim := getattr(rule, name)) and abs(rates[name] / aim - 1) > _MOST_MISSED_BY:
            what = name.replace("_", " ")
            log.warning(f"The {what} will be about {rates[name]:.1%}, not {aim:.1%}: {cause}.")


def prediction_columns(
    probabilities: NDArray[np.float32],
    classes: tuple[str, ...],
    chosen: Integers | None = None,
    *,
    every_class: bool = True,
) -> pd.DataFrame:
    """The predictions: argmax, unless `chosen`. Of two classes, the second's column is first."""
    if not np.isfinite(probabilities).all():
        raise HoldfairError("The model's outputs are NaN. Train it with a lower learning rate.")
    chosen = probabilities.argmax(axis=1) if chosen is None else chosen
    shown = [1, 0] if len(classes) == 2 else range(len(classes) * every_class)
    columns = {
        "prediction": pd.Categorical.from_codes(chosen, classes),
        "confidence": probabilities[np.arange(len(chosen)), chosen],
        **{f"probability_of_{classes[each]}": probabilities[:, each] for each in shown},
    }
    return pd.DataFrame(columns)


def probabilities_in(table: pd.DataFrame, classes: tuple[str, ...]) -> NDArray[np.float32] | None:
    """A table's class probabilities, or None. A binary table may store only the second class's."""
    names = [f"probability_of_{name}" for name in classes]
    if names[-1] not in table:
        return None
    if names[0] not in table:
        table = table.assign(**{names[0]: 1 - table[names[1]]})
    return table[names].to_numpy(np.float32)


def callers_classes(classes: tuple[str, ...], text_classes: tuple[str, ...] | None) -> pd.Index:
    """The classes, converted back to the type of the caller's labels."""
    if not text_classes:
        with suppress(ValueError):  # JSON reads 1, 2.5 and true, and neither 01 nor a word
            values = [json.loads(name_of(name)) for name in classes]
            are_numbers = all(isinstance(value, int | float) for value in values)
            if are_numbers and len(set(values)) == len(values):  # 1.1 and 1.10 may be two codes
                return pd.Index(values)
    return pd.Index(text_classes or classes)
