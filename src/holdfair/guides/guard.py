"""A warning, while there is still time to stop, that a group is hardly being trained on."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from scipy.special import gammaincc

from holdfair.core.errors import listing
from holdfair.guides.state import Stateful
from holdfair.guides.tally import Tally
from holdfair.metrics.weights import chance_of_so_few

log = logging.getLogger("holdfair.guard")

# Under a sound holdout, easy groups and hard ones still differ in their picks by about this much.
STARVED_BELOW = 0.35
_ALPHA = 0.01
_FIRST_CHECK = 64
_IF_UNREPAIRED = (
    "The holdout probably lacks it. Check with `holdfair audit`, and repair it "
    "(--repair auto, or repair='auto')."
)
_IF_REPAIRED = (
    "The holdout is repaired, so its rows may be easy, or its labels may be biased. "
    "`holdfair labels` tells which."
)


@contextmanager
def silenced() -> Iterator[None]:
    """For runs that starve groups on purpose."""
    was, log.disabled = log.disabled, True
    try:
        yield
    finally:
        log.disabled = was


class Guard(Stateful):
    """Looks at the tally at steps 64, 128, 256 and so on, and warns at most once.

    A group is due its share of the rows. Where an equal share or the repair's target is smaller,
    it is due only that, so that rebalancing on purpose raises no alarm.
    """

    saved = ("_next_check",)

    def __init__(self, tally: Tally, repair: Mapping[str, Any]) -> None:
        self._tally, self._target = tally, dict(repair.get("target", {}))
        is_repaired = repair.get("applied", "none") != "none"
        self._advice = _IF_REPAIRED if is_repaired else _IF_UNREPAIRED
        self._next_check = _FIRST_CHECK
        self.starved: list[str] = []

    def watch(self) -> None:
        if self.starved or self._tally.steps < self._next_check or self._tally.attributes.empty:
            return
        self._next_check *= 2
        groups = self._tally.by_group()
        peers = groups.groupby("attribute")["picks"]
        wanted = groups["group"].map(self._target).astype(float)
        due = np.fmin(np.minimum(groups["row_share"], 1 / peers.transform("size")), wanted)
        # The Poisson chance of so few picks, were the group just on the line.
        chance = gammaincc(groups["picks"] + 1, STARVED_BELOW * due * peers.transform("sum"))
        starved = groups.assign(kept=groups["pick_share"] / due)[chance * len(groups) < _ALPHA]
        if not starved.empty:
            chance = chance_of_so_few(starved["picks"], starved["row_share"], self._tally.by_row())
            starved = starved[chance * len(groups) < _ALPHA]
        if starved.empty:
            return
        starved = starved.sort_values("kept")
        self.starved, worst = starved["group"].tolist(), starved.iloc[0]
        others = f" So it is with {listing(self.starved[1:], most=5)}." if len(starved) > 1 else ""
        log.warning(
            f"By step {self._tally.steps}, training is passing over {worst['attribute']} "
            f"{worst['group']!r}: it is {worst['row_share']:.1%} of the rows and has had "
            f"{worst['pick_share']:.1%} of the selected rows or weight.{others} {self._advice}"
        )
