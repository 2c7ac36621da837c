"""A table's input columns as features, encoded alike in every split."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from holdfair.core.errors import HoldfairError
from holdfair.core.progress import log
from holdfair.core.values import as_categories

MAX_CATEGORIES = 200
_FEW_CATEGORIES = 20
_MISSING = ("", "?", "-", "na", "n/a", "#n/a", "nan", "null", "none")
_THOUSANDS = r"[-+]?\d{1,3}(?:,\d{3})+(?:\.\d+)?"
_THOUSANDS_POINTS = r"[-+]?[1-9]\d{0,2}(?:\.\d{3})+"
# As spreadsheets write numbers: a typographic minus, (5) or 5- for -5, and spaces in thousands.
_RESPELLINGS = {
    "^\N{MINUS SIGN}": "-",
    r"^\((\d[^()]*)\)$": r"-\1",
    r"^(\d[^-]*)-$": r"-\1",
    "[ \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}](\\d{3})\\b": r"\1",
}
_DECIMAL_COMMA = r"[-+]?(?:\d+|\d{1,3}(?:\.\d{3})+),\d+(?:[eE][-+]?\d+)?"


@dataclass(frozen=True)
class Numbers:
    """Standardised, with a second feature that marks missing values if training had any."""

    name: str
    mean: float
    scale: float
    has_missing: bool
    kind: Literal["numbers"] = "numbers"

    @classmethod
    def fit(cls, name: str, values: pd.Series) -> Self:
        scale = float(values.std(ddof=0)) or 1.0
        return cls(name, float(values.mean()), scale, bool(values.isna().any()))

    def parse(self, column: pd.Series, origin: str) -> pd.Series:
        values, stray = _read_numbers(column, origin)
        if stray.any():
            row = int(stray.to_numpy().argmax())
            raise HoldfairError(
                f"Column {self.name!r} of {origin} holds numbers, but row {row + 1} has "
                f"{str(column.iloc[row])!r}. Write a finite number there, or leave it empty."
            )
        return values

    def features(self, values: pd.Series) -> NDArray[np.float32]:
        # The clip keeps one wild value from swamping the other inputs.
        standard = ((values - self.mean) / self.scale).fillna(0).clip(-20, 20)
        parts = [standard, values.isna()] if self.has_missing else [standard]
        return np.stack(parts, axis=1).astype(np.float32)


@dataclass(frozen=True)
class Categories:
    """One-hot. A category that training did not have, or had too rarely, is all zeros."""

    name: str
    categories: tuple[str, ...]
    kind: Literal["categories"] = "categories"

    @classmethod
    def fit(cls, name: str, column: pd.Series) -> Self:
        counts = pd.Series(as_categories(column)).value_counts()
        if len(counts) > MAX_CATEGORIES:
            log.warning(
                "Column %r has %d different values; only the commonest %d become inputs. "
                "If it is an id, a date or free text, remove it.",
                name,
                len(counts),
                MAX_CATEGORIES,
            )
        elif len(counts) > max(len(column) / 2, _FEW_CATEGORIES):
            log.warning(
                "Column %r is read as categories, and most rows have one of their own. "
                "If it is an id, a date or free text, remove it or turn it into plain numbers.",
                name,
            )
        return cls(name, tuple(sorted(counts.index[:MAX_CATEGORIES])))

    def parse(self, column: pd.Series, origin: str) -> pd.Series:
        values = as_categories(column)
        if unseen := int((~values.isin(self.categories)).sum()):
            log.info("%s: %d rows have a %r that is not an input.", origin, unseen, self.name)
        return pd.Series(values)

    def features(self, values: pd.Series) -> NDArray[np.float32]:
        codes = pd.Index(self.categories).get_indexer(values)
        return (codes[:, None] == np.arange(len(self.categories))).astype(np.float32)


Column = Numbers | Categories


def fit_column(name: str, column: pd.Series, origin: str) -> Column:
    present = column.dropna()
    if len(present) and isinstance(present.iloc[0], np.ndarray | dict | list | bytes):
        raise HoldfairError(
            f"Column {name!r} of {origin} holds lists, records or bytes. "
            "Give each number a column of its own, or remove the column."
        )
    values, stray = _read_numbers(column, origin)
    # A few stray words among numbers are typing errors, which `Numbers.parse` names.
    if values.notna().sum() > 9 * stray.sum():
        return Numbers.fit(name, values)
    return Categories.fit(name, column)


def _read_numbers(column: pd.Series, origin: str) -> tuple[pd.Series, pd.Series]:
    """The column's numbers, and a mask of the values that are neither numbers nor missing."""
    if pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column):
        values, missing = column.astype("float64"), column.isna()
    else:
        text = column.astype("str").str.strip()
        missing = text.isna() | text.str.lower().isin(_MISSING)
        text = text.mask(missing)
        for written, plain in _RESPELLINGS.items():
            text = text.str.replace(written, plain, regex=True)
        _warn_of_thousands_points(text, origin)
        text = _without_commas(text, origin)
        # `to_numeric` finds the numbers, but only `astype` rounds them as Parquet's writers did.
        values = text.where(pd.to_numeric(text, errors="coerce").notna()).astype("float64")
    finite = np.isfinite(values)
    return values.where(finite), ~finite & ~missing


def _warn_of_thousands_points(text: pd.Series, origin: str) -> None:
    """Whole numbers beside `2.143` and `1.506`, and never a `2.14`, suggest thousands."""
    pointed = text[text.str.contains(".", regex=False)]
    is_whole = text.str.fullmatch(r"-?\d{2,3}")
    if len(pointed) and is_whole.any() and pointed.str.fullmatch(_THOUSANDS_POINTS).all():
        log.warning(
            "In column %r of %s, the point in %r is read as a decimal point. "
            "If it marks thousands, save the column without it.",
            text.name,
            origin,
            pointed.iloc[0],
        )


def _without_commas(text: pd.Series, origin: str) -> pd.Series:
    with_comma = text[text.str.contains(",", regex=False)]
    if with_comma.empty:
        return text
    thousands = with_comma.str.fullmatch(_THOUSANDS).all() and not with_comma.str.match("-?0").any()
    decimal = with_comma.str.fullmatch(_DECIMAL_COMMA).all()
    if thousands and decimal:
        raise HoldfairError(
            f"In column {text.name!r} of {origin}, the comma in {with_comma.iloc[0]!r} could mark "
            "thousands or decimals. Save the column with decimal points and no separators."
        )
    if decimal:
        text = text.str.replace(r"\.(\d{3})(?=[.,]|$)", r"\1", regex=True)
        return text.str.replace(",", ".")
    return text.str.replace(",", "") if thousands else text
