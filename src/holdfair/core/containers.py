"""Taking and stacking rows, of an array, a data frame, a sparse matrix or a list."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray


def rows_of(container: Any, ids: NDArray[np.int64]) -> Any:
    if isinstance(container, list):
        return [container[each] for each in ids.tolist()]
    taken = container.iloc[ids] if hasattr(container, "iloc") else container[ids]
    return np.asarray(taken) if isinstance(taken, np.memmap) else taken


def stacked(first: Any, second: Any) -> Any:
    if isinstance(first, list):
        return first + second
    if hasattr(first, "tocsr"):
        from scipy import sparse

        return sparse.vstack([first, second], format=first.format)
    if not hasattr(first, "iloc"):
        return np.concatenate([first, second])
    if isinstance(first, pd.DataFrame):  # unless they agree, pandas turns categories into text
        for name in first.select_dtypes("category"):
            ours, theirs = (
                first[name].cat.categories,
                second[name].astype("category").cat.categories,
            )
            both = pd.CategoricalDtype(ours.union(theirs, sort=False), first[name].cat.ordered)
            first, second = first.astype({name: both}), second.astype({name: both})
    return pd.concat([first, second], ignore_index=True)


@dataclass(frozen=True, eq=False)
class Chain:
    """Two splits, numbered through the first and on into the second. `read` gives rows of one."""

    first: Any
    second: Any
    read: Callable[[Any, NDArray[np.int64]], Any]

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.first) + len(self.second), *self.first.shape

    def __getitem__(self, ids: NDArray[np.int64]) -> Any:
        is_second = ids >= len(self.first)
        if not is_second.any():
            return self.read(self.first, ids)
        theirs = self.read(self.second, ids[is_second] - len(self.first))
        if is_second.all():
            return theirs
        both = stacked(self.read(self.first, ids[~is_second]), theirs)
        return rows_of(both, np.argsort(is_second, kind="stable").argsort())


def named_rows(names: pd.DataFrame, columns: pd.DataFrame) -> pd.DataFrame:
    """Side by side. A user's id makes way for a column of the same name."""
    return names.rename(columns=lambda name: f"id_{name}" if name in columns else name).join(
        columns
    )
