"""A number for each row of several tables, which is equal where the rows are."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from holdfair.core.values import as_text

Keys = NDArray[np.uint64]

_SURVEYED = 10_000


def content_keys(columns: Iterable[Sequence[pd.Series]], sizes: Sequence[int]) -> list[Keys]:
    """Each item of `columns` is one column from every table. `1.50` in a CSV matches 1.5."""
    keys = np.zeros(sum(sizes), np.uint64)
    for parts in columns:
        try:
            # A cast that fails is slow, so try it on a few rows first.
            pc.cast(pa.array(parts[0].head(100)), pa.float64())
            numbers = [pc.cast(pa.array(part), pa.float64()) for part in parts]
            values = np.concatenate([part.to_numpy(zero_copy_only=False) for part in numbers]) + 0.0
        except (pa.ArrowException, OverflowError):
            values = np.concatenate(text_codes(parts))
        keys = pd.util.hash_array(keys) + pd.util.hash_array(values)
    return np.split(keys, np.cumsum(sizes[:-1]))


def text_codes(parts: Sequence[pd.Series]) -> list[NDArray[np.int64]]:
    """One code for each spelling, and -1 for a blank. Fast even where every value is distinct."""
    codes, _ = pd.factorize(pd.concat(map(as_text, parts)))
    return np.split(codes, np.cumsum([len(part) for part in parts[:-1]]))


def is_distinctive(columns: Iterable[pd.Series]) -> bool:
    """Whether rows cannot be equal by chance: two columns differ in most of them."""
    heads = (column.head(_SURVEYED) for column in columns)
    return sum(as_text(head).nunique() > max(len(head) / 2, 50) for head in heads) >= 2
