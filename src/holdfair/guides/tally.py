"""Whom a guide trained on, and how much, over time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from holdfair.core.attributes import attribute_frame
from holdfair.core.disk import per_row
from holdfair.guides.placing import sent
from holdfair.guides.state import Stateful
from holdfair.parallel import ddp_group

_MOST_WINDOWS = 64
_MOST_WAITING = 64  # steps; counting each alone would be a tenth of a small step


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
                self._move_to(rows.device)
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

    def _move_to(self, device: torch.device) -> None:
        self._count_waiting()
        held = self._codes, self._picks, self._windows
        self._codes, self._picks, self._windows = (sent(each, device) for each in held)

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
