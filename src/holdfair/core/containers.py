"""Taking and stacking the rows of users' containers, and matching two of them by name.

Hugging Face stores a class or a group as an id, and two sets may number the same names apart.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from holdfair.core.errors import HoldfairError, listing
from holdfair.core.objects import is_hugging_face, to_column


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
    if isinstance(first, pd.DataFrame):  # pandas turns unequal categories into text
        for name in first.select_dtypes("category"):
            ours, theirs = first[name].cat, second[name].astype("category").cat.categories
            both = pd.CategoricalDtype(ours.categories.union(theirs, sort=False), ours.ordered)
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
    """The rows' names beside the columns. An id that clashes with a column gains `id_`."""
    names = names.rename(columns=lambda name: f"id_{name}" if name in columns else name)
    return names.join(columns)


def in_order_of(trained: pd.DataFrame, held: pd.DataFrame) -> pd.DataFrame:
    if differing := set(held.columns) ^ set(trained.columns):
        raise HoldfairError(
            f"`train` and `holdout` differ in the columns {listing(sorted(map(str, differing)))}. "
            "Give both the same ones."
        )
    return held if held.columns.equals(trained.columns) else held[trained.columns]


def with_matched_class_ids(sets: tuple[Any, Any]) -> tuple[Any, Any]:
    """Where both sets name their classes, the holdout takes the training rows' ids for them."""
    train, holdout = sets
    trained, held = (getattr(each, "class_to_idx", {}) for each in sets)  # as torchvision has it
    moved = [name for name in held if trained and held[name] != trained.get(name)]
    if moved and not getattr(holdout, "target_transform", None):
        raise HoldfairError(
            f"`train` and `holdout` number the classes {listing(moved)} differently. Give both a "
            "folder for every class, or map the holdout's ids with `target_transform`."
        )
    return train, numbered_like(train, holdout, may_add=False)


def numbered_like(first: Any, second: Any, *, may_add: bool = True) -> Any:
    """`second`, with the ids that `first` has for its names. Anything else is left as it is.

    They are data sets, their columns, or tuples or mappings of those. Unless it `may_add` ids, a
    name that `first` lacks is refused.
    """
    if is_hugging_face(first) and is_hugging_face(second):
        for column, feature in first.features.items():
            if names := _differing(feature, second.features.get(column)):
                ids = _renumbered(second.with_format("arrow")[column], names, may_add)
                second = second.remove_columns(column).add_column(column, ids)
        return second
    if isinstance(first, tuple) and isinstance(second, tuple) and len(first) == len(second):
        if len(first) > 2 and np.isscalar(first[0]):  # a column
            return second
        return tuple(
            numbered_like(*both, may_add=may_add) for both in zip(first, second, strict=True)
        )
    if isinstance(first, Mapping) and type(second) is dict:
        return {k: numbered_like(first.get(k), v, may_add=may_add) for k, v in second.items()}
    names = _differing(*(getattr(each, "features", None) for each in (first, second)))
    return _renumbered(second, names, may_add) if names else second


def _differing(*features: Any) -> list[list[str]]:
    names = [each.names for each in features if hasattr(type(each), "int2str")]
    return names if len(names) == 2 and names[0] != names[1] else []


def _renumbered(column: Any, names: list[list[str]], may_add: bool) -> list[int]:
    ours, theirs = names
    ids = to_column(column, "label").fillna(-1).to_numpy(int)
    every = pd.Index([*ours, *theirs]).unique()
    places = np.where(ids < 0, ids, every.get_indexer(theirs)[ids.clip(0)])
    if not may_add and len(strays := np.unique(places[places >= len(ours)])):
        raise HoldfairError(
            f"The holdout has the classes {listing(every[strays])}, and the training rows have "
            f"{listing(ours)}. Spell each class alike in both."
        )
    return places.tolist()
