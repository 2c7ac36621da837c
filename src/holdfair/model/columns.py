"""A table's input columns as features, encoded alike in every split.

`compact` takes a column's typed values, and `Expanding` gives them in the form that a model reads.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from holdfair.core.errors import listing
from holdfair.core.progress import log
from holdfair.core.settings import ModelSpec, Settings
from holdfair.core.values import as_categories, folded
from holdfair.io.column_types import ColumnType, Typed
from holdfair.io.rows import Rows

# A term's column is its hash, so a text is read once for all fits, and no vocabulary is stored.
# There are so many columns that two terms hardly ever share one. Words take the first half.
TERMS = 2**30
Features = NDArray[np.float32]

MAX_CATEGORIES = 200  # for a network, which reads them one-hot
MAX_SPARSE_CATEGORIES = 10_000
FEWEST_PEOPLE = 3  # a stored value must be shared by this many people, to protect privacy
_FEWEST_ROWS_FOR_UNITS, _SURVEYED_FOR_UNITS = 20, 2000
_MOST_SHIFT, _MOST_GROWTH = 3, 10  # drift limits: the median's shift in scales; the size's ratio
_FEW_VALUES = 32
_FEWEST_ROWS_FOR_PIECES = 5000
_MOST_COLUMNS_FOR_PIECES = 100  # a wider table is likely an embedding, and would grow too wide
_PIECES = 16
_HEAVY_TAIL = 2  # a column is heavy-tailed if its standard deviation is this many robust ones
_SURVEYED = 100_000
_PERIODS = np.array([365.2425, 7, 1])  # in days
_HASHED_WIDTH = 2048
_ROWS_AT_ONCE = 2000
_MOST_DENSE_CATEGORIES = 200


def term_counts(texts: NDArray[np.object_]) -> Any:
    from sklearn.feature_extraction.text import HashingVectorizer

    counting = {"n_features": TERMS // 2, "alternate_sign": False, "norm": None, "dtype": "float32"}
    words = HashingVectorizer(ngram_range=(1, 2), token_pattern=r"\w+|[^\w\s]", **counting)
    letters = HashingVectorizer(analyzer="char_wb", ngram_range=(2, 5), **counting)
    # Runs of letters end at spaces, so each distinct word's need be counted only once.
    pieces = [text.split() or [""] for text in texts]
    ends = np.cumsum([0, *map(len, pieces)], dtype=np.int32)
    codes, distinct = pd.factorize(np.array([*chain(*pieces)], object))
    in_texts = sparse.csr_array((np.ones(len(codes), "f4"), codes.astype(np.int32), ends))
    of_words = letters.transform(distinct)
    hashes, columns = np.unique(of_words.indices, return_inverse=True)  # renumber 2**29 columns
    entries = of_words.data, columns.astype(np.int32), of_words.indptr
    of_words, parts = sparse.csr_array(entries, (len(distinct), len(hashes))), []
    for rows in batches_of_rows(len(texts)):
        runs = (in_texts[rows] @ of_words).sorted_indices()
        entries = runs.data, hashes[runs.indices], runs.indptr
        runs = sparse.csr_array(entries, (runs.shape[0], TERMS // 2))
        parts.append(sparse.hstack([words.transform(texts[rows]), runs], format="csr"))
    return sparse.vstack(parts, format="csr")


def batches_of_rows(rows: int) -> list[slice]:
    """Work on counts of terms takes several times their memory, so it is done a part at a time."""
    return [slice(start, start + _ROWS_AT_ONCE) for start in range(0, rows or 1, _ROWS_AT_ONCE)]


@dataclass(frozen=True)
class Numbers:
    """Standardised, with a feature that marks missing values if training had any.

    Where outliers or a heavy tail would squeeze the other values together, the column is
    `squashed`: centred on its median, scaled by its usual deviation, and passed through asinh.
    In a large table, piecewise-linear encoding between `edges` lets a network find thresholds as
    trees do (Gorishniy et al., 2022). Trees read the numbers within `bounds`, because LightGBM
    stores the least and the greatest that it is given.
    """

    name: str
    mean: float
    scale: float
    has_missing: bool
    edges: tuple[float, ...] = ()
    decimal_comma: bool | None = field(default=None, compare=False)
    squashed: bool | None = None
    bounds: tuple[float, float] | None = None
    kind: Literal["numbers"] = "numbers"

    @classmethod
    def fit(cls, name: str, typed: Typed, piecewise: bool = True) -> Self:
        values, held = typed.values, np.sort(_once_for_each_person(typed).dropna().to_numpy())
        blanks = bool(values.isna().any())
        if len(held) < FEWEST_PEOPLE:
            return cls(name, 0.0, 1.0, blanks, bounds=(0.0, 0.0))
        edges: Any = []
        if piecewise and len(values) >= _FEWEST_ROWS_FOR_PIECES and values.nunique() > _FEW_VALUES:
            # Half of the edges ignore repeats, or a column of mostly zeros would get none.
            both = values.dropna(), values.dropna().unique()
            edges = np.unique([np.quantile(each, np.linspace(0, 1, _PIECES + 1)) for each in both])
        edges = tuple(sorted({_anonymous(edge, held) for edge in edges}))
        centre, scale, squashed = _centre_and_scale(values)
        centre = _anonymous(centre, held) if squashed else centre
        bounds = _anonymous(held[0], held), _anonymous(held[-1], held)
        return cls(name, centre, scale, blanks, edges, squashed=squashed or None, bounds=bounds)

    @property
    def type(self) -> ColumnType:
        return ColumnType("number", self.decimal_comma)

    def compact(self, values: pd.Series) -> NDArray[np.float64]:
        self._warn_of_other_units(values.iloc[:: len(values) // _SURVEYED_FOR_UNITS + 1].dropna())
        return values.to_numpy() + 0.0  # -0.0 is 0.0

    def _warn_of_other_units(self, sample: pd.Series) -> None:
        values = sample.to_numpy()
        if np.count_nonzero(values) < _FEWEST_ROWS_FOR_UNITS:
            return
        centre, scale, _ = _centre_and_scale(sample)
        scale *= np.ptp(values) > 0
        growth = np.hypot(centre, scale) / np.hypot(self.mean, self.scale)
        shift = abs(np.median(values) - self.mean) / self.scale
        # Small whole numbers suggest the first rows of a sorted table, not a change of units.
        has_shrunk = growth < 1 / _MOST_GROWTH and (values % 1).any()
        if has_shrunk or growth > _MOST_GROWTH or shift > _MOST_SHIFT:
            log.warning(
                "Column %r may be in other units than in training: it has about %.4g ± %.3g, "
                "where training had %.4g ± %.3g. If so, convert it, or predictions will be wrong.",
                *(self.name, centre, scale, self.mean, self.scale),
            )

    def features(self, values: NDArray[np.float64]) -> Features:
        missing = np.isnan(values)[:, None]
        known, edges = np.where(missing, self.mean, values[:, None]), np.array(self.edges)
        standard = (known - self.mean) / self.scale
        # The clip keeps one wild value in a later file from swamping the other inputs.
        standard = (np.arcsinh(standard) if self.squashed else standard).clip(-20, 20)
        pieces = ((known - edges[:-1]) / np.diff(edges)).clip(0, 1) - 0.5
        return np.hstack([standard, pieces, missing[:, : self.has_missing]], dtype=np.float32)


@dataclass(frozen=True)
class Dates:
    """The moment as a number, and where it falls in the year, the week and the day."""

    name: str
    days: Numbers
    day_first: bool | None
    kind: Literal["dates"] = "dates"

    @property
    def type(self) -> ColumnType:
        return ColumnType("date", day_first=self.day_first)

    def compact(self, values: pd.Series) -> NDArray[np.float64]:
        return values.to_numpy()

    def features(self, values: NDArray[np.float64]) -> Features:
        angles = 2 * np.pi * values[:, None] / _PERIODS
        cycles = np.nan_to_num(np.hstack([np.sin(angles), np.cos(angles)]))
        return np.hstack([self.days.features(values), cycles], dtype=np.float32)

    @staticmethod
    def phases(values: NDArray[np.float64]) -> dict[str, Any]:
        return dict(zip(("in_year", "in_week", "in_day"), values % _PERIODS[:, None], strict=True))


@dataclass(frozen=True)
class Categories:
    """One-hot. A category that training did not have, or had for too few people, is all zeros."""

    name: str
    categories: tuple[str, ...]
    kind: Literal["categories"] = "categories"

    @classmethod
    def fit(cls, name: str, typed: Typed, most: int = MAX_CATEGORIES) -> Self:
        return cls(name, tuple(sorted(_shared_categories(typed)[:most])))

    @property
    def type(self) -> ColumnType:
        return ColumnType("category")

    def compact(self, column: pd.Series) -> pd.Categorical:
        """A value that differs from a category only in case or leading zeros is that category."""
        values, known = as_categories(column), set(self.categories)
        alike = {folded(name): name for name in self.categories}
        names = [n if n in known else alike.get(folded(n), n) for n in values.categories]
        unseen = [name for name in dict.fromkeys(names) if name not in known]
        every = pd.Index([*self.categories, *unseen])
        return pd.Categorical.from_codes(every.get_indexer(names)[values.codes], every)

    def unseen(self, values: pd.Categorical) -> dict[str, int]:
        """The rows of each value that has no input of its own."""
        return values.value_counts().iloc[len(self.categories) :].to_dict()

    def features(self, values: pd.Categorical) -> Features:
        if not self.categories:  # a network needs a feature, even one that says nothing
            return np.zeros((len(values), 1), np.float32)
        return (values.codes[:, None] == np.arange(len(self.categories))).astype(np.float32)


@dataclass(frozen=True)
class Text:
    """Hashed word and character n-grams, or no features if an encoder reads the text."""

    name: str
    hashed: bool
    kind: Literal["text"] = "text"

    @property
    def type(self) -> ColumnType:
        return ColumnType("text")

    def compact(self, values: pd.Series) -> NDArray[np.object_]:
        return values.fillna("").to_numpy(object)

    def features(self, values: NDArray[np.object_]) -> Features:
        if not self.hashed:
            return np.zeros((len(values), 0), np.float32)
        from sklearn.base import clone
        from sklearn.feature_extraction.text import HashingVectorizer

        words = HashingVectorizer(n_features=_HASHED_WIDTH, ngram_range=(1, 2), dtype=np.float32)
        letters = clone(words).set_params(analyzer="char_wb", ngram_range=(4, 4))
        return np.hstack([each.transform(values).toarray() for each in (words, letters)])


Column = Numbers | Dates | Categories | Text


def fit_column(name: str, typed: Typed, columns: int, settings: Settings) -> Column:
    kind, decimal_comma, day_first = typed.type
    if kind == "text":
        return Text(name, hashed=not settings.encoder)
    if kind == "date":
        return Dates(name, Numbers.fit(name, typed), day_first)
    if kind == "category":
        return Categories.fit(name, typed, _most_categories(settings.declared))
    piecewise = columns <= _MOST_COLUMNS_FOR_PIECES and not settings.declared.bins_numbers
    return replace(Numbers.fit(name, typed, piecewise), decimal_comma=decimal_comma)


def _once_for_each_person(typed: Typed) -> pd.Series:
    if typed.people is None:
        return typed.values
    pairs = pd.DataFrame({"person": typed.people, "value": typed.values.array})
    return typed.values[~pairs.duplicated().to_numpy() | (typed.people == 0)]


def _shared_categories(typed: Typed) -> pd.Index:
    """The categories that enough people share, commonest first. Rare ones could identify people."""
    counts = pd.Series(as_categories(_once_for_each_person(typed))).value_counts()
    return counts.index[counts >= FEWEST_PEOPLE]


def _anonymous(value: float, held: NDArray[np.float64]) -> float:
    """The value if enough people share it, and otherwise the mean of those around it.

    This is microaggregation. `held` is sorted, and has each person's values once.
    """
    first, end = held.searchsorted(value), held.searchsorted(value, "right")
    start = np.clip(first - FEWEST_PEOPLE // 2, 0, len(held) - FEWEST_PEOPLE)
    return float(value if end - first >= FEWEST_PEOPLE else held[start:][:FEWEST_PEOPLE].mean())


def _centre_and_scale(values: pd.Series) -> tuple[float, float, bool]:
    """The centre, the scale, and whether they are robust: the median and MAD, for heavy tails."""
    if values.isna().all():
        return 0.0, 1.0, False
    mean, spread = float(values.mean()), float(values.std(ddof=0))
    spread *= bool(values.max() > values.min())  # rounding gives a constant column some spread
    sample = values.iloc[:: len(values) // _SURVEYED + 1].dropna().to_numpy()
    median = float(np.median(sample)) if len(sample) else mean
    deviations = np.abs(sample - median)[sample != median]
    usual = 1.4826 * float(np.median(deviations)) if len(deviations) else spread  # as if normal
    return (median, usual, True) if spread > _HEAVY_TAIL * usual else (mean, spread or 1.0, False)


def warn_of_cut_categories(train: Rows, columns: Iterable[Column], model: ModelSpec) -> None:
    most = _most_categories(model)
    full = [c.name for c in columns if isinstance(c, Categories) and len(c.categories) == most]
    if cut := [name for name in full if len(_shared_categories(train.typed(name))) > most]:
        log.warning(
            f"In {listing(cut, most=5)}, only the commonest {most:,} values become inputs. "
            "If a column is free text, name it with --text."
        )


def _most_categories(model: ModelSpec) -> int:
    return MAX_CATEGORIES if model.in_steps else MAX_SPARSE_CATEGORIES


def place_of(feature: str) -> int:
    """Which column one of the trees' features came from."""
    return int(feature.partition("_")[0])


