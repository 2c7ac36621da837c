"""Two sets of predictions for the same rows: what changed for each group."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from holdfair.core.attributes import intersect, joined
from holdfair.metrics.classes import table_of
from holdfair.metrics.classification import (
    GroupMetrics,
    Predictions,
    is_label,
    measure,
    read_predictions,
)
from holdfair.metrics.estimates import ALPHA, Estimate, Floats, Shown, as_json
from holdfair.metrics.framing import Framing
from holdfair.metrics.outcomes import CheckedOutcomes, Outcomes


@dataclass(frozen=True)
class Change:
    """One rate of one group, on `rows` rows, of which `gained` became hits and `lost` stopped.

    `rate` is `accuracy`, `tpr` or `fpr`. Accuracy is over all rows, and has no group. Where
    entities have several rows, the rows are worth `rows / design_effect` independent ones.
    """

    rate: str
    attribute: str | None
    group: str | None
    rows: int
    before: float
    after: float
    gained: int
    lost: int
    change: Estimate
    design_effect: float = 1.0

    def harm(self, alpha: float) -> tuple[float, float]:
        """Bounds on how much worse it got: a fall in accuracy or TPR, or a rise in FPR."""
        worse, better = (self.gained, self.lost) if self.rate == "fpr" else (self.lost, self.gained)
        effect = self.design_effect
        low, high = paired_interval(worse / effect, better / effect, self.rows / effect, alpha)
        return float(low), float(high)

    @property
    def worsening(self) -> float:
        return self.change.value if self.rate == "fpr" else -self.change.value


@dataclass(frozen=True)
class Comparison(Shown):
    """Each side's `GroupMetrics`, and the `changes` in accuracy and in each group's rates.

    Where two runs' thresholds differ, `at_like_thresholds` has the same changes with the second
    model made to flag as many rows as the first.
    """

    before: GroupMetrics
    after: GroupMetrics
    changes: list[Change]
    at_like_thresholds: list[Change] | None = None

    def failures(
        self,
        *,
        max_tpr_drop: float = 0.02,
        max_fpr_rise: float = 0.02,
        max_accuracy_drop: float = 0.01,
        strict: bool = False,
    ) -> list[Change]:
        """The changes that exceed their limit, and that chance cannot explain.

        Chance is judged over all the changes together. With `strict`, a change fails unless its
        interval rules out exceeding the limit, so a group with too few rows fails too.
        """
        limits = {"tpr": max_tpr_drop, "fpr": max_fpr_rise, "accuracy": max_accuracy_drop}
        if strict:
            return [each for each in self.changes if each.harm(ALPHA)[1] > limits[each.rate]]
        beyond = (each for each in self.changes if each.worsening > limits[each.rate])
        return [each for each in beyond if each.harm(ALPHA / len(self.changes))[0] > 0]

    def to_frame(self) -> pd.DataFrame:
        """One row for each rate of each group, with `change`, `low` and `high`."""
        return pd.DataFrame(
            vars(each)
            | {"change": each.change.value, "low": each.change.low, "high": each.change.high}
            for each in self.changes
        )

    def to_dict(self) -> dict[str, Any]:
        """The changes, and each side's metrics, ready for JSON."""
        sides = {"before": self.before.to_dict(), "after": self.after.to_dict()}
        changes = {"changes": self.changes, "at_like_thresholds": self.at_like_thresholds}
        return {"rows": self.before.rows, **as_json(changes), **sides}

    def _headlines(self) -> list[str]:
        return [f"Accuracy changed by {self.changes[0].change:%}, on {self.before.rows:,} rows."]


def compare_predictions(
    label: Any,
    before: Any,
    after: Any,
    group: Any = None,
    *,
    data: Any = None,
    positive: str | int | None = None,
    threshold: float | None = None,
    entity: Any = None,
) -> Comparison:
    """Measure each group's change in TPR and FPR between two models, with 95% intervals.

    Only rows on which the two disagree bring uncertainty, so these intervals are far narrower than
    the two sides' own.

    Args:
        label: Each row's class.
        before: One model's predictions.
        after: The other's, for the same rows.
        group: Each row's group, or a frame or mapping of several. By default, it is the label.
        data: A table, whose columns the other arguments then name.
        positive: The positive class, unless it is 1 or true.
        threshold: Makes the predictions scores, which flag the positive class from this value up.
        entity: Ids of rows that belong together, such as one person's. Intervals allow for them.

    Returns:
        Both sides' metrics, and each group's `changes`.

    Examples:
        >>> hf.compare_predictions([1, 1, 0], [1, 0, 0], [1, 1, 0]).after.accuracy.value
        1.0
    """
    data = table_of(data, label, before, after)
    options = {"data": data, "positive": positive, "threshold": threshold, "entity": entity}
    return compared(*(read_predictions(label, each, group, **options) for each in (before, after)))


