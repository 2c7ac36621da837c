"""How a run turns its probabilities into predictions."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from holdfair.core.attributes import groups_of
from holdfair.core.errors import listing
from holdfair.core.progress import log
from holdfair.metrics.estimates import Floats, Integers
from holdfair.metrics.skill import FINDS_LITTLE
from holdfair.metrics.thresholds import Rule, choose, expected_rates

_MOST_MISSED_BY = 0.2  # of the rate that was aimed at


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

        def under(rule: Rule) -> "Decision":
            threshold, by_group = choose(rows, rule)
            return cls(positive, rule, threshold, attributes if by_group else (), by_group)

        if rule.has_aim:
            _warn_if_missed(found := under(rule), rows)
            return found
        rates, usual = expected_rates(rows, rows["likeliest"]), None
        if rule.reads_group and _least_recall(rates) >= FINDS_LITTLE:
            usual = replace(under(replace(rule, threshold=_like_likeliest(rows))), rule=rule)
            rates = usual._expected(rows)
        if _least_recall(rates) >= FINDS_LITTLE:
            return usual
        share = np.average(rows["probability"], weights=rows["weight"])
        balanced = replace(rule, cost_ratio=float(f"{(1 - share) / share:.3g}"))
        return replace(under(balanced), recall_without_aim=_least_recall(rates))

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
        return np.array([self.by_group.get(n, self.threshold) for n in names.categories])[
            names.codes
        ]


def _least_recall(rates: dict[str, float]) -> float:
    return min(rates["recall"], 1 - rates["fpr"])


def _like_likeliest(rows: pd.DataFrame) -> float:
    """Among many classes, one is likeliest below 0.5 too. This threshold flags as many rows."""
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