@dataclass(frozen=True)
class Expanding:
    """A table's compact columns. Indexing it computes those rows' dense features on demand."""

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

    def take(self, rows: NDArray[np.int64] | slice) -> Self:
        return replace(self, values=[values[rows] for values in self.values])

    @cached_property
    def table(self) -> pd.DataFrame:
        """The `arrays`, with categories marked as such."""
        table = self.arrays
        for name, codes in table.items():
            if isinstance(column := self.columns[place_of(name)], Categories):
                table[name] = pd.Categorical.from_codes(codes, range(len(column.categories)))
        return pd.DataFrame(table, copy=False)

    @property
    def arrays(self) -> dict[str, Any]:
        """For trees. Numbers are not scaled, and a category without an input has the code -1."""
        table: dict[str, Any] = {}
        for place, (column, values) in enumerate(self._pairs):
            name = f"{place}_{re.sub(r'[^0-9A-Za-z]+', '_', column.name)}"  # as LightGBM allows
            if isinstance(column, Categories):
                table[name] = np.where(values.codes < len(column.categories), values.codes, -1)
                continue
            numbers = column.days if isinstance(column, Dates) else column
            assert isinstance(numbers, Numbers)
            table[name] = values.clip(*numbers.bounds or (-np.inf, np.inf)).astype(np.float32)
            if isinstance(column, Dates):
                for period, phase in column.phases(values).items():
                    table[f"{name}_{period}"] = np.float32(phase)
        return table

    @cached_property
    def matrix(self) -> Any:
        """For a linear model. With text it is sparse, and ends in its `term_counts`."""
        categories = sum(len(c.categories) for c in self.columns if isinstance(c, Categories))
        if self.texts is None and categories <= _MOST_DENSE_CATEGORIES:
            return self[:]
        parts = [sparse.csr_array((len(self), 0), dtype=np.float32)]
        for column, values in self._pairs:
            if isinstance(column, Categories):
                shape = len(values.categories), len(column.categories)
                parts.append(sparse.eye_array(*shape, dtype="f4", format="csr")[values.codes])
            elif not isinstance(column, Text):
                parts.append(sparse.csr_array(column.features(values)))
        no_terms = sparse.csr_array((len(self), TERMS), dtype=np.float32)
        parts.append(no_terms if self.texts is None else sparse.csr_array(term_counts(self.texts)))
        return sparse.hstack(parts, format="csr")

    @property
    def _pairs(self) -> list[tuple[Column, Any]]:
        return list(zip(self.columns, self.values, strict=True))
