"""Finding the header and the rows among a sheet's cells."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from holdfair.core.errors import HoldfairError, counted
from holdfair.core.progress import log

MAX_COLUMNS = 20_000
UNNAMED = "(unnamed)"
HEADERLESS = "If the file has no header, name its columns with --columns."
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum", re.IGNORECASE)


def is_title(fields: int, width: int) -> bool:
    return fields <= width / 2


def require_narrow(columns: int, origin: object) -> None:
    if columns > MAX_COLUMNS:
        raise HoldfairError(
            f"{origin} has {columns:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Pass wider data as arrays, in Python."
        )


def with_distinct_names(table: pd.DataFrame) -> pd.DataFrame:
    """Of equal columns under one name, one stays. Those that differ become `name#1` and so on."""
    if table.columns.is_unique:
        return table
    names: list[str | None] = list(table.columns)
    for name in table.columns[table.columns.duplicated()].unique():
        places = np.flatnonzero(table.columns == name)
        are_equal = all(table.iloc[:, at].equals(table.iloc[:, places[0]]) for at in places[1:])
        for number, place in enumerate(places, 1):
            names[place] = f"{name}#{number}" if not are_equal else name if number == 1 else None
    kept = table.loc[:, [name is not None for name in names]]
    kept = kept.set_axis([name for name in names if name is not None], axis="columns")
    return with_distinct_names(kept)  # the file may have had a `name#1` of its own


def copies_of(name: str, columns: Iterable[str]) -> list[str]:
    """The columns that `with_distinct_names` made of one name."""
    numbered = re.compile(re.escape(name.strip()) + r"#\d+", re.IGNORECASE)
    copies = [column for column in columns if numbered.fullmatch(column)]
    return copies if len(copies) > 1 else []


def with_header(
    cells: pd.DataFrame, skipped: int, given: Sequence[str], path: Path
) -> pd.DataFrame:
    """`given` names the columns of a file that has no header. A file that does have it keeps it."""
    present = cells.notna().to_numpy()
    filled, used = present.sum(axis=1), present.any(axis=0)
    if not used.any():
        return pd.DataFrame()
    cells = cells.loc[:, used | (np.arange(len(used)) < len(given))]
    # pandas leaves the first name blank, which is half of the names of a table of two columns.
    starts = (
        row
        for row, n in enumerate(filled)
        if not is_title(n, used.sum())
        or (n == used.sum() - 1 > 0 and not present[row, used.argmax()])
    )
    top = next(starts, 0)
    names = cells.iloc[top].fillna(UNNAMED).map(str).tolist()
    known = {name.casefold() for name in given}
    has_header = not given or sum(name.casefold() in known for name in names) > len(names) / 2
    if not has_header and len(given) != len(names):
        raise HoldfairError(
            f"--columns gives {counted(len(given), 'name')}, and {path} has "
            f"{counted(len(names), 'column')}. Name each one, in order."
        )
    if not has_header:
        top = int(filled.astype(bool).argmax())  # with no header to go by, a thin row may be data
    if skipped + top:
        log.info("%s: passed over %s above the table.", path, counted(skipped + top, "line"))
    rows = cells.iloc[top + has_header :]
    if empty := int(np.sum(filled[top:] == 0)):
        log.info("%s: passed over %s.", path, counted(empty, "empty row"))
        rows = rows.dropna(how="all")
    rows = rows.set_axis(names if has_header else given, axis="columns")
    rows = with_distinct_names(_without_repeated_header(rows, path))
    _refuse_total(rows, path)
    return rows.reset_index(drop=True)


def _without_repeated_header(rows: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Files that were joined end to end each bring their header, and perhaps a byte-order mark."""
    names, repeats = list(rows.columns), []
    if len(names) < 2:
        return rows
    is_suspect = rows.iloc[:, -1].isin(names)
    if is_suspect.any() and len(names) > 2:  # a column's values may be the names of columns
        is_suspect &= rows.iloc[:, -2].isin(names)
    for place in np.flatnonzero(is_suspect):
        cells = [UNNAMED if pd.isna(c) else c.strip('\ufeff"') or UNNAMED for c in rows.iloc[place]]
        if cells == names:
            repeats.append(place)
        elif sorted(cells) == sorted(names):
            raise HoldfairError(
                f"Row {place + 1} of {path} repeats the header in another order, as if two files "
                "were joined. Give them as shards, with a pattern such as 'part-*.csv'."
            )
    if repeats:
        log.info("%s: passed over %s of the header.", path, counted(len(repeats), "repeat"))
    return rows.drop(rows.index[repeats]) if repeats else rows


def _refuse_total(rows: pd.DataFrame, path: Path) -> None:
    """A spreadsheet's last row, if it starts with a word for a sum that no row above has."""
    last = rows.iloc[-1].dropna() if len(rows) else pd.Series(dtype=object)
    if (
        len(last)
        and _TOTAL.fullmatch(last.iloc[0])
        and (rows[last.index[0]] == last.iloc[0]).sum() == 1
    ):
        raise HoldfairError(
            f"{path} ends with a row of totals ({last.iloc[0]!r}). Remove that row."
        )
