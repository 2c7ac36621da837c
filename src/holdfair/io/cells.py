"""Delimited text and workbooks as cells of text, and finding the table among those cells.

Python's `csv` reads all delimited text. Arrow's and pandas' parsers are faster, but let a stray
quote swallow the rows after it. DuckDB's refuses mixed line ends unless it may also drop fields.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import date
from itertools import islice
from numbers import Real
from operator import gt
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from holdfair.core.errors import HoldfairError, counted, listing, optional, suggestion
from holdfair.core.objects import TEXT, from_arrow
from holdfair.core.progress import log

MAX_COLUMNS = 20_000
UNNAMED = "(unnamed)"
HEADERLESS = "If the file has no header, name its columns with --columns."
CONTROL_CHARACTERS = re.compile("[\0-\x08\x0b-\x1f]")  # XML has no place for these
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum", re.IGNORECASE)
MAX_VALUE_CHARACTERS = 2_000_000
_SEPARATORS = "\t;|, "  # ties go to the first, which values hold least often
_SHEET_LIMITS = 1_048_576, 16_384, 32_767  # rows, columns, and characters in a cell
_SURVEYED = 500  # rows
_NOT_WESTERN = re.compile("[À-ÿ]{4}|\0")  # how other scripts look when read as Windows-1252


def open_text(file: Path, origin: Path, stated: str | None) -> TextIO:
    """As UTF-8, or else in the stated encoding, or else as spreadsheets save text."""
    for encoding in ["utf-8-sig", stated] if stated else ["utf-8-sig", "utf-16", "cp1252"]:
        is_guess = encoding == "cp1252" and not stated
        with suppress(UnicodeError), file.open(encoding=encoding, newline="") as text:
            while part := text.read(1 << 20):
                # English in UTF-16 would pass for UTF-8, except for its null bytes.
                if (stated and "\0" in part) or (is_guess and _NOT_WESTERN.search(part)):
                    raise UnicodeError
            if is_guess:
                log.warning("%s is read as Windows-1252. If it is not, give --encoding.", origin)
            return file.open(encoding=encoding, newline="")
    raise HoldfairError(
        f"{origin} is not text in {stated or 'UTF-8'}. "
        "Name its encoding with --encoding, such as cp1250 or shift_jis, or save it as UTF-8."
    )


def read_cells(text: TextIO, origin: Path) -> tuple[pd.DataFrame, int]:
    """The cells from the header down, and how many lines of titles lay above them."""
    csv.field_size_limit(MAX_VALUE_CHARACTERS)
    separator, alike = _separator(text, origin)
    require_narrow(usual := len(alike[0]) if alike else 1, origin)
    rows, line, titles, width = _reader(text, separator), 0, 0, 0
    cells: list[str] = []
    batches = []
    try:
        for row in rows:
            if width and len(row) == width:
                cells += row
            elif width and row:
                cells += _fitted(row, width, usual, separator, f"Line {line + 1} of {origin}")
            elif not width:
                cells += _header(row, usual, alike, origin)
                titles, width = titles + (not cells), len(cells)
            if len(cells) > 50_000 + 100 * width:  # as strings, cells take far more memory
                batches.append(_batch(cells, width))
                cells = []
            line = rows.line_num
    except csv.Error as error:
        raise _bad_quote(error, f"line {line + 1} of {origin}") from None
    table = from_arrow(pa.Table.from_batches([*batches, _batch(cells, width)]))
    swallows_row = (table[n].str.contains("(?s)\t.*\n|\n.*\t", na=False).any() for n in table)
    if separator == "\t" and any(swallows_row):
        raise HoldfairError(
            f"In {origin}, a value starts with a quote and runs on into the next row. "
            "Save the table as CSV, or with each such quote doubled inside a quoted value."
        )
    return table, titles


def _reader(text: TextIO, separator: str) -> Any:
    text.seek(0)
    if text.read(1) != "\ufeff":
        text.seek(0)
    return csv.reader(text, delimiter=separator, skipinitialspace=True, strict=True)


def _separator(text: TextIO, origin: Path) -> tuple[str, list[list[str]]]:
    """The separator that cuts most of the first rows to one width, and those rows."""
    best: tuple[str, list[list[str]]] = ",", []
    most = 0, 0
    is_csv = not {".csv", ".tsv"}.isdisjoint(map(str.lower, origin.suffixes))
    for separator in _SEPARATORS:
        rows: list[list[str]] = []
        with suppress(csv.Error):  # a bad quote ends this separator's sample
            rows += (r for r in islice(_reader(text, separator), _SURVEYED) if "".join(r).strip())
        widths = Counter(len(row) for row in rows if len(row) > 1)
        alike, width = max(((n, width) for width, n in widths.items()), default=(0, 1))
        # Prose has spaces too, so use them only if no other separator fits and every row splits.
        if separator == " " and (is_csv or best[1] or widths.total() < len(rows)):
            break
        if 2 * widths.total() >= len(rows) and (alike, widths.total()) > most:
            best, most = (separator, [r for r in rows if len(r) == width]), (alike, widths.total())
    return best


def _header(row: list[str], usual: int, alike: list[list[str]], origin: Path) -> list[str]:
    """The columns' names, or none if the row is a title. Rows `alike` have the `usual` width."""
    filled = sum(bool(cell.strip()) for cell in row)
    if not filled or (len(row) != usual and _is_title(filled, usual)):
        return []
    # R starts each row with its number, and gives that column no name.
    is_numbered = len({each[0] for each in alike if each[0].isdecimal()}) == len(alike) > 1
    if len(row) == usual - 1 and is_numbered and any(each[-1] for each in alike):
        return ["", *row]
    if 1 < usual < filled:
        log.warning("%s: most rows end before %s, read as blank.", origin, listing(row[usual:]))
    return row


