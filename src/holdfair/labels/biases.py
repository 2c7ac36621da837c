"""Groups whose labels are wrong more often than another group's, beyond chance."""

from collections.abc import Iterator, Mapping
from typing import Any

from holdfair.labels.label_model import LabelModel
from holdfair.labels.rates import GroupRates, Interval, group_rates
from holdfair.metrics.estimates import ALPHA

# Groups with like mistakes have like bounds, whatever those mistakes follow, so a comparison
# needs less allowance for that than an interval does.
_BELIEVED = 0.5
_MOST_GROUPS = 200  # beyond this, no one group has the holdout rows to stand out


def biased(intervals: Mapping[str, Interval]) -> Iterator[tuple[str, str]]:
    """Each group, and the best one, if their intervals lie apart when widened for the groups."""
    found = {name: each(2 * ALPHA / len(intervals), _BELIEVED) for name, each in intervals.items()}
    best = min(found, key=lambda name: found[name].high)
    return ((name, best) for name in found if found[name].low > found[best].high)


def recorded_biases(found: LabelModel) -> list[dict[str, Any]]:
    """For a reference's details: of single attributes, or failing that, of their intersections."""
    data, attributes = found.data, found.data.attributes_beside_classes
    if not (found.correction and 1 < len(data.groups_beside_classes.categories) <= _MOST_GROUPS):
        return []
    soft, classes = found.correction.soft_labels, data.train.classes
    alone = list(attributes) if len(attributes.columns) > 1 else []
    biases = [each for name in alone for each in _among(group_rates(found, soft, name), classes)]
    return biases or list(_among(group_rates(found, soft), classes))


def _among(rates: list[GroupRates], classes: tuple[str, ...]) -> Iterator[dict[str, Any]]:
    """With two classes, a share is `of` one true class."""
    for side, name in enumerate(classes if rates[0].of_class else [None]):
        intervals = {g.group: g.of_class[side] if g.of_class else g.wrong for g in rates}
        for group, best in biased(intervals):
            figures = {
                "wrong": intervals[group](ALPHA).to_dict(),
                "other": intervals[best](ALPHA).value,
            }
            yield {"group": group, "against": best, "of": name, **figures}
