"""What `holdfair labels` finds."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from holdfair.core.errors import counted
from holdfair.core.objects import TEXT, named_rows
from holdfair.labels.design import FEWEST_CHECKS
from holdfair.labels.label_model import LabelModel
from holdfair.labels.rates import LabelRates, attribute_biases
from holdfair.labels.sources import Source, accepted, sources_of
from holdfair.metrics.estimates import Estimate, Floats, Shown, as_json
from holdfair.metrics.survey import USUAL_WIDTH, checks_to_narrow

SIDES = "missed_positives", "false_positives"


@dataclass(frozen=True)
class GroupLabels:
    """One group's training labels. Without a positive class, two of the rates are None.

    `missed_positives` is the share of its true positives that are labelled negative, and
    `false_positives` the share of its true negatives that are labelled positive.
    `commonest_mistake` names the `label` that was given and the class that is `suggested`.
    `shares` are those of the true classes. Where the holdout is too thin to tell, checking
    `rows_needed` more of its rows would do.
    """

    group: str
    rows: int
    holdout_rows: int
    checked_again: int
    disagreeing: int
    wrong: Estimate
    missed_positives: Estimate | None
    false_positives: Estimate | None
    commonest_mistake: dict[str, str] | None
    rows_needed: int
    shares: dict[str, Estimate]


@dataclass(frozen=True)
class Bias:
    """A `rate` that is higher in one `group` than in the group `against`, beyond chance."""

    group: str
    against: str
    rate: str


@dataclass(frozen=True, eq=False)
class LabelCheck(Shown):
    """Each of the `groups`' wrong labels, any `biases` among them, and a verdict on all `rows`.

    `rows` has each training row in order, with its `label`, the `suggested` one, the
    `probability_wrong`, its `rank` in the order to check them, and each class's probability.
    Rows that were checked already are ranked last.

    `shares` are the true classes', and `sources` tells of each label source. If the ends of the
    rates are only a range, and no 95% interval, `assumption` says what it rests on. With
    `max_error`, `rows` says which need no check, and `accepted` counts them in each group. With
    several attributes, the groups are their intersections, and `attribute_biases` are by each one
    alone.
    """

    groups: tuple[GroupLabels, ...]
    biases: tuple[Bias, ...]
    positive: str | None
    notes: tuple[str, ...]
    rows: pd.DataFrame = field(repr=False)
    shares: dict[str, Estimate] = field(default_factory=dict)
    assumption: str | None = None
    sources: tuple[Source, ...] = ()
    accepted: dict[str, Any] | None = None
    attribute_biases: tuple[dict[str, Any], ...] = ()

    def suspects(self, count: int = 20) -> pd.DataFrame:
        """The rows whose labels are likeliest to be wrong, without the classes' probabilities."""
        return self.rows.nsmallest(count, "rank").loc[:, :"probability_wrong"]

    def to_frame(self) -> pd.DataFrame:
        """One row for each group."""
        return pd.json_normalize(self.to_dict()["groups"], sep="_")

    def to_dict(self) -> dict[str, Any]:
        """What `holdfair labels --json` prints."""
        unused = () if self.positive else SIDES
        groups = [{k: v for k, v in as_json(g).items() if k not in unused} for g in self.groups]
        suspects = self.suspects()
        ids = dict.fromkeys(suspects.columns[1:-1], TEXT)
        return {
            "groups": groups,
            "biases": as_json(self.biases),
            "attribute_biases": list(self.attribute_biases),
            "positive": self.positive,
            "shares": as_json(self.shares),
            "assumption": self.assumption,
            "sources": as_json(self.sources),
            "accepted": self.accepted,
            "notes": list(self.notes),
            "suspects": as_json(suspects.astype(ids).to_dict("records")),
        }

    def _headlines(self) -> list[str]:
        changed = int((self.rows["label"] != self.rows["suggested"]).sum())
        return [f"Another label is suggested for {counted(changed, 'row')}.", *self.notes]