def _fitted(row: list[str], width: int, usual: int, separator: str, place: str) -> list[str]:
    """Pad or cut a row to the header's width, or refuse it if a value could be misplaced.

    It may be blank or end in separators. If it has the `usual` width, it may lack the last
    columns, as all the rows of Mechanical Turk's files do.
    """
    is_short = len(row) < width and (len(row) != usual or usual == 1)
    if "".join(row).strip() and (is_short or any(row[width:])):
        raise HoldfairError(
            f"{place} has {len(row)} fields where the header has {width}. Correct that line, and "
            f"put quotes around any value that holds {separator!r}."
        )
    return (row + [""] * width)[:width]


def _batch(cells: list[str], width: int) -> pa.RecordBatch:
    """A batch from cells listed row by row. Each is trimmed, and an empty one is missing."""
    text = pc.utf8_trim_whitespace(pa.array(cells, pa.large_string()))
    text = pc.if_else(pc.equal(pc.binary_length(text), 0), None, text)
    columns = [text.take(np.arange(place, len(text), width)) for place in range(width)]
    return pa.record_batch(columns, list(map(str, range(width))))


def _bad_quote(error: csv.Error, place: str) -> HoldfairError:
    if "field limit" in str(error):
        return HoldfairError(
            f"In {place}, a value has over {MAX_VALUE_CHARACTERS:,} characters, or a quote is "
            "left open. Close it, or save as Parquet."
        )
    return HoldfairError(
        f"In {place}, a quote is left open, or text follows a closing one. Put quotes around each "
        "such value, and double the quotes inside it: a backslash does not escape them."
    )


def read_sheet(path: Path, stated: str | None, role: str) -> pd.DataFrame:
    optional("openpyxl", "excel", "An Excel file")
    with _reading_workbook(path):
        sheets = pd.read_excel(
            path, None, header=None, dtype=object, na_filter=False, engine="openpyxl"
        )
    title = _chosen_sheet(sheets, stated, role, path)
    with _reading_workbook(path):
        unworked = title and _formula_without_value(path, title)
    if unworked:
        raise HoldfairError(
            f"The formula in {unworked} of {path} has no saved value. "
            "Open the file in a spreadsheet, and save it."
        )
    cells = sheets[title].astype(TEXT) if title else pd.DataFrame()
    if errors := cells.isna().to_numpy().sum():
        where = counted(errors, "cell")
        log.warning("%s has an error such as #DIV/0! in %s, read as empty.", path, where)
    return cells.apply(lambda column: _unescaped(column).str.strip().mask(lambda text: text == ""))


def _unescaped(text: pd.Series) -> pd.Series:
    """Restore control characters, which a workbook spells as numbers such as `_x000D_`."""
    if not text.str.contains("_x00", regex=False, na=False).any():
        return text
    return text.str.replace(r"_x00([01][0-9A-F])_", lambda code: chr(int(code[1], 16)), regex=True)


