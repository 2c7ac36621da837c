"""What a column holds, and its values as that type, however a spreadsheet wrote them."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from holdfair.core.errors import HoldfairError
from holdfair.core.objects import TEXT
from holdfair.core.progress import log
from holdfair.core.values import MISSING, as_text, factorized
from holdfair.io.layout import Kind

_DAY_AND_MONTH = r"^(\d{1,2})[-/.](\d{1,2})[-/.](?:\d{4}|\d{2})\b"
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = (
    r"(?:\d{4}[-/.]\d{1,2}[-/.]\d{1,2}|\d{1,2}[-/.]\d{1,2}[-/.](?:\d{4}|\d{2})"
    rf"|\d{{1,2}}[- ]{_MONTH}[-, ]+\d{{2,4}}|{_MONTH} \d{{1,2}},? \d{{4}})(?:[ t]\d.*)?"
)
_SURVEYED = 1000
_MILLISECONDS = 1e11  # larger numbers are read as Unix times in milliseconds (from 1973 on)
_THOUSANDS = r"[-+]?\d{1,3}(?:,\d{3})+(?:\.\d+)?(?:e-2)?"
_THOUSANDS_POINTS = r"[-+]?[1-9]\d{0,2}(?:\.\d{3})+"
_DECIMAL_COMMA = r"[-+]?(?:\d+|\d{1,3}(?:\.\d{3})+),\d+(?:e[-+]?\d+)?"
_SPACE = "[ \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}]"
_RESPELLINGS = {
    "^true$": "1",
    "^false$": "0",
    "^\N{MINUS SIGN}": "-",
    f"{_SPACE}?[$€£¥]{_SPACE}?": "",
    r"^\((\d[^()]*)\)$": r"-\1",
    r"^(\d[^-]*)-$": r"-\1",
    f"{_SPACE}(\\d{{3}})\\b": r"\1",
    f"{_SPACE}?%$": "e-2",
}
_CODE = r"[A-Za-z]{1,2}-?\d[\w.]*"  # such as the diagnosis V57


def holds_dates(column: pd.Series) -> bool:
    """Whether over 90% of the values are dates. `read_dates` names the rest as typing errors."""
    text = _text(column.dropna().head(_SURVEYED), "nat").dropna()
    return bool(len(text)) and text.str.fullmatch(_DATE).mean() > 0.9


def is_day_first(column: pd.Series, origin: str, otherwise: bool | None = None) -> bool | None:
    """Whether the day comes first in dates such as 03/04/2020, or `otherwise` if none shows it."""
    if pd.api.types.is_datetime64_any_dtype(column):
        return otherwise
    text = _text(pd.Series(column.unique()))
    text = text[text.str.match(_DAY_AND_MONTH, na=False)]  # which is much faster than extracting
    pairs = text.str.extract(_DAY_AND_MONTH).dropna().astype(int)
    day_first, month_first = (pairs > 12).any()
    if day_first != month_first:
        return bool(day_first)
    unclear = pairs.index[pairs[0] != pairs[1]]
    if len(unclear) and (day_first or otherwise is None):
        raise HoldfairError(
            f"In column {column.name!r} of {origin}, dates such as {text[unclear[0]]!r} could have "
            "the day or the month first. Save them as 2020-12-31, or --ignore the column."
        )
    return otherwise


def read_dates(column: pd.Series, origin: str, day_first: bool | None) -> pd.Series:
    """Days since 1970, in UTC. `day_first` settles only what the column itself leaves open."""
    if pd.api.types.is_datetime64_any_dtype(column):
        return _days(pd.to_datetime(column, utc=True))
    if (numbers := plain_numbers(column)) is not None and _MILLISECONDS < numbers.max() < 1e13:
        return numbers // 1000 / 86_400  # as pandas writes a date in JSON
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    text = _text(pd.Series(distinct), "nat")
    written = text.where(text.str.fullmatch(_DATE, na=False)).str.upper()
    days = _days(pd.to_datetime(written, format="ISO8601", errors="coerce", utc=True))
    if (rest := written[days.isna()].dropna()).size:
        first = bool(is_day_first(rest.rename(column.name), origin, day_first))
        with warnings.catch_warnings(action="ignore"):  # about a first date that has a month's name
            read = pd.to_datetime(rest, format="mixed", dayfirst=first, errors="coerce", utc=True)
        days[rest.index] = _days(read)
        is_short = ~rest.str.contains(r"\d{4}")
        doubtful = (read > pd.Timestamp.now("UTC")) | rest.str.match(r"\d\d-\d\d-\d\d")
        if len(short := rest[is_short & doubtful]):
            raise HoldfairError(
                f"In column {column.name!r} of {origin}, the year of {short.iloc[0]!r} is unclear. "
                "Save the dates with four-digit years, as 2020-12-31."
            )
    if (stray := (days.isna() & text.notna()).to_numpy()[codes]).any():
        row = column.index[stray.argmax()]
        raise HoldfairError(
            f"Column {column.name!r} of {origin} holds dates, but row {row + 1} has "
            f"{str(column[row])!r}. Write a date such as 2020-12-31 there. If it means no date, "
            "say so with --missing."
        )
    return pd.Series(days.to_numpy()[codes], column.index)


def _text(column: pd.Series, *marks: str) -> pd.Series:
    text = column.astype(TEXT).str.strip().str.lower()
    return text.mask(text.isin([*MISSING, *marks]))


def _days(moments: pd.Series) -> pd.Series:
    seconds = moments.dt.tz_localize(None).to_numpy("datetime64[s]") - np.datetime64(0, "s")
    return pd.Series(seconds / np.timedelta64(1, "D"), moments.index)


def read_numbers(
    column: pd.Series, origin: str, decimal_comma: bool | None = None
) -> tuple[pd.Series, pd.Series]:
    """The column's numbers, and a mask of the values that are neither numbers nor missing.

    `decimal_comma` settles only what the column itself leaves open, such as `52,000`.
    """
    if decimal_comma and _has_only_thousands_points(column):
        column = column.astype(TEXT).str.replace(".", "", regex=False)
    if (values := plain_numbers(column)) is not None:
        return values.mask(stray) if (stray := np.isinf(values)).any() else values, stray
    codes, distinct = pd.factorize(column.astype(TEXT), use_na_sentinel=False)
    text = _respelled(pd.Series(distinct, name=column.name))
    missing, text = text.isna(), _without_commas(text, origin, decimal_comma)
    # `to_numeric` finds the numbers, but only `astype` rounds them as Parquet's writers did.
    values = text.where(pd.to_numeric(text, errors="coerce").notna()).astype("float64")
    finite = np.isfinite(values)
    parts = values.where(finite), ~finite & ~missing
    values, stray = (part.iloc[codes].set_axis(column.index) for part in parts)
    return values, stray


def plain_numbers(column: pd.Series) -> pd.Series | None:
    """The column as floats, if it needs no respelling."""
    if pd.api.types.is_numeric_dtype(column):
        return column if column.dtype == np.float64 else column.astype("float64")
    with suppress(pa.ArrowException, OverflowError):
        sample = column.iloc[:: len(column) // 100 + 1]  # a cast that fails is slow
        marks = {each for each in sample if isinstance(each, str) and each.lower() in MISSING}
        for part in sample, column:
            numbers = pa.array(part.mask(part.isin(marks)) if marks else part).cast(pa.float64())
        return pd.Series(numbers.to_numpy(zero_copy_only=False), column.index, name=column.name)
    return None


def has_decimal_comma(column: pd.Series) -> bool | None:
    """Whether a column's commas mark decimals or thousands, or None if it does not show."""
    if pd.api.types.is_numeric_dtype(column):
        return None
    thousands, decimal = _comma_readings(_respelled(_holding(column, ",")))
    return None if thousands == decimal else decimal


