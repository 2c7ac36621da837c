"""Taking and stacking rows, whether an array, a data frame or a sparse matrix holds them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


def rows_of(container: Any, ids: NDArray[np.int64]) -> Any:
    taken = container.iloc[ids] if hasattr(container, "iloc") else container[ids]
    return np.asarray(taken) if isinstance(taken, np.memmap) else taken


def stacked(first: Any, second: Any) -> Any:
    return np.concatenate([first, second])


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
