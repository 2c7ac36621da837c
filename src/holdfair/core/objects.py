"""Users' frames, arrays and data sets of any library: converted, stacked, and matched by name.

Other libraries are known by the protocols that they offer, so none of them is imported. Hugging
Face stores a class or a group as an id, and two sets may number the same names apart.
"""

import json
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from holdfair.core.errors import HoldfairError, listing

# pandas 3 calls this "str". Before it, that name turned a missing value into the word "nan".
TEXT = pd.StringDtype(
    *(["pyarrow_numpy"] if pd.__version__.startswith("2.2.") else ["pyarrow", np.nan])
)
_NUMBERS = "integer", "floating", "mixed-integer-float", "boolean"
_ARROW_TEXT = dict.fromkeys([pa.string(), pa.large_string()], TEXT)


def is_sparse(given: Any) -> bool:
    is_tensor = hasattr(type(given), "detach")
    return "sparse" in str(given.layout) if is_tensor else hasattr(type(given), "tocsr")


def is_hugging_face(given: Any) -> bool:
    return hasattr(given, "_fingerprint") and hasattr(given, "with_format")


def is_frame(given: Any) -> bool:
    """Whether it is a table with named columns, of any library."""
    offers = {"collect_schema", "column_names", "__dataframe__"}.intersection(dir(type(given)))
    is_stream = hasattr(type(given), "__arrow_c_stream__") and hasattr(type(given), "columns")
    is_records = isinstance(given, np.ndarray) and given.dtype.names is not None
    is_pandas = isinstance(given, pd.DataFrame | pd.MultiIndex)
    return is_pandas or bool(offers) or is_stream or is_records


def require_whole_set(given: Any, name: str) -> None:
    """Refuse what holds several sets of rows, or cannot say how many it has."""
    if isinstance(given, Mapping) and hasattr(given, "with_format"):
        raise HoldfairError(
            f"`{name}` is a {type(given).__name__}, which holds the splits {listing(given)}. "
            f"Give one of them, as in `data[{next(iter(given), 'train')!r}]`."
        )
    if hasattr(type(given), "column_names") and not hasattr(given, "__len__"):
        raise HoldfairError(
            f"`{name}` is a stream, whose rows have no ids. Load it without `streaming=True`."
        )


def refuse_sparse(given: Any, name: str) -> None:
    if is_sparse(given):
        raise HoldfairError(
            f"`{name}` is sparse, and only a scikit-learn estimator takes sparse inputs. Make it "
            "dense, or give it with an estimator to `fit_reference` or `HoldoutClassifier`."
        )


def to_frame(given: Any, name: str) -> pd.DataFrame:
    """From a frame or data set of any library, a mapping of columns, or a list of records."""
    if isinstance(given, pd.DataFrame):
        return given
    require_whole_set(given, name)
    refuse_sparse(given, name)
    if isinstance(given, pd.MultiIndex):
        return given.to_frame(index=False)
    if isinstance(given, Mapping) and all(isinstance(each, Mapping) for each in given.values()):
        return pd.DataFrame(given)  # by column, then row
    if isinstance(given, Mapping):
        columns = {key: to_column(values, str(key)) for key, values in given.items()}
        if len(lengths := {len(column) for column in columns.values()}) > 1:
            raise HoldfairError(f"The columns of `{name}` have {listing(lengths)} rows. Even them.")
        return pd.DataFrame({key: column.array for key, column in columns.items()})
    if isinstance(given, list) and all(isinstance(row, Mapping) for row in given):
        # As objects, so that one missing value does not turn long whole numbers into floats.
        return pd.DataFrame(given, dtype=object)
    if not is_frame(given):
        raise HoldfairError(
            f"`{name}` is a {type(given).__name__}, which has no named columns. Give a data frame, "
            "a data set, a dict of columns or a list of records."
        )
    if isinstance(given, np.ndarray):
        return pd.DataFrame(given)
    return from_arrow(to_arrow(given, name), name_classes=False)


