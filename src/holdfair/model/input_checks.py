"""Warnings about inputs: columns that leak the label, and drift from the training rows."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from holdfair.core.errors import counted, listing
from holdfair.core.progress import log
from holdfair.core.values import as_categories
from holdfair.io.rows import Rows
from holdfair.model.columns import FEWEST_PEOPLE, Column

_MOST_ROWS, _MOST_CELLS = 20_000, 4_000_000
_FEWEST_ROWS = 50
_ID_NAME = re.compile(r"(?:^|[\W_])(?i:id|uuid|key|index)$|[a-z]I[dD]$")
_MOST_ERROR_LEFT = 0.05  # of the errors made by always guessing the commonest class
_FEWEST_BLANKS = 5
_BLANK_RISE = 0.3  # over a column's share of blank rows in training
_COMMON_SHARE = 0.1  # an unseen value in more than this share of the rows suggests drift


def warn_of_leakage(train: Rows, columns: Sequence[Column], label: str | None) -> None:
    if len(train) < _FEWEST_ROWS:
        return
    surveyed = min(_MOST_ROWS, _MOST_CELLS // len(train.columns))
    rows = train.take(np.random.default_rng(0).permutation(len(train))[:surveyed]).in_memory()
    labels = as_categories(rows.grouping(label)).codes if label else None
    for column in columns:
        values = rows.typed(column.name, column.type).values
        is_category = column.kind == "categories"
        may_be_id = is_category or column.kind == "numbers"
        if may_be_id and _is_id(column.name, values, not is_category, len(train)):
            log.warning(
                "Column %r looks like an id or free text: nearly every row has its own value. "
                "Name it with --id, --text or --ignore.",
                column.name,
            )
        elif labels is not None and any(_predicts_label(v, labels) for v in _readings(values)):
            log.warning(
                "Column %r alone predicts the label almost perfectly. If it is only known once "
                "the label is, leave it out with --ignore.",
                column.name,
            )


def _is_id(name: str, values: pd.Series, is_number: bool, rows: int) -> bool:
    if values.nunique() < 0.9 * len(values):
        return False
    if not is_number or _ID_NAME.search(name):
        return True
    return bool((values % 1 == 0).all() and values.max() - values.min() < 2 * rows)


def _readings(values: pd.Series) -> Iterator[pd.Series]:
    """Discrete views of a column to test for leakage, including whether it is missing."""
    if values.hasnans:
        yield values.isna()
    if values.dtype.kind == "f" and values.nunique() > (bins := min(len(values) // 10, 200)):
        yield values.rank(method="min") * bins // len(values)
        if bins < 200:  # coarse bins can hide a threshold, so try nearest neighbours too
            known = np.sort(values.iloc[0::2])
            yield pd.Series(known.searchsorted(values).clip(max=len(known) - 1))
    else:
        yield values


def _predicts_label(values: pd.Series, labels: np.ndarray) -> bool:
    """Whether a value-to-class lookup, fitted on half the rows, is nearly perfect on the rest."""
    frame = pd.DataFrame({"value": pd.factorize(values)[0], "label": labels})
    fitted, tried = frame[0::2], frame[1::2]
    commonest = fitted.value_counts().reset_index().drop_duplicates("value").set_index("value")
    errors = (tried["value"].map(commonest["label"]) != tried["label"]).mean()
    return bool(errors < _MOST_ERROR_LEFT * (1 - tried["label"].value_counts(normalize=True).max()))


@dataclass(frozen=True)
class Drift:
    """By column, the rows that are blank, and the rows of each value that training lacked."""

    blanks: Counter[str] = field(default_factory=Counter)
    unseen: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))

    def tell(self, origin: str, rows: int, usual_blanks: Mapping[str, float]) -> None:
        shares = {name: n / rows for name, n in self.blanks.most_common() if n >= _FEWEST_BLANKS}
        if blank := [n for n in shares if shares[n] > usual_blanks.get(n, 0) + _BLANK_RISE]:
            log.warning(
                f"In {origin}, {listing(blank)} {'is' if len(blank) == 1 else 'are'} blank far "
                f"more often than in training: {blank[0]!r} in {shares[blank[0]]:.0%} of the rows, "
                f"against {usual_blanks.get(blank[0], 0):.0%}. Predictions may be little better "
                "than guesses. Check how the file was made."
            )
        if found := {name: counts for name, counts in self.unseen.items() if counts}:
            name, counts = max(found.items(), key=lambda item: item[1].total())
            others = listing([each for each in found if each != name], most=3)
            common = [value for value, n in counts.most_common() if n >= FEWEST_PEOPLE]
            is_unlike = common and counts[common[0]] > _COMMON_SHARE * rows
            log.log(
                logging.WARNING if is_unlike else logging.INFO,
                "%s: in %s, the value of %r is too rare in training to be an input%s.%s",
                origin,
                counted(counts.total(), "row"),
                name,
                f", such as {listing(common, most=3)}" if common else "",
                f" So are some of {others}." if others else "",
            )