def label_check(
    found: LabelModel,
    label: str,
    positive: int | None,
    width: float | None = None,
    max_error: float | None = None,
) -> LabelCheck:
    data, soft, rates = found.data, found.soft_labels(), LabelRates.of(found)
    labels, classes = data.labels[data.train_rows], data.train.classes
    positive = positive if rates.sides != [None] else None
    sides = {} if positive is None else dict(zip(SIDES, (positive, 1 - positive), strict=True))
    kinds: dict[int | None, str] = {side: name for name, side in sides.items()}
    names = rates.groups.categories
    biases = dict.fromkeys(
        Bias(names[g], names[best], kinds.get(side, "wrong")) for g, best, side in rates.biases()
    )
    wrong = np.where(data.has_vote, 1 - soft[data.train_rows, labels], np.nan)
    urgency = np.where(data.has_vote, wrong, 1 - soft.max(axis=1))
    urgency[data.is_rechecked] = -1
    columns = {
        "label": pd.Categorical.from_codes(np.where(data.has_vote, labels, -1), classes),
        "suggested": pd.Categorical.from_codes(soft.argmax(axis=1), classes),
        "probability_wrong": wrong.clip(0, 1),
        "rank": np.argsort(-urgency, kind="stable").argsort() + 1,
        **{f"probability_of_{name}": soft[:, each] for each, name in enumerate(classes)},
    }
    account = None
    if max_error is not None:
        columns["accepted"], account = accepted(found, max_error)
    everyone = LabelRates(found, pd.Categorical(np.ones(len(data.both), bool)))
    return LabelCheck(
        tuple(_groups(rates, sides, width)),
        tuple(biases),
        None if positive is None else classes[positive],
        tuple(found.notes()),
        named_rows(data.train.names, pd.DataFrame(columns)),
        everyone.shares()[0],
        rates.assumption,
        tuple(sources_of(found, label)),
        account,
        tuple(attribute_biases(found)),
    )


def _checks_needed(
    rates: LabelRates,
    figures: list[list[Estimate]],
    shares: list[dict[str, Estimate]] | None,
    width: float | None,
) -> Floats:
    """Further checks to narrow each group's widest interval. `shares` marks rates by true class."""
    widths = np.max([[each.high - each.low for each in found] for found in figures], axis=0)
    # Unless a width is asked for, only intervals too wide to act on call for more checks.
    widths = widths if width else np.where(widths > 2 * USUAL_WIDTH, widths, 0)
    rarest = np.ones(len(widths))
    if shares:
        rarest = np.nan_to_num([[e.value for e in s.values()] for s in shares], nan=0.5).min(axis=1)
    data, draw, wanted = rates.found.data, rates.found.design.rechecked, width or USUAL_WIDTH
    first = data.originals[draw.rows - len(data.train)] if draw else np.arange(0)
    sampled = rates.grouping.take(first).rows
    # With few checks the present width is unreliable, so use the worst-case binomial sample size.
    afresh = 10 * np.ceil(((1.96 / wanted) ** 2 / rarest.clip(0.02) - sampled) / 10) * (widths > 0)
    narrowing = checks_to_narrow(widths, wanted, sampled, np.inf)
    return np.where(sampled < FEWEST_CHECKS, afresh, narrowing)


def _groups(rates: LabelRates, sides: dict[str, int], width: float | None) -> Iterator[GroupLabels]:
    data, grouping, names = rates.found.data, rates.grouping, rates.groups.categories
    wrong, by_side = rates.wrong(None), [rates.wrong(side) for side in sides.values()]
    first, differs = data.second_checks
    again, disagreeing = grouping.take(first).rows, grouping.take(first).total(differs)
    held = np.bincount(rates.groups.codes[data.holdout_rows], minlength=len(names))
    shares, mistakes, classes = rates.shares(), rates.commonest_mistakes(), data.train.classes
    needed = _checks_needed(rates, by_side or [wrong], shares if sides else None, width)
    needed = needed.clip(0, grouping.rows - again)
    for group in np.flatnonzero(grouping.rows).tolist():
        given, true = mistakes[group]
        mistake = {"label": classes[given], "suggested": classes[true]}
        yield GroupLabels(
            names[group],
            int(grouping.rows[group]),
            int(held[group]),
            int(again[group]),
            int(disagreeing[group]),
            wrong[group],
            by_side[0][group] if sides else None,
            by_side[1][group] if sides else None,
            mistake if wrong[group].low > 0 else None,
            int(needed[group]),
            shares[group],
        )
