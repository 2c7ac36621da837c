"""Labels and groups: one spelling from every file type, and labels that are no classes."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from itertools import permutations
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from holdfair.core.errors import HoldfairError, listing
from holdfair.core.objects import TEXT, to_column
from holdfair.core.progress import log

BLANK = "(blank)"
# How people and programs write "no value", in lower case. Each may also be a real category.
MISSING = ("", "?", "-", ".", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n")

# What writers add to a value: `.0` once its column has passed through floats, midnight to a day,
# and the quote that keeps a spreadsheet from running it.
_ADDED = re.compile(r"^(-?\d+)(?:\.0+|,00?)$|^(\d{4}-\d\d-\d\d)[ T]00:00:00$|^'([-=+@])")
_COMBINING = "[\u0300-\u036f\u1100-\u11ff\u3099\u309a]"  # macOS writes é as two characters
_MAY_BE_RESPELLED = r"[.,]0+$|00:00:00$|^'|^(?i:true|false)$|" + _COMBINING
_SENTINELS = "-99", "-100", "-999", "-9999"
_RARE = 0.02  # of the rows
_MOST_FRACTIONAL_CLASSES = 20  # enough for ratings out of ten in half steps


def name_of(value: object) -> str:
    """The one spelling of a class, a group or an id. `NA` is a name, and `01` is not `1`."""
    if pd.isna(value):
        return BLANK
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    text = _ADDED.sub(r"\1\2\3", unicodedata.normalize("NFC", str(value).strip()))
    # Python, spreadsheets and databases each write booleans in their own case.
    return text.lower() if text.lower() in ("true", "false") else text or BLANK


def as_categories(values: Any) -> pd.Categorical:
    """Name each value, in natural order. Missing and empty values are all named `BLANK`."""
    codes, distinct = factorized(to_column(values, "groups"))
    names = [name_of(value) for value in distinct]
    ordered = in_natural_order(names)
    return pd.Categorical.from_codes(pd.Index(ordered).get_indexer(names)[codes], ordered)


def places_among(known: Sequence[str], names: Iterable[str]) -> NDArray[np.int64]:
    """Each name's position, or -1. `true` matches 1, and so does an older run's class `1.0`."""
    places = {name_of(name): place for place, name in enumerate(known)}
    for pair, other in permutations([("0", "1"), ("false", "true")]):
        if set(places) == set(pair):
            places |= dict(zip(other, map(places.__getitem__, pair), strict=True))
    places |= {name: place for place, name in enumerate(known)}
    return np.array([places.get(name, -1) for name in names], np.int64)


def folded(name: str) -> str:
    """A category without case or leading zeros, both of which a spreadsheet may have changed."""
    return re.sub(r"^0+(\d+)$", r"\1", name_of(name).casefold())


def factorized(column: pd.Series) -> tuple[NDArray[np.int64], Any]:
    """Each row's place among the distinct values, of which one may be missing."""
    try:
        codes, distinct = pd.factorize(column, use_na_sentinel=False)
    except (TypeError, NotImplementedError):
        row = next((i for i, cell in enumerate(column) if not pd.api.types.is_scalar(cell)), 0)
        raise HoldfairError(
            f"{column.name!r} holds lists or records, as in row {row + 1} (counting from 1). "
            "Give each row one value."
        ) from None
    # An index would widen the 0.1 of a float32 to 0.10000000149.
    return codes, distinct.to_numpy() if distinct.dtype == np.float32 else distinct


def in_natural_order(names: Iterable[str]) -> list[str]:
    """The distinct names: numbers by value, then words, then the blank."""

    def key(name: str) -> tuple[bool, float, str]:
        is_number = name.removeprefix("-").replace(".", "", 1).isdecimal()
        return name == BLANK, float(name) if is_number else np.inf, name

    return sorted(set(names), key=key)


def as_text(column: pd.Series) -> pd.Series:
    """Each value's `name_of`, with blanks missing. It is fast where every value is distinct."""
    if pd.api.types.is_float_dtype(column):
        column = column.convert_dtypes()  # one missing value turns integers into floats
    text = column.astype(TEXT).str.strip()
    if (odd := text.str.contains(_MAY_BE_RESPELLED, na=False)).any():
        text[odd] = [name_of(value) for value in text[odd]]
    return text.mask(text == "")


