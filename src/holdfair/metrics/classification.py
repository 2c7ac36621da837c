"""A classifier's accuracy, and how its errors fall on each group."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from holdfair.core.attributes import as_groups
from holdfair.metrics.breakdown import Breakdown, break_down
from holdfair.metrics.classes import class_name, convention, positive_class, read_classes
from holdfair.metrics.columns import gather
from holdfair.metrics.estimates import Estimate, rates


@dataclass(frozen=True)
class GroupMetrics(Breakdown):
    """What `group_metrics` measured. The fields are the keys of `holdfair metrics --json`.

    `accuracy` and `max_fnr` are each an `Estimate`, and `tprd` and `fpr_gap` a `Gap`. `groups` are
    the attributes' intersections, and `attributes` has the same breakdown for each one alone.
    """

    rows: int
    accuracy: Estimate
    attributes: list[Breakdown]

    def to_dict(self) -> dict[str, Any]:
        """What `holdfair metrics --json` prints."""
        document = super().to_dict()
        return {key: document[key] for key in ("rows", "accuracy")} | document

    def scalars(self) -> dict[str, float]:
        """Flat numbers for a logger, such as `tpr/sex/f`. What is undefined is left out."""
        return scalars_of(self.to_dict())

    def _headlines(self) -> list[str]:
        return [f"Accuracy {self.accuracy:%} on {self.rows:,} rows.", *super()._headlines()]


def group_metrics(
    label: Any,
    prediction: Any,
    group: Any = None,
    *,
    data: pd.DataFrame | None = None,
    positive: str | int | None = None,
    threshold: float | None = None,
) -> GroupMetrics:
    """Measure each group's TPR, FNR and FPR, and the gaps between groups, with 95% intervals.

    With `data`, the first three arguments name its columns, and `group` may be a list. Without
    it they hold one value for each row, and `group` may be a data frame or a mapping from
    attribute name to values. With no `group`, the label is the group.

    `positive` names the positive class. With `threshold`, the predictions are scores, and a
    score at or above it predicts that class.
    """
    label, prediction, columns = gather(label, prediction, group, data)
    positive = None if positive is None else class_name(positive)
    labels, predictions, classes = read_classes(label, prediction, positive, threshold)
    attributes = {name: as_groups(column) for name, column in columns.items()}
    label_attributes = {name for name, groups in attributes.items() if _repeats(labels, groups)}
    # Beside the label, another attribute keeps the positive class if one is known.
    is_known = positive is not None or convention(classes) is not None
    chosen = positive_class(classes, positive, bool(label_attributes) and not is_known)

    def by(*names: str) -> Breakdown:
        these = {name: attributes[name] for name in names}
        return break_down(labels, predictions, these, chosen, label_attributes)

    return GroupMetrics(
        **vars(by(*attributes)),
        rows=len(labels),
        accuracy=rates((labels.codes == predictions.codes).sum(), len(labels))[0],
        attributes=[by(name) for name in attributes] if len(attributes) > 1 else [],
    )


def scalars_of(metrics: dict[str, Any]) -> dict[str, float]:
    keys: list[str] = ["accuracy", "tprd", "max_fnr"]
    figures = {key: metrics[key] for key in keys if key in metrics}
    for part in metrics["attributes"] or [metrics]:
        rated = (group for group in part.get("groups", ()) if "tpr" in group)
        figures |= {f"tpr/{part['attribute']}/{group['group']}": group["tpr"] for group in rated}
    return {name: each["value"] for name, each in figures.items() if each["value"] is not None}


def _repeats(labels: pd.Categorical, groups: pd.Categorical) -> bool:
    """Whether an attribute is the label, under whichever column name."""
    as_label = labels.categories.get_indexer([class_name(name) for name in groups.categories])
    is_one_to_one = len(set(as_label)) == len(as_label)
    return is_one_to_one and np.array_equal(as_label[groups.codes], labels.codes)