def only_numbers(
    column: pd.Series, origin: str, decimal_comma: bool | None = None, read: pd.Series | None = None
) -> pd.Series:
    """Missing values are NaN, and anything else is refused. `read` has any `plain_numbers`."""
    values, stray = read_numbers(column if read is None else read, origin, decimal_comma)
    if stray.any():
        row = stray.idxmax()
        raise HoldfairError(
            f"Column {column.name!r} of {origin} should hold numbers, but row {row + 1} has "
            f"{str(column.loc[row])!r}. If that means no value, say so with --missing. If the "
            f"column holds codes, give --type {column.name}=category. Otherwise correct the row."
        )
    if not (decimal_comma or pd.api.types.is_numeric_dtype(column)):
        _warn_of_thousands_points(column.head(2000).astype(TEXT), origin)
    return values


def is_marked(column: pd.Series, marks: Sequence[str]) -> NDArray[np.bool_]:
    """Whether each value is one of the marks: as a word in any case, or as a number."""
    codes, distinct = pd.factorize(as_text(column), use_na_sentinel=False)
    text = pd.Series([*marks, *distinct], dtype=TEXT).str.lower()
    numbers = pd.to_numeric(text.str.replace(r",(\d\d?)$", r".\1", regex=True), errors="coerce")
    is_mark = text.isin(text[: len(marks)]) | numbers.isin(numbers[: len(marks)].dropna())
    return is_mark.to_numpy(bool)[len(marks) :][codes]


