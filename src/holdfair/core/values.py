"""Labels and groups as text, spelled the same way whichever file type they came from."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

BLANK = "(blank)"


def as_categories(values: Any) -> pd.Categorical:
    """Name each value, in natural order. Missing and empty values are all named `BLANK`.

    Text keeps its spelling, so `NA` is a name and `01` is not `1`.
    """
    if not hasattr(values, "dtype"):
        values = np.array(list(values), dtype=object)
    codes, distinct = pd.factorize(pd.Series(values, copy=False), use_na_sentinel=False)
    names = [_name(value) for value in distinct]
    ordered = in_natural_order(names)
    return pd.Categorical.from_codes(pd.Index(ordered).get_indexer(names)[codes], ordered)


def in_natural_order(names: Iterable[str]) -> list[str]:
    """The distinct names: numbers by value, then words, then the blank."""

    def key(name: str) -> tuple[bool, float, str]:
        is_number = name.removeprefix("-").replace(".", "", 1).isdecimal()
        return name == BLANK, float(name) if is_number else np.inf, name

    return sorted(set(names), key=key)


def _name(value: object) -> str:
    if pd.isna(value):
        return BLANK
    # One missing value turns a whole column of integers into floats.
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    text = str(value).strip()
    # Python, spreadsheets and databases each write booleans in their own case.
    return text.lower() if text.lower() in ("true", "false") else text or BLANK


def as_text(column: pd.Series) -> pd.Series:
    """Blanks are missing. Unlike `as_categories`, it is fast where every value is distinct."""
    if pd.api.types.is_float_dtype(column):
        column = column.convert_dtypes()  # one missing value turns integers into floats
    text = column.astype("str").str.strip()
    return text.mask(text == "")


def id_hashes(column: pd.Series) -> NDArray[np.uint64]:
    """A number for each id, which is the same in every file, or 0 for a blank."""
    names = as_text(column)
    return np.where(names.isna(), np.uint64(0), pd.util.hash_array(names.to_numpy(object)))
