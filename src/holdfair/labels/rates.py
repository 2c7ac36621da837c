"""Each group's share of wrong labels, its true class shares, and which groups' labels are biased.

Rows with both labels give 95% intervals, through the one estimator of `metrics.survey`. Without
them, or where the design can be read in two ways, there is only a range under an assumption.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from holdfair.core.attributes import groups_of
from holdfair.core.draws import Positions
from holdfair.core.seeds import probe_rows
from holdfair.labels.bounds import Moments, Rows
from holdfair.labels.label_model import LabelModel
from holdfair.metrics.counts import Counts, Grouping, Mask
from holdfair.metrics.estimates import ALPHA, Estimate, Floats, Integers, estimates
from holdfair.metrics.survey import Survey
from holdfair.metrics.wording import likely, number, quoted

# A range's high end averages two bounds: one assumes random noise, the other that labels add
# nothing to the inputs. These are the first's weights. A higher one made ranges miss real error
# rates. Comparisons can use a higher one, as groups with similar mistakes have similar bounds.
_AT_RANDOM, _AT_RANDOM_IN_COMPARING = 0.15, 0.5
_DRAWS, _MOST_TRAINED, _MOST_GROUPS = 2000, 20_000, 200
SEPARATE = (
    "No checked row has a given label too, so these are ranges, and not 95% intervals. The low end "
    "assumes nothing. The high end assumes that a label says a little about the true class beyond "
    "what the inputs say."
)
AMBIGUOUS = (
    "How these rows were chosen is not known, so these are ranges, and not 95% intervals. They "
    "assume that the rows are a sample, to which some that were known to be wrong may have been "
    "added."
)
UNSAMPLED = "No sample was checked, so nothing bounds the share of wrong labels."


@dataclass(frozen=True, eq=False)
class LabelRates:
    """Label error rates by group. A `side` is one true class of two, or None for all rows."""

    found: LabelModel
    groups: pd.Categorical
    by_label: bool = False  # whether a group is the rows that were given one label

    @classmethod
    def of(cls, found: LabelModel, attribute: str | None = None) -> "LabelRates":
        data = found.data
        if attribute:
            return cls(found, groups_of(data.attributes[[attribute]]))
        by_label = data.groups_are_labels
        return cls(found, data.groups if by_label else data.groups_beside_classes, by_label)

    @cached_property
    def grouping(self) -> Grouping:
        return self._both.take(self.found.data.train_rows)

    @property
    def sides(self) -> list[int | None]:
        return [0, 1] if len(self.found.data.train.classes) == 2 and not self.by_label else [None]

    @property
    def assumption(self) -> str | None:
        """What the ends of `wrong` rest on, unless they are 95% intervals."""
        if self._surveys:
            return AMBIGUOUS if self.found.obstacle else None
        return SEPARATE if self.found.correction else UNSAMPLED

    def wrong(
        self, side: int | None, alpha: float = ALPHA, at_random: float = _AT_RANDOM
    ) -> list[Estimate]:
        if self._surveys:
            counts = [self._counted(each, side) for each in self._surveys]
            ends = np.array([each.interval(alpha) for each in counts])
            is_bare = self._is_bare | np.isnan(ends[0, 0])
            low = np.where(is_bare, 0, ends[:, 0].min(axis=0))
            high = np.where(is_bare, 1, ends[:, 1].max(axis=0))
            return estimates(counts[0].rates, low, high)
        values = enumerate(self._modelled(side))
        return [self._bounded(group, side, value, alpha, at_random) for group, value in values]

    def shares(self) -> list[dict[str, Estimate]]:
        """Each group's true class shares. Without a survey, they are modelled, with no interval."""
        survey, classes = self.found.survey(), self.found.data.train.classes
        grouping = self.grouping if not survey or survey.population is None else self._both
        if not survey or (self.by_label and survey.population):
            soft = self.found.soft_labels() * (1 if self.found.correction else np.nan)
            means = [self.grouping.total(each) / self.grouping.rows.clip(1) for each in soft.T]
            found = [[*map(Estimate, each.tolist())] for each in means]
        else:
            found = [survey.counts(grouping, c, (1, 0)).estimates() for c in range(len(classes))]
        by_group = map(_adding_up, zip(*found, strict=True))
        return [dict(zip(classes, each, strict=True)) for each in by_group]

    def biases(self) -> Iterator[tuple[int, int, int | None]]:
        """Each group that is worse than the best one beyond chance, that best one, and the side."""
        count = int(np.count_nonzero(self.grouping.rows))
        # Several attributes are each tested alone too, and all the tests share one chance of error.
        attributes = len(self.found.data.attributes_beside_classes.columns)
        alpha = ALPHA / (attributes + 1 if attributes > 1 else 1)
        for side in self.sides if not self.by_label and 1 < count <= _MOST_GROUPS else ():
            if self._surveys and not self.assumption:
                # Even with every row checked, two groups of one table differ by chance.
                counts = self._counted(replace(self._surveys[0], of_new_rows=True), side)
                highs = np.nan_to_num(counts.interval(2 * alpha / count)[1], nan=1)
                best = int(np.argmin(highs + self._is_bare))
                tests = len(self.sides) * count * (count - 1) / 2
                is_worse = (counts.minus(counts[[best]], alpha / tests)[1] > 0) & ~self._is_bare
            else:
                ends = self.wrong(side, 2 * alpha / count, _AT_RANDOM_IN_COMPARING)
                best = int(np.argmin([each.high for each in ends]))
                is_worse = np.array([each.low > ends[best].high for each in ends])
            yield from ((group, best, side) for group in np.flatnonzero(is_worse).tolist())

    def given_as(self, label: int, true: int, group: int, modelled: float) -> float:
        """The share of a group's rows of a `true` class that got a `label`, by the checks."""
        if not self._surveys or self.by_label:
            return float(modelled)
        data = self.found.data
        has_label = data.has_vote & (data.labels[data.train_rows] == label)
        counts = self._surveys[0].counts(self.grouping, true, (has_label, 0), (data.has_vote, 0))
        return float(np.nan_to_num(counts.rates[group], nan=modelled))

    def commonest_mistakes(self) -> dict[int, tuple[int, int]]:
        data = self.found.data
        soft = self.found.soft_labels() * data.has_vote[:, None]
        return commonest_mistakes(soft, data.labels[data.train_rows], self.grouping.codes)

    @cached_property
    def _both(self) -> Grouping:
        data = self.found.data
        return Grouping.of(self.groups, None if data.train.entities is None else data.families)

    @cached_property
    def _surveys(self) -> list[Survey]:
        """A survey of the rechecked rows for each reading of how they were sampled."""
        found, draw = self.found, self.found.design.rechecked
        survey = found.survey()
        if survey or not draw:
            return [survey] if survey and survey.population is None else []
        return [found.survey_under(draw, weights) for weights in draw.readings]

    @cached_property
    def _is_bare(self) -> NDArray[np.bool_]:
        """The groups that have many rows for which no check stands."""
        draw, is_left = self.found.design.rechecked, ~self.found.data.is_rechecked
        is_uncovered = is_left & ~draw.covered if draw else is_left
        return self.grouping.total(is_uncovered) > 0.1 * self.grouping.rows

    def _counted(self, survey: Survey, side: int | None) -> Counts:
        data = self.found.data
        labels, voted = data.labels[data.train_rows], data.has_vote
        if side is None:
            return survey.counts(self.grouping, labels, (0, voted), (voted, voted))
        return survey.counts(self.grouping, side, (voted & (labels != side), 0), (voted, 0))

    def _modelled(self, side: int | None) -> Floats:
        """Each group's share of wrong labels, as the correction has it."""
        if not self.found.correction:
            return np.full(self.grouping.size, np.nan)
        data, total = self.found.data, self.grouping.total
        classes = slice(None) if side is None else [side]
        soft = self.found.soft_labels()[:, classes] * data.has_vote[:, None]
        wrong = soft * (1 - data.given_labels[:, classes])
        return total(wrong.sum(axis=1)) / total(soft.sum(axis=1)).clip(1e-12)

    def _bounded(
        self, group: int, side: int | None, value: float, alpha: float, at_random: float
    ) -> Estimate:
        if not (moments := self._moments[group]):
            return Estimate(value, 0.0, 1.0)
        first = np.argmax(self.grouping.codes == group)
        label = int(self.found.data.labels[first]) if self.by_label else None
        bounds = moments.wrong(label) if side is None else moments.of_true_class(side)
        least, if_random, if_unrelated = bounds
        most = at_random * if_random + (1 - at_random) * if_unrelated
        # The low end is stricter, since the holdout helped to pick the rows that it counts.
        ends = np.clip([np.quantile(least, alpha / 10), np.quantile(most, 1 - alpha / 2)], 0, 1)
        low, high = sorted(ends.tolist())
        return Estimate(float(np.clip(value, low, high)), low, high)

    @cached_property
    def _moments(self) -> list[Moments | None]:
        correction, draw, data = self.found.correction, self.found.design.separate, self.found.data
        if not (correction and draw):
            return [None] * self.grouping.size
        seed, by_class = correction.given.seed, np.tile(correction.class_weights(draw), (_DRAWS, 1))
        if draw.by_class:  # the true shares are in doubt too
            by_class *= draw.by_class.tilts(_DRAWS, seed)

        def described(rows: Positions) -> Rows:
            expected = np.exp(correction.given.scores[rows])
            return expected, correction.from_inputs[rows], data.labels[rows]

        def of(is_ours: NDArray[np.bool_]) -> Moments | None:
            rows = np.flatnonzero(is_ours[: len(data.train)] & data.has_vote)
            held = is_ours[draw.rows]
            if not (len(rows) and held.any()) or draw.covered[rows].mean() < 0.9:
                return None
            trained = described(rows[probe_rows(len(rows), 0, _MOST_TRAINED)])
            checked, people = described(draw.rows[held]), data.families[draw.rows[held]]
            weights = correction.fitting_weights(draw)[held]
            return Moments.drawn(trained, checked, weights, by_class, seed, people)

        if self.by_label:
            return [of(np.ones(len(data.both), bool))] * self.grouping.size
        return [of(self._both.codes == group) for group in range(self.grouping.size)]


