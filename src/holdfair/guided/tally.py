"""Counts of the rows that a guide trained on, and an early warning if a group is starved."""

import logging
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from scipy.special import gammaincc
from torch import Tensor

from holdfair.core.attributes import attribute_frame
from holdfair.core.devices import sent
from holdfair.core.disk import per_row
from holdfair.core.errors import HoldfairError, listing
from holdfair.guided import ddp_group
from holdfair.metrics.counts import chance_of_so_few

_MOST_WINDOWS = 64
_MOST_WAITING = 64  # steps tallied per batch; tallying each alone slows a small step by a tenth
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


class Stateful:
    """Each class lists in `saved` the attributes that change: tensors, integers or other parts."""

    saved: ClassVar[tuple[str, ...]] = ()

    def state_dict(self) -> dict[str, Tensor]:
        """A copy, to save beside the model and the optimiser."""
        return {
            key: torch.as_tensor(getattr(owner, name)).detach().cpu().clone()
            for key, owner, name in self._leaves()
        }

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        """Go on from a `state_dict`. That of a guide that was built otherwise is refused."""
        ours, theirs = ({k: v.shape for k, v in s.items()} for s in (self.state_dict(), state))
        if differing := [key for key in ours | theirs if ours.get(key) != theirs.get(key)]:
            raise HoldfairError(
                f"This state is another guide's: it differs in {listing(differing)}. "
                "Build the guide as it was built when the state was saved."
            )
        for key, owner, name in self._leaves():
            now = getattr(owner, name)
            if torch.is_tensor(now):
                now.copy_(state[key].to(now.dtype))  # in place, since it may be mapped from a file
            else:
                setattr(owner, name, state[key].item())

    def _leaves(self, prefix: str = "") -> Iterator[tuple[str, "Stateful", str]]:
        for name in (name for cls in type(self).__mro__ for name in vars(cls).get("saved", ())):
            value, key = getattr(self, name), prefix + name.lstrip("_")
            if isinstance(value, Stateful):
                yield from value._leaves(f"{key}.")
            elif value is not None:
                yield key, self, name


class Tally(Stateful):
    """Picks for each row and each group. A weighted row counts as its weight in picks.

    Counts stay on the device, which is waited for only when they are read. History is kept in
    windows of steps that double in width as training goes on, so its size is bounded.
    """

    saved = ("steps", "_width", "_picks", "_windows")

    def __init__(self, groups: Any = None, rows: int | None = None) -> None:
        self.attributes = attribute_frame(groups, rows)
        self.steps = 0
        self._width = 8
        # Every attribute's groups lie side by side, so one addition counts them all.
        self._columns = pd.DataFrame(
            [
                (name, group, count)
                for name, column in self.attributes.items()
                for group, count in column.array.value_counts().items()
            ],
            columns=["attribute", "group", "rows"],
        )
        codes = per_row(0, self.attributes.shape, np.int32)
        for place, (name, column) in enumerate(self.attributes.items()):
            codes[:, place] = column.cat.codes
            codes[:, place] += (self._columns["attribute"] == name).argmax()
        self._codes = torch.from_numpy(codes)
        self._picks = torch.from_numpy(per_row(0, (len(codes),), np.float64))
        self._windows = torch.zeros(_MOST_WINDOWS, len(self._columns), dtype=torch.float64)
        self._waiting: list[tuple[Tensor, Tensor | None]] = []  # the last window's rows and weights

    def add(self, rows: Tensor, weights: Tensor | None = None) -> None:
        """Count one step, which trained on the rows with these ids."""
        if self.steps % self._width == 0 or len(self._waiting) == _MOST_WAITING:
            self._count_waiting()
        if self.steps == self._width * _MOST_WINDOWS:
            self._widen()
        if len(self._picks):
            if self._picks.device != rows.device:
                self._count_waiting()
                held = self._codes, self._picks, self._windows
                self._codes, self._picks, self._windows = (sent(each, rows.device) for each in held)
            # Copies, since the caller may fill the same tensors again.
            if weights is not None:
                weights = ddp_group.gathered(weights.to(self._picks, copy=True))
            self._waiting.append((ddp_group.gathered(rows.clone()), weights))
        self.steps += 1

    def by_row(self) -> NDArray[np.float64]:
        """Each training row's picks. It is empty if the guide had no groups and no reference."""
        self._count_waiting()
        return self._picks.cpu().numpy().astype(np.float64)

    def by_group(self) -> pd.DataFrame:
        """Each group's share of the training rows, beside its share of all picks so far."""
        self._count_waiting()
        frame = self._columns.assign(picks=self._windows.cpu().double().sum(dim=0).numpy())
        return frame.assign(
            row_share=frame["rows"] / len(self.attributes), pick_share=self._shares(frame["picks"])
        )

    def scalars(self) -> dict[str, float]:
        """Flat numbers for a logger, such as `pick_share/sex/f`."""
        rows = self.by_group().itertuples()
        return {f"pick_share/{row.attribute}/{row.group}": row.pick_share for row in rows}

    def over_time(self) -> pd.DataFrame:
        """Each group's share of the selected rows in each window, which ends at `step`."""
        self._count_waiting()
        ends = range(self._width, self.steps + self._width, self._width)
        shares = self._shares(pd.DataFrame(self._windows[: len(ends)].cpu().double().numpy().T))
        names = self._columns.iloc[np.tile(self._columns.index, len(ends))].reset_index()
        steps = np.minimum(np.array(ends, np.int64), self.steps).repeat(len(self._columns))
        frame = names.assign(step=steps, pick_share=shares.to_numpy().T.ravel())
        return frame[["step", "attribute", "group", "pick_share"]]

    def _leaves(self, prefix: str = "") -> Iterator[tuple[str, Stateful, str]]:
        self._count_waiting()
        return super()._leaves(prefix)

    def _count_waiting(self) -> None:
        if not self._waiting:
            return
        ones = self._picks.new_ones
        steps = [(ids, ones(len(ids)) if each is None else each) for ids, each in self._waiting]
        rows, weights = map(torch.cat, zip(*steps, strict=True))
        weights, self._waiting = weights.nan_to_num(0, 0, 0), []
        self._picks.index_add_(0, rows, weights)
        self._windows[(self.steps - 1) // self._width].index_add_(
            0, self._codes[rows].flatten(), weights.repeat_interleave(self._codes.shape[1])
        )

    def _shares(self, picks: Any) -> Any:
        return (picks / picks.groupby(self._columns["attribute"]).transform("sum")).fillna(0)

    def _widen(self) -> None:
        self._width *= 2
        merged = self._windows[0::2] + self._windows[1::2]
        self._windows = torch.cat([merged, torch.zeros_like(merged)])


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
        # The Poisson chance of so few picks, if the group got exactly `STARVED_BELOW` of its due.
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
