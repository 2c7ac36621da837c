"""Values in a column of labels that are no classes: marks for "no label", and measurements."""

from collections.abc import Collection
from typing import Literal

import numpy as np
import pandas as pd

from holdfair.core.errors import HoldfairError, listing
from holdfair.core.objects import TEXT
from holdfair.core.progress import log
from holdfair.core.values import MISSING

_SENTINELS = "-99", "-100", "-999", "-9999"
_RARE = 0.02  # of the rows
_MOST_FRACTIONAL_CLASSES = 20  # half stars out of ten


def refuse_unlabelled(
    labels: pd.Categorical,
    column: str,
    places: pd.Index | None = None,
    predicted: Collection[str] | None = None,
) -> None:
    """A mark for "no label" would be one more class, and can hide a gap between groups.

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
    """Ids of classes are whole and follow one another. A measurement has fractions, or gaps."""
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
    """By the others: `NA` is a mark among numbers, and may be one of the continents."""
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