def banded(column: pd.Series, edges: tuple[float, ...], origin: str) -> pd.Series:
    """Cut numbers into named bands. An edge belongs to the band above it."""
    ends = [f"{edge:.15g}" for edge in edges]
    names = [
        f"under {ends[0]}",
        *(f"{a} to under {b}" for a, b in pairwise(ends)),
        f"{ends[-1]} and over",
    ]
    bands = pd.cut(only_numbers(column, origin), [-np.inf, *edges, np.inf], False, names)
    return bands.rename(column.name)


def _holding(column: pd.Series, sign: str) -> pd.Series:
    text = column.astype(TEXT)
    return text[text.str.contains(sign, regex=False, na=False)]


def _respelled(text: pd.Series) -> pd.Series:
    text = _text(text)
    for written, respelled in _RESPELLINGS.items():
        text = text.str.replace(written, respelled, regex=True)
    return text


def _has_only_thousands_points(column: pd.Series) -> bool:
    """Whether every point could mark thousands, as in `2.143` and `1.506`, but not `2.14`."""
    if pd.api.types.is_numeric_dtype(column):
        return False
    pointed = _holding(column, ".")
    return bool(len(pointed) and pointed.str.fullmatch(_THOUSANDS_POINTS).all())


def _warn_of_thousands_points(text: pd.Series, origin: str) -> None:
    if _has_only_thousands_points(text) and text.str.fullmatch(r"-?\d{2,3}", na=False).any():
        log.warning(
            "In column %r of %s, the point in %r is read as a decimal point. "
            "If it marks thousands, save the column without it.",
            text.name,
            origin,
            _holding(text, ".").iloc[0],
        )


def _comma_readings(with_comma: pd.Series) -> tuple[bool, bool]:
    """Whether every comma could mark thousands, and whether every one could mark decimals."""
    thousands = with_comma.str.fullmatch(_THOUSANDS).all() and not with_comma.str.match("-?0").any()
    return bool(thousands), bool(with_comma.str.fullmatch(_DECIMAL_COMMA).all())


def _without_commas(text: pd.Series, origin: str, decimal_comma: bool | None) -> pd.Series:
    if (with_comma := _holding(text, ",")).empty:
        return text
    thousands, decimal = _comma_readings(with_comma)
    if thousands and decimal and decimal_comma is None:
        raise HoldfairError(
            f"In column {text.name!r} of {origin}, the comma in {with_comma.iloc[0]!r} could mark "
            "thousands or decimals. Save the column with decimal points and no separators."
        )
    if decimal and (decimal_comma or not thousands):
        text = text.str.replace(r"\.(\d{3})\b", r"\1", regex=True)
        return text.str.replace(",", ".")
    return text.str.replace(",", "") if thousands else text


