"""What every reader gives: a table, and perhaps an image for each of its rows."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from holdfair.core.errors import HoldfairError, suggestion

# Where one path holds several splits, as a data set's folder does, the role chooses among them.
Role = Literal["train", "holdout", "test"]

_SPLIT_NAME = re.compile(r"(?:(train)(?:ing)?|(test)|val|valid|validation|holdout)(?![a-z])")


def role_named(name: str, *, whole: bool = False) -> Role | None:
    """The role of a shard or folder with a name like `train-00000` or `validation`."""
    named = (_SPLIT_NAME.fullmatch if whole else _SPLIT_NAME.match)(name.lower())
    return None if named is None else "train" if named[1] else "test" if named[2] else "holdout"


class Picture(NamedTuple):
    row: int
    name: str  # for messages
    content: bytes | NDArray[np.uint8]  # an image file, or pixels of shape (height, width, 3)


@dataclass(frozen=True)
class Pictures:
    """Images not yet decoded. `read` yields each row once, in whatever order is fastest."""

    key: str  # changes whenever the images may have
    count: int
    read: Callable[[], Iterator[Picture]]


@dataclass(frozen=True, eq=False)
class Rows:
    origin: str
    table: pd.DataFrame
    pictures: Pictures | None = None

    def __len__(self) -> int:
        return len(self.table)

    def find(self, name: str) -> str:
        """The table's own spelling of a column name. Letter case is forgiven."""
        if name in self.table:
            return name
        alike = [column for column in self.table if column.casefold() == name.strip().casefold()]
        if len(alike) != 1:
            raise HoldfairError(
                f"{self.origin} has no column {name!r}. {suggestion(name, self.table.columns)}"
            )
        return alike[0]

    def column(self, name: str) -> pd.Series:
        return self.table[self.find(name)]
