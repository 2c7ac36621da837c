"""Whom a guide trained on, and how much, over time."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from holdfair.core.attributes import attribute_frame

_MOST_WINDOWS = 64


class Tally:
    """Picks for each row and each group. A weighted row counts as its weight in picks.

    History is kept in windows of steps that double in width as training goes on, so its size is
    bounded, and the device is only waited for when a window closes.
    """

    def __init__(self, groups: Any = None, rows: int | None = None) -> None:
        self.attributes = attribute_frame(groups, rows)
        self._attributes = {name: column.array for name, column in self.attributes.items()}
        self.steps = 0
        self._width = 8
        self._picks = np.zeros(0)
        self._pending: list[tuple[Tensor, Tensor]] = []
        self._windows = {
            name: np.zeros((_MOST_WINDOWS, len(values.categories)))
            for name, values in self._attributes.items()
        }

    def add(self, rows: Tensor, weights: Tensor | None = None) -> None:
        if self.steps == self._width * _MOST_WINDOWS:
            self._widen()
        weights = torch.ones_like(rows) if weights is None else weights.detach()
        self._pending.append((rows, weights))
        self.steps += 1
        if self.steps % self._width == 0:
            self._flush()

    def by_row(self, rows: int) -> NDArray[np.float64]:
        """Total picks of each of the `rows` training rows."""
        self._flush()
        return np.pad(self._picks[:rows], (0, max(0, rows - len(self._picks))))

    def by_group(self) -> pd.DataFrame:
        """Each group's share of the training rows, beside its share of all picks so far."""
        self._flush()
        records = [
            (name, group, rows, picks, rows / len(values), picks / (totals.sum() or 1))
            for name, values in self._attributes.items()
            for totals in [self._windows[name].sum(axis=0)]
            for (group, rows), picks in zip(values.value_counts().items(), totals, strict=True)
        ]
        columns = ["attribute", "group", "rows", "picks", "row_share", "pick_share"]
        return pd.DataFrame(records, columns=columns)

    def over_time(self) -> pd.DataFrame:
        """Each group's share of the picks in each window, which ends at `step`."""
        self._flush()
        ends = range(self._width, self.steps + self._width, self._width)
        records = [
            (min(end, self.steps), name, group, picks / (window.sum() or 1))
            for name, values in self._attributes.items()
            for end, window in zip(ends, self._windows[name], strict=False)
            for group, picks in zip(values.categories, window, strict=True)
        ]
        return pd.DataFrame(records, columns=["step", "attribute", "group", "pick_share"])

    def _flush(self) -> None:
        if not self._pending:
            return
        rows, weights = (torch.cat(part).cpu().numpy() for part in zip(*self._pending, strict=True))
        self._pending.clear()
        if (needed := rows.max(initial=0) + 1) > len(self._picks):
            self._picks = np.pad(self._picks, (0, needed))
        np.add.at(self._picks, rows, weights)
        window = (self.steps - 1) // self._width
        for name, values in self._attributes.items():
            np.add.at(self._windows[name][window], values.codes[rows], weights)

    def _widen(self) -> None:
        self._width *= 2
        for name, windows in self._windows.items():
            merged = windows[0::2] + windows[1::2]
            self._windows[name] = np.concatenate([merged, np.zeros_like(merged)])