def compared(before: Predictions, after: Predictions) -> Comparison:
    """Compare two sets of predictions that have the same rows, labels and groups."""
    was, now = (measure(each, Framing()) for each in (before, after))
    sides, attributes = (before.outcomes, after.outcomes), dict(before.attributes)
    changes = [accuracy_change(*sides)]
    if len(attributes) > 1:
        attributes[joined(attributes)] = intersect(list(attributes.values()))
    for part, groups in zip([*was.attributes, was], attributes.values(), strict=True):
        rates = ["tpr"] if part.positive is None else ["tpr", "fpr"]
        by_class = part.positive is None and is_label(groups, before.outcomes.labels)
        for rate in rates:
            changes += _changes(*sides, rate, part.attribute, groups, part.positive, by_class)
    return Comparison(was, now, changes)


def accuracy_change(before: Outcomes, after: Outcomes) -> Change:
    everyone = pd.Categorical(np.ones(len(before.labels), bool))
    return _changes(before, after, "accuracy", None, everyone, None)[0]


def paired_interval(
    gained: Any, lost: Any, rows: Any, alpha: float = ALPHA
) -> tuple[Floats, Floats]:
    """Bonett and Price's (2012) interval for a difference of paired proportions."""
    up, down = (gained + 1) / (rows + 2), (lost + 1) / (rows + 2)
    margin = ndtri(1 - alpha / 2) * np.sqrt((up + down - (up - down) ** 2) / (rows + 2))
    return np.maximum(up - down - margin, -1), np.minimum(up - down + margin, 1)


def _changes(
    before: Outcomes,
    after: Outcomes,
    rate: str,
    attribute: str | None,
    groups: pd.Categorical,
    positive: str | None,
    by_class: bool = False,
) -> list[Change]:
    grouping, changes = before.by(groups), []
    if isinstance(before, CheckedOutcomes):
        columns = _estimated(before, after, rate, groups, positive, by_class)
    else:
        counted, hits = np.ones(len(groups), bool), [before.right, after.right]
        if positive is not None:
            counted = (before.labels == positive) == (rate == "tpr")
            hits = [each.predictions == positive for each in (before, after)]
        masks = counted, *hits, hits[1] & ~hits[0], hits[0] & ~hits[1]
        counts = [grouping.total(counted & mask) for mask in masks]
        means = (counts[2] - counts[1]) / counts[0].clip(1)
        residuals = counted * (1 * hits[1] - hits[0] - means[grouping.codes])
        columns = np.array([*counts, grouping.design_effect(residuals, counted)])
    for name, column in zip(groups.categories, columns.T.tolist(), strict=True):
        rows, was, now, gained, lost, effect = column
        if rows:
            bounds = paired_interval(gained / effect, lost / effect, rows / effect)
            change = Estimate((gained - lost) / rows, *map(float, bounds))
            group = None if attribute is None else name
            figures = max(round(rows), 1), was / rows, now / rows, round(gained), round(lost)
            changes.append(Change(rate, attribute, group, *figures, change, effect))
    return changes


def _estimated(
    before: CheckedOutcomes,
    after: Outcomes,
    rate: str,
    groups: pd.Categorical,
    positive: str | None,
    by_class: bool,
) -> Floats:
    """By group: the rows, each side's hits, those gained and lost, and the design effect."""
    classes, ratio = before.labels.categories, partial(before.survey.ratio, before.by(groups))
    if by_class:  # a class's recall is among its true rows, whatever label they were given
        everyone = pd.Categorical(np.ones(len(groups), bool))
        return np.hstack(
            [_estimated(before, after, "tpr", everyone, c, False) for c in groups.categories]
        )
    was, now = (each.predictions.set_categories(classes).codes for each in (before, after))
    if positive is None:
        found = [
            ratio(was, (1, 0)),
            ratio(now, (1, 0)),
            ratio(now, (was != now, 0)),
            ratio(was, (was != now, 0)),
        ]
        # Bound the variance by assuming that gains and losses have a correlation of -1.
        variance = (np.sqrt(found[2].variance) + np.sqrt(found[3].variance)) ** 2
    else:
        of, side = classes.get_loc(positive), 1 if rate == "tpr" else -1
        was, now = was == of, now == of
        tops = was, now, now & ~was, was & ~now, 1 * now - was
        *found, net = (ratio(of, (top, 0)[::side], (1, 0)[::side]) for top in tops)
        variance = net.variance
    shares, rows = np.nan_to_num([each.value for each in found]).clip(0, 1), found[0].of
    row_variance = shares[2] + shares[3] - (shares[2] - shares[3]) ** 2
    size = replace(found[0], variance=variance).size(row_variance)
    return np.array([rows, *(shares * rows), rows / size])
