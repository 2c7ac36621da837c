"""A set of rows, ready to train on."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from holdfair.core.attributes import groups_of
from holdfair.core.fingerprint import fingerprint
from holdfair.core.objects import Chain, rows_of, stacked


@dataclass(frozen=True, eq=False)
class Split:
    """Rows of a file. A row's id is its position in that file, and survives every draw.

    `source` holds the inputs of the whole file, often memory-mapped, so that a draw copies none:
    float32 features of shape (rows, width), or uint8 images of shape (rows, side, side, channels).
    The other arrays have one entry for each row of the split.
    """

    source: Any
    ids: NDArray[np.int64]
    digests: NDArray[np.uint64]  # of the inputs as read, before scaling or a frozen encoder
    labels: NDArray[np.int64] | None
    classes: tuple[str, ...]
    groups: pd.DataFrame  # one categorical column for each attribute
    encoder: str | None = None  # the frozen encoder that made `source`, if any
    columns: Any = None  # a table's `Expanding` columns: of the whole file, like `source`
    given_names: pd.DataFrame | None = None
    entities: NDArray[np.uint64] | None = None  # a hash of each row's --entity, or 0 for none
    keys: NDArray[np.uint64] | None = None  # likewise, of its --id
    contents: NDArray[np.uint64] | None = None  # digests that ignore how many digits a file kept
    sampling: pd.DataFrame | None = None  # how each row came to be checked; see `io.checks`
    votes: Any = None  # the `Votes` behind `labels`, unless one source labelled every row
    given_fingerprint: str = ""  # of a user's data set, whose rows have no digests

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one row's input."""
        return getattr(self.source, "shape", ())[1:]

    @property
    def holds_images(self) -> bool:
        return len(self.shape) == 3

    @property
    def names(self) -> pd.DataFrame:
        """The columns that tell a user which row is which: `row`, and any id of theirs."""
        return pd.DataFrame({"row": self.ids}) if self.given_names is None else self.given_names

    @property
    def group(self) -> pd.Categorical | None:
        """Each row's group: with several attributes, their intersection."""
        return groups_of(self.groups) if len(self.groups.columns) else None

    @cached_property
    def fingerprint(self) -> str:
        return self.given_fingerprint or fingerprint(self.digests, self.labels, self.classes)

    def inputs(self, positions: NDArray[np.int64] | slice = slice(None)) -> Any:
        return rows_of(self.source, self.ids[positions])

    def joined(self, other: "Split") -> "Split":
        """These rows and then the other's, without their groups. No input is copied."""
        ids, both = np.arange(len(self) + len(other)), {}
        for name in "digests", "labels", "entities", "keys", "contents":
            ours, theirs = getattr(self, name), getattr(other, name)
            if name == "entities" and (ours is None) != (theirs is None):  # 0 stands for none
                ours, theirs = (
                    np.zeros(len(each), np.uint64) if each.entities is None else each.entities
                    for each in (self, other)
                )
            both[name] = None if ours is None or theirs is None else stacked(ours, theirs)
        source, groups = Chain(self, other, Split.inputs), pd.DataFrame(index=ids)
        return Split(source, ids, classes=self.classes, groups=groups, **both)  # type: ignore[arg-type]

    def take(self, positions: NDArray[np.int64]) -> Self:
        names = self.given_names
        return replace(
            self,
            ids=self.ids[positions],
            digests=self.digests[positions],
            labels=None if self.labels is None else self.labels[positions],
            entities=None if self.entities is None else self.entities[positions],
            keys=None if self.keys is None else self.keys[positions],
            contents=None if self.contents is None else self.contents[positions],
            sampling=None if self.sampling is None else self.sampling.iloc[positions],
            votes=self.votes and self.votes.take(positions),
            groups=self.groups.iloc[positions].reset_index(drop=True),
            given_names=None if names is None else names.iloc[positions].reset_index(drop=True),
        )