class ColumnType(NamedTuple):
    """A column's type in the training rows. Its conventions settle what other files leave open."""

    kind: Kind | Literal["text"]
    decimal_comma: bool | None = None
    day_first: bool | None = None


class Typed(NamedTuple):
    """Numbers, and dates as days since 1970, are float64. Blanks are missing in every kind."""

    type: ColumnType
    values: pd.Series
    people: NDArray[np.uint64] | None = None  # whom each row is about, or 0 where that is unknown


def inferred(column: pd.Series, origin: str, kind: Kind | Literal["text"] | None = None) -> Typed:
    """Read a column as the `kind` that was stated, or else as the one that its values show."""
    is_category = isinstance(column.dtype, pd.CategoricalDtype) and not kind
    plain = plain_numbers(column) if kind in ("number", None) and not is_category else None
    if plain is not None and _are_most(np.isfinite(plain), np.isinf(plain)):
        return Typed(ColumnType("number"), only_numbers(column, origin, read=plain))
    if column.dtype == object and kind != "text":
        _refuse_nested(column, origin)
    kind = kind or ("date" if holds_dates(column) else None)
    kind = kind or ("number" if not is_category and _holds_numbers(column, origin) else "category")
    decimal_comma = has_decimal_comma(column) if kind == "number" else None
    day_first = is_day_first(column, origin) if kind == "date" else None
    return read_as(ColumnType(kind, decimal_comma, day_first), column, origin)


def read_as(wanted: ColumnType, column: pd.Series, origin: str) -> Typed:
    if wanted.kind == "number":
        return Typed(wanted, only_numbers(column, origin, wanted.decimal_comma))
    if wanted.kind == "date":
        return Typed(wanted, read_dates(column, origin, wanted.day_first))
    if wanted.kind == "text":
        return Typed(wanted, column.astype(TEXT).str.strip().mask(lambda text: text == ""))
    codes, distinct = factorized(column)
    merged, names = pd.factorize(as_text(pd.Series(distinct)))
    values = pd.Categorical.from_codes(merged[codes], names)
    return Typed(wanted, pd.Series(values, column.index, name=column.name))


def as_models_read(numbers: NDArray[np.float64]) -> NDArray[np.float64]:
    """Round to float32, as models do, so that rows match whatever digits their files kept.

    Whole numbers stay exact, since they may be times or ids.
    """
    with np.errstate(over="ignore"):
        rounded = numbers.astype(np.float32).astype(np.float64)
    np.copyto(rounded, numbers, where=numbers == np.rint(numbers))
    np.copyto(rounded, np.nan, where=np.isnan(numbers))  # NaN has many bit patterns
    return np.add(rounded, 0.0, out=rounded)  # -0.0 is 0.0


def _holds_numbers(column: pd.Series, origin: str) -> bool:
    """Whether over 90% of the values are numbers. `only_numbers` names the rest as mistyped."""
    known = column.dropna()
    sample = _text(known.iloc[:: len(known) // _SURVEYED + 1], "true", "false")
    is_word = sample.str.contains("[a-df-z]", na=False)
    if is_word.sum() > len(sample) / 2:  # trying every spelling on many distinct words is slow
        return False
    values, stray = read_numbers(column, origin)
    if not _are_most(values.notna(), stray):
        return False
    strays = column[stray].astype(TEXT).str.strip()
    if len(strays) < 2 or not strays.str.fullmatch(_CODE).all():
        return True
    log.info(
        "%s: %r holds codes such as %r, read as categories.", origin, column.name, strays.iloc[0]
    )
    return False


def _are_most(is_number: pd.Series, is_stray: pd.Series) -> bool:
    return is_number.sum() > 9 * is_stray.sum()


def _refuse_nested(column: pd.Series, origin: str) -> None:
    if set(map(type, column)) & {np.ndarray, dict, list, tuple, bytes}:
        raise HoldfairError(
            f"Column {column.name!r} of {origin} holds lists, records or bytes. "
            "Give each number a column of its own, or --ignore the column."
        )
