"""Two sets of predictions for the same rows: what changed for each group."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from holdfair.core.attributes import as_groups, intersect, joined
from holdfair.core.shown import Shown
from holdfair.core.values import name_of
from holdfair.metrics.classes import gather, optional_column, read_classes, table_of
from holdfair.metrics.classification import GroupMetrics, group_metrics
from holdfair.metrics.counts import Grouping, Mask, entity_codes
from holdfair.metrics.estimates import ALPHA, Estimate, Floats, Integers, as_json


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
    """Each side's `GroupMetrics`, and the `changes` in accuracy and in each group's rates."""

    before: GroupMetrics
    after: GroupMetrics
    changes: list[Change]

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
        return {"rows": self.before.rows, "changes": as_json(self.changes), **sides}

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
    """Each group's change in TPR and FPR, with 95% intervals. Arguments are `group_metrics`'s.

    Only rows on which the two disagree bring uncertainty, so these intervals are far narrower than
    the two sides' own.
    """
    data = table_of(data, label, before, after)
    options: dict[str, Any] = {"data": data, "positive": positive, "threshold": threshold}
    was, now = (
        group_metrics(label, each, group, entity=entity, **options) for each in (before, after)
    )
    guesses, right = [], []
    for each in before, after:
        labels, predictions, columns = gather(label, each, group, data)
        named = None if positive is None else name_of(positive)
        truth, guess, _ = read_classes(labels, predictions, named, threshold)
        guesses.append(guess)
        right.append(truth.codes == guess.codes)
    everyone = np.ones(len(truth), bool)
    column = optional_column(entity, "entity", labels, data)
    entities = None if column is None else entity_codes(column)
    changes, changes_of = (
        [accuracy_change(right[0], right[1], entities)],
        partial(_changes, entities),
    )
    attributes = {name: as_groups(column) for name, column in columns.items()}
    if len(attributes) > 1:
        attributes[joined(attributes)] = intersect(list(attributes.values()))
    for part, groups in zip([*was.attributes, was], attributes.values(), strict=True):
        if part.positive is None:
            changes += changes_of("tpr", part.attribute, groups, everyone, *right)
        else:
            flagged = [guess == part.positive for guess in guesses]
            changes += changes_of("tpr", part.attribute, groups, truth == part.positive, *flagged)
            changes += changes_of("fpr", part.attribute, groups, truth != part.positive, *flagged)
    return Comparison(was, now, changes)


def accuracy_change(before: Mask, after: Mask, entities: Integers | None) -> Change:
    """From whether each row was right."""
    everyone = np.ones(len(before), bool)
    return _changes(entities, "accuracy", None, pd.Categorical(everyone), everyone, before, after)[
        0
    ]


def paired_interval(
    gained: Any, lost: Any, rows: Any, alpha: float = ALPHA
) -> tuple[Floats, Floats]:
    """Bonett and Price's (2012) interval for a difference of paired proportions."""
    up, down = (gained + 1) / (rows + 2), (lost + 1) / (rows + 2)
    margin = ndtri(1 - alpha / 2) * np.sqrt((up + down - (up - down) ** 2) / (rows + 2))
    return np.maximum(up - down - margin, -1), np.minimum(up - down + margin, 1)


def _changes(
    entities: Integers | None,
    rate: str,
    attribute: str | None,
    groups: pd.Categorical,
    counted: Mask,
    before: Mask,
    after: Mask,
) -> list[Change]:
    masks = counted, before, after, after & ~before, before & ~after
    grouping, changes = Grouping.of(groups, entities), []
    counts = [grouping.total(counted & mask).astype(int) for mask in masks]
    means = (counts[2] - counts[1]) / counts[0].clip(1)
    effects = grouping.design_effect(
        counted * (1 * after - before - means[grouping.codes]), counted
    )
    columns = (each.tolist() for each in (*counts, effects))
    for name, n, was, now, gained, lost, effect in zip(groups.categories, *columns, strict=True):
        if n:
            bounds = paired_interval(gained / effect, lost / effect, n / effect)
            whose = attribute, None if attribute is None else name
            change = Estimate((now - was) / n, *map(float, bounds))
            changes.append(Change(rate, *whose, n, was / n, now / n, gained, lost, change, effect))
    return changes