def _adding_up(shares: Sequence[Estimate]) -> Iterator[Estimate]:
    """Rescale the class shares to sum to 1, since each was estimated separately."""
    total = sum(each.value for each in shares)
    for each in shares:
        value = each.value / total if total else each.value
        yield replace(each, value=value, low=min(each.low, value), high=max(each.high, value))


def with_findings(
    found: LabelModel, corrected: bool | None = None
) -> tuple[NDArray[np.float32], dict[str, Any]]:
    """What `LabelModel.stored` gives, with whose labels were wrong and what was changed."""
    values, details = found.stored(corrected)
    rates = LabelRates.of(found)
    # An intersection is named only where no single attribute explains it.
    alone = list(_of_each_attribute(found))
    explained = {group for _, rows in alone for group in rates.groups[rows].unique()}
    biases = [bias for bias, _ in alone]
    biases += [bias for bias in _biases(rates) if bias["group"] not in explained]
    groups = list(_groups(rates, values)) if rates.grouping.size <= _MOST_GROUPS else []
    details["relabelling"] |= {"biases": biases, "groups": groups, "assumption": rates.assumption}
    return values, details


def attribute_biases(found: LabelModel) -> list[dict[str, Any]]:
    """Label biases by each attribute alone, since intersections may have too few checks."""
    return [bias for bias, _ in _of_each_attribute(found)]