def _chosen_sheet(
    sheets: dict[str, pd.DataFrame], stated: str | None, role: str, path: Path
) -> str | None:
    """The sheet that was named, or the role's, or the only one that is more than notes."""
    filled = {title: cells for title, cells in sheets.items() if not cells.empty}
    if len(sheets if stated else filled) < 2:
        return next(iter(filled), None)
    named = [title for title in filled if title.casefold() == (stated or role).casefold()]
    if stated and not named:
        raise HoldfairError(f"{path} has no filled sheet {stated!r}. {suggestion(stated, filled)}")
    tables = [t for t, cells in filled.items() if ((cells != "").sum(axis=1) > 1).sum() > 1]
    if len(chosen := named or tables) != 1:
        raise HoldfairError(f"{path} has the sheets {listing(filled)}. Name one with --sheet.")
    if not stated:
        log.info("%s: read the sheet %r.", path, chosen[0])
    return chosen[0]


@contextmanager
def _reading_workbook(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # openpyxl has no error of its own for damaged XML
        raise HoldfairError(f"{path} is not a whole Excel file ({error}). Save it again.") from None


def _formula_without_value(path: Path, title: str) -> str | None:
    """The first formula with no saved value. Programs leave those for a spreadsheet to work out."""
    from openpyxl import load_workbook

    with closing(load_workbook(path, read_only=True)) as written:
        formulas = [c.coordinate for row in written[title] for c in row if c.data_type == "f"]
    if not formulas:
        return None
    worked = load_workbook(path, data_only=True)[title]
    # Text that a formula gave may be empty, and is then marked as text.
    saved = (worked[place] for place in formulas)
    return next((c.coordinate for c in saved if c.value is None and c.data_type == "n"), None)


def write_sheet(frame: pd.DataFrame, file: Path) -> None:
    """Write a workbook whose text stays text, so that no formula runs and no id is rounded."""
    openpyxl = optional("openpyxl", "excel", "An Excel file")
    rows = [list(map(_cell_value, row)) for row in [frame.columns, *frame.itertuples(index=False)]]
    longest = max((len(each) for row in rows for each in row if isinstance(each, str)), default=0)
    if any(map(gt, (len(rows), frame.shape[1], longest), _SHEET_LIMITS)):
        raise HoldfairError(
            "A sheet holds {:,} rows, {:,} columns and {:,} characters in a cell, and this table "
            "needs more. Write it as .csv or .parquet.".format(*_SHEET_LIMITS)
        )
    sheet = (book := openpyxl.Workbook(write_only=True)).create_sheet()
    for row in rows:
        cells = [openpyxl.cell.WriteOnlyCell(sheet, value) for value in row]
        for cell in (cell for cell in cells if isinstance(cell.value, str)):
            cell.data_type, cell.number_format = "s", "@"  # it stays text even when it is edited
        sheet.append(cells)
    book.save(file)


def _cell_value(value: Any) -> Any:
    """The value, or its text where a workbook would lose a time zone, an infinity or digits."""
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return None
    if isinstance(value, bool | np.bool_):
        return bool(value)
    is_number = isinstance(value, Real) and abs(float(value)) < 1e15
    if is_number or (isinstance(value, date) and not getattr(value, "tzinfo", None)):
        return value
    return CONTROL_CHARACTERS.sub(lambda sign: f"_x{ord(sign[0]):04X}_", str(value))


def with_header(
    cells: pd.DataFrame, skipped: int, given: Sequence[str], path: Path
) -> pd.DataFrame:
    """The table under its header. `given` names the columns, unless they are its header already."""
    present = cells.notna().to_numpy()
    filled, used = present.sum(axis=1), present.any(axis=0)
    if not used.any():
        return pd.DataFrame()
    cells = cells.loc[:, used | (np.arange(len(used)) < len(given))]
    # pandas leaves the first name blank, which is half of the names of a table of two columns.
    starts = (
        row
        for row, n in enumerate(filled)
        if not _is_title(n, used.sum())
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


def _is_title(fields: int, width: int) -> bool:
    return fields <= width / 2


def _without_repeated_header(rows: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Drop repeats of the header, with any byte-order mark, which joining files leaves behind."""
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
    """Refuse a last row of totals: one that starts with a word for a sum that no other row has."""
    last = rows.iloc[-1].dropna() if len(rows) else pd.Series(dtype=object)
    word = last.iloc[0] if len(last) else ""
    if _TOTAL.fullmatch(word) and (rows[last.index[0]] == word).sum() == 1:
        raise HoldfairError(f"{path} ends with a row of totals ({word!r}). Remove that row.")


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