def id_hashes(column: pd.Series) -> NDArray[np.uint64]:
    """A number for each id, which is the same in every file, or 0 for a blank."""
    names = as_text(column)
    return np.where(names.isna(), np.uint64(0), pd.util.hash_array(names.to_numpy(object)))


def refuse_unlabelled(
    labels: pd.Categorical,
    column: str,
    places: pd.Index | None = None,
    predicted: Collection[str] | None = None,
) -> None:
    """Refuse a mark for "no label", which would become a class and could hide a gap.

    `column` says where the labels are, and `places` their rows in that file. What a model has
    `predicted` is a class. What may be either gets a warning.
    """
    shares = {name: rows / len(labels) for name, rows in labels.value_counts().items() if rows}
    suspects = set(shares).difference(() if predicted is None else predicted)
    found = {name: _judged(name, shares, predicted is not None) for name in sorted(suspects)}
    if marks := [name for name in found if found[name] == "mark"]:
        rows = np.flatnonzero(labels.isin(marks))
        row = rows[0] if places is None else places[rows[0]]
        raise HoldfairError(
            f"{column} is {labels[rows[0]]!r} in row {row + 1} ({len(rows):,} of {len(labels):,} "
            "rows, counting from 1), which is no label. Label those rows, drop them, or name the "
            "mark with --unlabelled. If it is a class, rename it, as with --rename."
        )
    if doubtful := [name for name in found if found[name] == "doubtful"]:
        log.warning(
            "%s holds %s, which counts as a class of its own. If it means that a row has no "
            "label, or is mistyped, label or drop those rows.",
            column,
            listing(doubtful),
        )


def refuse_measurement(given: pd.Series, labels: pd.Categorical, column: str) -> None:
    """Refuse numbers with fractions or wide gaps, since class ids are whole and consecutive."""
    counts = labels.value_counts().loc[lambda rows: rows > 0]
    numbers = pd.to_numeric(pd.Index(counts.index.tolist()), errors="coerce")
    is_few = len(counts) <= min(_MOST_FRACTIONAL_CLASSES, max(len(labels) / 2, 5))
    if is_few or numbers.isna().any() or isinstance(given.dtype, pd.CategoricalDtype):
        return
    is_scattered = np.ptp(numbers) >= len(numbers) > _MOST_FRACTIONAL_CLASSES and counts.min() == 1
    is_float = given.head(100).astype(TEXT).str.contains(".", regex=False, na=False).any()
    told = (
        f"a measurement, with {len(numbers):,} values from {numbers.min():g} to {numbers.max():g}, "
        "and holdfair needs classes. Cut it into classes, as with --band COL=3,7. If each value "
        "is a class, give the column the type `category`."
    )
    if (numbers % 1 > 0).any() or (is_scattered and is_float):
        raise HoldfairError(f"{column} is {told}")
    if is_scattered:
        log.warning("%s may be %s", column, told)


def _judged(
    name: str, shares: dict[str, float], is_never_predicted: bool
) -> Literal["class", "doubtful", "mark"]:
    """Judge a value by the others: `NA` means missing among numbers, but not among continents."""
    is_word_mark = name.casefold() in MISSING and "+" not in shares
    if not (is_word_mark or name in ("-1", *_SENTINELS) or len(shares) <= 4):
        return "class"
    rest = {each for each in shares if each != name and each.casefold() not in MISSING}
    is_binary = rest in ({"0", "1"}, {"-1", "1"}, {"false", "true"})
    is_rare, are_ids = shares[name] < _RARE, all(each.isdecimal() for each in rest)
    if is_word_mark or (name in _SENTINELS and name[1:] not in rest):
        if is_binary or are_ids or (len(rest) == 2 and (is_rare or is_never_predicted)):
            return "mark"
        return "class" if name.casefold() == "none" else "doubtful"
    if is_binary and is_rare and not name.lstrip("-").isdecimal():
        return "mark"
    is_apart = (name == "-1" and are_ids and "0" in rest) or (is_binary and name not in ("0", "2"))
    return "doubtful" if is_apart or (is_binary and is_rare) else "class"