def to_arrow(frame: Any, name: str) -> pa.Table:
    if is_hugging_face(frame):
        return frame.with_format("arrow")[:]
    if hasattr(frame, "collect_schema") and not hasattr(frame, "shape"):  # a lazy frame
        frame = frame.collect()
    try:
        return frame.to_arrow() if hasattr(frame, "to_arrow") else pa.table(frame)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise HoldfairError(f"`{name}` cannot be read as a table ({error}). Give pandas.") from None


def from_arrow(table: pa.Table | pa.RecordBatch, *, name_classes: bool = True) -> pd.DataFrame:
    """As a data frame. Hugging Face's class ids are replaced by their names from the schema."""
    names = pd.Index(table.schema.names)
    if len(repeated := names[names.duplicated()].unique()):
        raise HoldfairError(f"several columns are named {listing(repeated)}")
    frame = table.to_pandas(integer_object_nulls=True, types_mapper=_ARROW_TEXT.get)
    described = json.loads((table.schema.metadata or {}).get(b"huggingface", "{}"))
    for column, feature in described.get("info", {}).get("features", {}).items():
        if name_classes and column in frame and isinstance(feature, dict) and "names" in feature:
            frame[column] = frame[column].map(dict(enumerate(feature["names"])))
    # pandas restores a saved index. A named one holds data, so it becomes a column again.
    is_column = any(name and name not in frame for name in frame.index.names)
    return frame.reset_index(drop=not is_column).rename(columns=str)


def to_array(given: Any, name: str) -> NDArray[Any]:
    """From an array, tensor, column or frame of any library, or any other iterable of rows."""
    refuse_sparse(given, name)
    if hasattr(type(given), "detach"):
        tensor = given.detach().cpu()
        is_narrow = tensor.is_floating_point() and tensor.element_size() < 4  # such as bfloat16
        return (tensor.float() if is_narrow else tensor).numpy()
    if is_frame(given):
        return to_frame(given, name).to_numpy()
    if np.ma.is_masked(given):
        return np.where(given.mask, np.nan, given.data.astype(object))
    if hasattr(given, "__array__"):
        return np.asarray(given)
    if isinstance(given, str | set | frozenset | Mapping) or not isinstance(given, Iterable):
        raise HoldfairError(
            f"`{name}` is a {type(given).__name__}, {str(given)[:60]!r}. "
            "Give one value for each row, in order."
        )
    rows = list(given)
    if rows and hasattr(rows[0], "detach"):
        rows = [row.tolist() if hasattr(row, "tolist") else row for row in rows]
    # As objects, because NumPy would turn a NaN among strings into the word "nan".
    values = np.array(rows, dtype=object)
    if pd.api.types.infer_dtype(values.ravel(), skipna=False) in _NUMBERS:
        with suppress(OverflowError):
            return np.array(rows)
    return values


def to_column(given: Any, name: str, remedy: str = "") -> pd.Series:
    """One value for each row. A column of pandas keeps its index, and any column its own name."""
    if isinstance(given, pd.Series):
        return given if given.name is not None else given.rename(name)
    own = None if is_frame(given) else getattr(given, "name", None)
    if isinstance(given, pd.Index | pd.api.extensions.ExtensionArray) and not is_frame(given):
        return pd.Series(given, name=own or name)
    if hasattr(given, "to_arrow") and not is_frame(given):
        given = given.to_arrow()
    if isinstance(given, pa.Array | pa.ChunkedArray):
        return from_arrow(pa.table({name: given}))[name].rename(own or name)
    values = to_array(given, name)
    if values.ndim == 0 or values.shape[1:] not in ((), (1,)):
        raise HoldfairError(
            f"`{name}` has shape {values.shape}, not one value for each row. {remedy}".strip()
        )
    dtype = object if values.dtype == object else None  # inferring text would copy every string
    return pd.Series(values.ravel(), dtype=dtype, name=own or name, copy=False)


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
            if first[name].dtype == second[name].dtype:
                continue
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
