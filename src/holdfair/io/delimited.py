"""CSV and its relatives, read by Python's `csv` as cells of text.

Arrow's and pandas' parsers are faster, but they let a stray quote swallow the rows after it.
DuckDB's refuses mixed line ends, unless it is also told to drop surplus fields.
"""

import csv
import re
from collections import Counter
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from holdfair.core.errors import HoldfairError
from holdfair.core.objects import from_arrow
from holdfair.core.progress import log
from holdfair.io.headers import is_title, require_narrow

MAX_VALUE_CHARACTERS = 2_000_000
_SEPARATORS = "\t;|,"  # ties go to the first, since values hold commas most often
_SURVEYED_ROWS = 500
_NOT_WESTERN = re.compile("[À-ÿ]{4}|\0")  # how other scripts look when read as Windows-1252


def open_text(file: Path, origin: Path, stated: str | None) -> TextIO:
    """As UTF-8, or else in the stated encoding, or else as spreadsheets save text."""
    for encoding in ["utf-8-sig", stated] if stated else ["utf-8-sig", "utf-16", "cp1252"]:
        is_guess = encoding == "cp1252" and not stated
        with suppress(UnicodeError), file.open(encoding=encoding, newline="") as text:
            while part := text.read(1 << 20):
                # But for its nulls, English in UTF-16 would pass for UTF-8.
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
    separator, usual = _separator(text)
    require_narrow(usual, origin)
    rows, line, titles, width = _reader(text, separator), 0, 0, 0
    cells: list[str] = []
    batches = []
    try:
        for row in rows:
            if not width:
                filled = sum(bool(cell.strip()) for cell in row)
                is_above = not filled or (len(row) != usual and is_title(filled, usual))
                titles, width = (titles + 1, 0) if is_above else (titles, len(row))
            if len(row) == width:
                cells += row
            elif row and width:
                cells += _fitted(row, width, separator, f"Line {line + 1} of {origin}")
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


def _separator(text: TextIO) -> tuple[str, int]:
    """The one that cuts most of the first rows alike, and into how many fields."""
    best, most = (",", 1), (0, 0)
    for separator in _SEPARATORS:
        widths: Counter[int] = Counter()
        with suppress(csv.Error):  # which ends this separator's count
            rows = islice(_reader(text, separator), _SURVEYED_ROWS)
            widths.update(len(row) for row in rows if "".join(row).strip())
        uncut = widths.pop(1, 0)
        alike, width = max(((n, width) for width, n in widths.items()), default=(0, 1))
        if widths.total() >= uncut and (alike, widths.total()) > most:
            best, most = (separator, width), (alike, widths.total())
    return best


def _fitted(row: list[str], width: int, separator: str, place: str) -> list[str]:
    """A row of another width than the header's, which may only be blank or end in separators."""
    if not "".join(row).strip():
        return [""] * width
    if len(row) < width or any(row[width:]):
        raise HoldfairError(
            f"{place} has {len(row)} fields where the header has {width}. Correct that line, and "
            f"put quotes around any value that holds {separator!r}."
        )
    return row[:width]


def _batch(cells: list[str], width: int) -> pa.RecordBatch:
    """From cells that are listed row by row. Each is trimmed, and an empty one is missing."""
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
