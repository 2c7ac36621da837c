"""What `holdfair labels` finds."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from holdfair.core.errors import counted
from holdfair.core.objects import TEXT
from holdfair.core.shown import Shown
from holdfair.metrics.estimates import Estimate, as_json

SIDES = "missed_positives", "false_positives"


@dataclass(frozen=True)
class GroupLabels:
    """One group's training labels. Without a positive class, two of the rates are None.

    `missed_positives` is the share of its true positives that are labelled negative, and
    `false_positives` the share of its true negatives that are labelled positive.
    `commonest_mistake` names the `label` that was given and the class that is `suggested`.
    Where the holdout is too thin to tell, checking `rows_needed` more of its rows would do.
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
    """

    groups: tuple[GroupLabels, ...]
    biases: tuple[Bias, ...]
    positive: str | None
    notes: tuple[str, ...]
    rows: pd.DataFrame = field(repr=False)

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
            "positive": self.positive,
            "notes": list(self.notes),
            "suspects": as_json(suspects.astype(ids).to_dict("records")),
        }

    def _headlines(self) -> list[str]:
        changed = int((self.rows["label"] != self.rows["suggested"]).sum())
        return [f"Another label is suggested for {counted(changed, 'row')}.", *self.notes]
