"""A table's input columns as features, encoded alike in every split.

`parse` gives a column's values in a compact form, and `features` expands any rows of them.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from holdfair.core.errors import HoldfairError, listing
from holdfair.core.models import Model
from holdfair.core.progress import log
from holdfair.core.values import as_categories
from holdfair.data.dates import holds_dates, is_day_first, read_dates
from holdfair.data.numbers import has_decimal_comma, only_numbers, read_numbers
from holdfair.data.rows import Rows

Features = NDArray[np.float32]

MAX_CATEGORIES = 200  # for a network, which reads them one-hot
MAX_SPARSE_CATEGORIES = 10_000
_FEW_VALUES = 32
_FEWEST_ROWS_FOR_PIECES = 5000
_MOST_COLUMNS_FOR_PIECES = 100  # a wider table is likely an embedding, and would grow too wide
_PIECES = 16
_PERIODS = np.array([365.2425, 7, 1])  # in days
_HASHED_WIDTH = 2048


@dataclass(frozen=True)
class Numbers:
    """Standardised, with a feature that marks missing values if training had any.

    In a large table, piecewise-linear encoding between `edges` lets a network find thresholds as
    trees do (Gorishniy et al., 2022).
    """

    name: str
    mean: float
    scale: float
    has_missing: bool
    edges: tuple[float, ...] = ()
    decimal_comma: bool | None = field(default=None, compare=False)
    kind: Literal["numbers"] = "numbers"

    @classmethod
    def fit(cls, name: str, values: pd.Series, piecewise: bool = True) -> Self:
        edges: Any = []
        if piecewise and len(values) >= _FEWEST_ROWS_FOR_PIECES and values.nunique() > _FEW_VALUES:
            # Half of the edges ignore repeats, or a column of mostly zeros would get none.
            both = values.dropna(), values.dropna().unique()
            edges = np.unique([np.quantile(each, np.linspace(0, 1, _PIECES + 1)) for each in both])
        mean, scale = float(values.mean()), float(values.std(ddof=0)) or 1.0
        return cls(name, mean, scale, bool(values.isna().any()), tuple(map(float, edges)))

    def parse(self, column: pd.Series, origin: str) -> NDArray[np.float64]:
        return only_numbers(column, origin, self.decimal_comma).to_numpy() + 0.0  # -0.0 is 0.0

    def features(self, values: NDArray[np.float64]) -> Features:
        missing = np.isnan(values)[:, None]
        known, edges = np.where(missing, self.mean, values[:, None]), np.array(self.edges)
        # The clip keeps one wild value from swamping the other inputs.
        standard = ((known - self.mean) / self.scale).clip(-20, 20)
        pieces = ((known - edges[:-1]) / np.diff(edges)).clip(0, 1) - 0.5
        return np.hstack([standard, pieces, missing[:, : self.has_missing]], dtype=np.float32)


@dataclass(frozen=True)
class Dates:
    """The moment as a number, and where it falls in the year, the week and the day."""

    name: str
    days: Numbers
    day_first: bool | None
    kind: Literal["dates"] = "dates"

    @classmethod
    def fit(cls, name: str, column: pd.Series, origin: str) -> Self:
        day_first = is_day_first(column, origin)
        return cls(name, Numbers.fit(name, read_dates(column, origin, day_first)), day_first)

    def parse(self, column: pd.Series, origin: str) -> NDArray[np.float64]:
        return read_dates(column, origin, self.day_first).to_numpy()

    def features(self, values: NDArray[np.float64]) -> Features:
        angles = 2 * np.pi * values[:, None] / _PERIODS
        cycles = np.nan_to_num(np.hstack([np.sin(angles), np.cos(angles)]))
        return np.hstack([self.days.features(values), cycles], dtype=np.float32)

    @staticmethod
    def phases(values: NDArray[np.float64]) -> dict[str, Any]:
        return dict(zip(("in_year", "in_week", "in_day"), values % _PERIODS[:, None], strict=True))


@dataclass(frozen=True)
class Categories:
    """One-hot. A category that training did not have, or had too rarely, is all zeros."""

    name: str
    categories: tuple[str, ...]
    kind: Literal["categories"] = "categories"

    @classmethod
    def fit(cls, name: str, column: pd.Series, most: int = MAX_CATEGORIES) -> Self:
        counts = pd.Series(as_categories(column)).value_counts()
        return cls(name, tuple(sorted(counts.index[:most])))

    def parse(self, column: pd.Series, origin: str) -> pd.Categorical:
        """A value that differs from a category only in letter case is that category."""
        values, known = as_categories(column), set(self.categories)
        folded = {name.casefold(): name for name in self.categories}
        names = [n if n in known else folded.get(n.casefold(), n) for n in values.categories]
        unseen = [name for name in dict.fromkeys(names) if name not in known]
        every = pd.Index([*self.categories, *unseen])
        return pd.Categorical.from_codes(every.get_indexer(names)[values.codes], every)

    def unseen(self, values: pd.Categorical) -> dict[str, int]:
        """The rows of each value that has no input of its own."""
        return values.value_counts().iloc[len(self.categories) :].to_dict()

    def features(self, values: pd.Categorical) -> Features:
        return (values.codes[:, None] == np.arange(len(self.categories))).astype(np.float32)


@dataclass(frozen=True)
class Text:
    """Hashed words, word pairs and runs of letters. Where an encoder reads it, there are none."""

    name: str
    hashed: bool
    kind: Literal["text"] = "text"

    def parse(self, column: pd.Series, origin: str) -> NDArray[np.object_]:
        return column.astype("str").fillna("").str.strip().to_numpy(object)

    def features(self, values: NDArray[np.object_]) -> Features:
        if not self.hashed:
            return np.zeros((len(values), 0), np.float32)
        from sklearn.base import clone
        from sklearn.feature_extraction.text import HashingVectorizer

        words = HashingVectorizer(n_features=_HASHED_WIDTH, ngram_range=(1, 2), dtype=np.float32)
        letters = clone(words).set_params(analyzer="char_wb", ngram_range=(4, 4))
        return np.hstack([each.transform(values).toarray() for each in (words, letters)])


Column = Numbers | Dates | Categories | Text


def fit_column(name: str, column: pd.Series, origin: str, columns: int, model: Model) -> Column:
    first = column.first_valid_index()
    if first is not None and isinstance(column[first], np.ndarray | dict | list | bytes):
        raise HoldfairError(
            f"Column {name!r} of {origin} holds lists, records or bytes. "
            "Give each number a column of its own, or --ignore the column."
        )
    if holds_dates(column):
        return Dates.fit(name, column, origin)
    values, stray = read_numbers(column, origin)
    # A few stray words among numbers are typing errors, which `Numbers.parse` names.
    if values.notna().sum() > 9 * stray.sum():
        piecewise = columns <= _MOST_COLUMNS_FOR_PIECES and not model.bins_numbers
        return replace(
            Numbers.fit(name, values, piecewise), decimal_comma=has_decimal_comma(column)
        )
    return Categories.fit(name, column, _most_categories(model))


def warn_of_cut_categories(train: Rows, columns: Iterable[Column], model: Model) -> None:
    most = _most_categories(model)
    full = [c.name for c in columns if isinstance(c, Categories) and len(c.categories) == most]
    if cut := [name for name in full if len(as_categories(train.column(name)).categories) > most]:
        log.warning(
            f"In {listing(cut, most=5)}, only the commonest {most:,} values become inputs. "
            "If a column is free text, name it with --text."
        )


def _most_categories(model: Model) -> int:
    return MAX_CATEGORIES if model.in_steps else MAX_SPARSE_CATEGORIES
