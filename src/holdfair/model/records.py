"""A low-latency path for serving: one record's inputs, read without pandas where possible."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from holdfair.core.progress import log
from holdfair.core.values import BLANK
from holdfair.io.layout import Layout
from holdfair.io.rows import Rows
from holdfair.model.columns import Categories, Column, Expanding, Numbers, Text
from holdfair.model.encoding import Encoding

_MOST_WATCHED = 20  # batches of this many rows get the encoding's drift checks instead


def one_record(given: Any) -> Mapping[Any, Any] | None:
    """The cells of what is given, if it is a single row."""
    if isinstance(given, pd.DataFrame):
        if len(given) != 1 or not given.columns.is_unique:
            return None
        return dict(zip(given.columns.tolist(), given.to_numpy(object)[0], strict=True))
    given = given[0] if isinstance(given, list) and len(given) == 1 else given
    given = given.to_dict() if isinstance(given, pd.Series) else given
    if not isinstance(given, Mapping) or any(map(_is_column, given.values())):
        return None
    # Values that are all mappings with the same keys are a table from `to_dict()`, not a record.
    keys = {tuple(each) if isinstance(each, Mapping) else None for each in given.values()}
    return None if len(keys) == 1 and None not in keys else given


def _is_column(value: Any) -> bool:
    return not (isinstance(value, Mapping) or pd.api.types.is_scalar(value))


@dataclass(frozen=True)
class RecordReader:
    """Reads single records, and warns once per column of values unlike the training rows'."""

    encoding: Encoding
    warned: set[str] = field(default_factory=set)

    def read(self, record: Mapping[Any, Any], as_table: Callable[[], Rows]) -> Expanding:
        """Unusual values fall back to the table reader, so they get the same parsing and errors."""
        values = []
        for column in self.encoding.columns:
            found = self._plain(column, record[column.name]) if column.name in record else None
            if found is None:
                found = column.compact(as_table().typed(column.name, column.type).values)
            values.append(found)
        return Expanding(self.encoding.columns, values)

    def watch(self, inputs: Expanding) -> None:
        if len(inputs) >= _MOST_WATCHED:
            return
        for column, values in zip(inputs.columns, inputs.values, strict=True):
            if column.name not in self.warned and (what := _unlike_training(column, values)):
                self.warned.add(column.name)
                log.warning("Column %r has %s. This is said only once.", column.name, what)

    def _plain(self, column: Column, value: Any) -> Any:
        is_blank = value is None or (isinstance(value, float) and math.isnan(value))
        if isinstance(column, Categories):
            name = BLANK if is_blank else str(value) if type(value) in (str, int) else None
            return self._categories[column.name].get(name)
        if isinstance(column, Text) and type(value) is str and not self.encoding.layout.missing:
            return np.array([value.strip()], object)
        if isinstance(column, Numbers) and not self._has_numeric_marks:
            is_number = (type(value) is int or isinstance(value, float)) and abs(value) < 2**53
            return np.array([value], float) + 0.0 if is_number or is_blank else None
        return None

    @cached_property
    def _has_numeric_marks(self) -> bool:
        return any(letter.isdigit() for letter in "".join(self.encoding.layout.missing or ()))

    @cached_property
    def _categories(self) -> dict[str, dict[str | None, pd.Categorical]]:
        """By column, each known name as a table's reader gives it."""
        found, layout = {}, Layout(missing=self.encoding.layout.missing)
        for column in self.encoding.columns:
            if isinstance(column, Categories):
                names = [*column.categories, BLANK]
                rows = Rows("", pd.DataFrame({column.name: names}), layout=layout)
                values = column.compact(rows.typed(column.name, column.type).values)
                found[column.name] = {name: values[i : i + 1] for i, name in enumerate(names)}
        return found  # type: ignore[return-value]


def _unlike_training(column: Column, values: Any) -> str | None:
    if isinstance(column, Categories) and 0 < len(column.categories) <= values.codes.max():
        return "a value that training had too rarely, or never, so the model cannot use it"
    if isinstance(column, Numbers):
        low, high = column.bounds or (-np.inf, np.inf)
        if any(x < low - (high - low) or x > high + (high - low) for x in values.tolist()):
            return f"a value far outside training's {low:.4g} to {high:.4g}. Check its units"
        if not column.has_missing and math.isnan(values.sum()):
            return "a blank, and training had none"
    return None