def _of_each_attribute(found: LabelModel) -> Iterator[tuple[dict[str, Any], Mask]]:
    """Each bias and its group's rows. Ambiguous group names are prefixed with their attribute."""
    names = list(found.data.attributes_beside_classes)
    alone = {name: LabelRates.of(found, name) for name in names if len(names) > 1}
    counts = Counter(group for rates in alone.values() for group in rates.groups.categories)
    for name, rates in alone.items():
        for bias in _biases(rates):
            sides = {side: bias[side] for side in ("group", "against")}
            told = {side: f"{name}: {group}" for side, group in sides.items() if counts[group] > 1}
            yield bias | told, np.asarray(rates.groups == bias["group"])


def commonest_mistakes(
    soft_labels: NDArray[np.float32], given: Integers, parts: Integers
) -> dict[int, tuple[int, int]]:
    """For each of the `parts`, the label that was given and the class that it should have been."""
    wrong = soft_labels * (given[:, None] != range(soft_labels.shape[1]))
    sums = pd.DataFrame(wrong).groupby([parts, given]).sum().stack()
    return {part: (label, true) for part, label, true in sums.groupby(level=0).idxmax()}


def bias_told(bias: dict[str, Any]) -> str:
    rows = "the training rows" if bias["of"] is None else f"the true {quoted(bias['of'])} rows"
    return (
        f"In {quoted(bias['group'])}, {likely(bias['wrong'], rows)} were given a wrong label. "
        f"In {quoted(bias['against'])}, it is about {number(bias['other'], digits=0)}%."
    )


def _biases(rates: LabelRates) -> Iterator[dict[str, Any]]:
    """Each bias as a record. In a binary task, `of` names the true class that its rate is among."""
    names, classes = rates.groups.categories, rates.found.data.train.classes
    for group, best, side in rates.biases():
        wrong, of = rates.wrong(side), None if side is None else classes[side]
        figures = {"wrong": wrong[group].to_dict(), "other": wrong[best].to_dict()["value"]}
        yield {"group": names[group], "against": names[best], "of": of, **figures}


def _groups(rates: LabelRates, values: NDArray[np.float32]) -> Iterator[dict[str, Any]]:
    data, total = rates.found.data, rates.grouping.total
    given, classes, now = data.labels[data.train_rows], data.train.classes, values.argmax(axis=1)
    changed = total((now != given) & data.has_vote)
    wrong, mistakes = rates.wrong(None), rates.commonest_mistakes()
    for group in np.flatnonzero(rates.grouping.rows).tolist():
        (label, true), ours = mistakes[group], (rates.grouping.codes == group) | rates.by_label
        of_class = values[ours & data.has_vote, true]
        modelled = of_class @ (given[ours & data.has_vote] == label) / max(of_class.sum(), 1e-9)
        yield {
            "group": rates.groups.categories[group],
            "rows": int(rates.grouping.rows[group]),
            "wrong": wrong[group].to_dict(),
            "changed": int(changed[group]),
            "label": classes[label],
            "should_be": classes[true],
            "share_of_class": rates.given_as(label, true, group, modelled),
            "given_share": float(np.mean(given[ours] == true)),
            "trained_share": float(values[ours, true].mean()),
        }
