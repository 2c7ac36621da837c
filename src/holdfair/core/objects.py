"""Users' frames, arrays and tensors of any library, converted to pandas and NumPy.

Other libraries are known by the protocols that they offer, so none of them is imported.
"""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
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
