"""A table's parsed columns, in the form that each kind of model reads."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from holdfair.data.columns import Categories, Column, Dates, Features, Text

_MOST_DENSE_CATEGORIES = 200


@dataclass(frozen=True)
class Expanding:
    """As a matrix, it has a network's features, whose rows are worked out when asked for."""

    columns: tuple[Column, ...]
    values: list[Any]

    def __len__(self) -> int:
        return len(self.values[0])

    @cached_property
    def shape(self) -> tuple[int, int]:
        return len(self), self[:1].shape[1]

    def __getitem__(self, rows: NDArray[np.int64] | slice) -> Features:
        return np.hstack([column.features(values[rows]) for column, values in self._pairs])

    @property
    def texts(self) -> NDArray[np.object_] | None:
        return next((values for column, values in self._pairs if isinstance(column, Text)), None)

    @cached_property
    def table(self) -> pd.DataFrame:
        """For trees. Numbers are as they came, and a category that training lacked is missing."""
        table = {}
        for place, (column, values) in enumerate(self._pairs):
            name = f"{place}_{re.sub(r'[^0-9A-Za-z]+', '_', column.name)}"  # as LightGBM allows
            if isinstance(column, Categories):
                known = range(len(column.categories))
                codes = np.where(values.codes < len(known), values.codes, -1)
                table[name] = pd.Categorical.from_codes(codes, known)
                continue
            table[name] = values.astype(np.float32)
            if isinstance(column, Dates):
                table |= {
                    f"{name}_{of}": np.float32(at) for of, at in column.phases(values).items()
                }
        return pd.DataFrame(table, copy=False)

    @cached_property
    def matrix(self) -> Any:
        """For a linear model. With text it is sparse, and ends in the counts of `data.terms`."""
        from scipy import sparse

        from holdfair.data.terms import TERMS, term_counts

        categories = sum(len(c.categories) for c in self.columns if isinstance(c, Categories))
        if self.texts is None and categories <= _MOST_DENSE_CATEGORIES:
            return self[:]
        parts = [sparse.csr_array((len(self), 0), dtype=np.float32)]
        for column, values in self._pairs:
            if isinstance(column, Categories):
                one_hot = sparse.eye_array(
                    len(values.categories), len(column.categories), dtype="f4"
                )
                parts.append(one_hot.tocsr()[values.codes])
            elif not isinstance(column, Text):
                parts.append(sparse.csr_array(column.features(values)))
        no_terms = sparse.csr_array((len(self), TERMS), dtype=np.float32)
        parts.append(no_terms if self.texts is None else sparse.csr_array(term_counts(self.texts)))
        return sparse.hstack(parts, format="csr")

    @property
    def _pairs(self) -> list[tuple[Column, Any]]:
        return list(zip(self.columns, self.values, strict=True))
