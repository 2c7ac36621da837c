"""CSV and its relatives, as cells of text exactly as written."""

import csv
import io
import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import dropwhile, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from holdfair.core.errors import HoldfairError
from holdfair.core.objects import from_arrow
from holdfair.core.progress import log
from holdfair.io.headers import is_title, require_narrow

_SPREADSHEETS = ["utf_16", "cp1252"]  # other code pages cannot be told apart on a few names
MAX_VALUE_CHARACTERS = 2_000_000
_SURVEYED_ROWS, _ROWS_AT_ONCE = 500, 50_000


@contextmanager
def in_utf8(file: Path, origin: Path, stated: str | None) -> Iterator[Path]:
    """The file itself or, if it is in another encoding, a copy that lasts for the block."""
    if _is_utf8(file, allows_null=not stated):
        yield file
        return
    from charset_normalizer import from_path

    remedy = "Name its encoding with --encoding, such as cp1250 or shift_jis, or save it as UTF-8."
    if not (encoding := stated):
        if not (found := from_path(file, cp_isolation=_SPREADSHEETS).best()):
            raise HoldfairError(f"{origin} is not text in UTF-8. {remedy}")
        if (encoding := found.encoding) != "utf_16":
            log.warning("%s is read as Windows-1252. If it is not, give --encoding.", origin)
    with TemporaryDirectory() as folder:
        with (
            file.open(encoding=encoding, newline="") as text,
            (copy := Path(folder, file.name)).open("w", encoding="utf-8", newline="") as out,
        ):
            try:
                shutil.copyfileobj(text, out)
            except UnicodeError as error:
                raise HoldfairError(f"{origin} is not in {encoding} ({error}). {remedy}") from None
        yield copy


def _is_utf8(file: Path, allows_null: bool) -> bool:
    """But for its nulls, English in UTF-16 would pass."""
    with file.open(encoding="utf-8", newline="") as text:
        try:
            while part := text.read(1 << 20):
                if not allows_null and "\0" in part:
                    return False
        except UnicodeDecodeError:
            return False
    return True


class _Shape(NamedTuple):
    separator: str
    width: int
    titles: int  # rows above the table


def read_cells(file: Path, origin: Path) -> tuple[pd.DataFrame, int]:
    """The cells, header included, and how many title lines lay above them.

    DuckDB reads a regular file quickly. Python's reader takes any other, and names its faults.
    """
    import duckdb

    csv.field_size_limit(MAX_VALUE_CHARACTERS)
    shape = _shape(file)
    require_narrow(shape.width, origin)
    schema = pa.schema([(str(place), pa.string()) for place in range(shape.width)])
    batches = None
    if not shape.titles:
        with suppress(duckdb.Error, OSError), duckdb.connect() as connection:
            found = connection.read_csv(
                "".join(f"[{c}]" if c in "*?[" else c for c in str(file.resolve())),
                columns=dict.fromkeys(schema.names, "VARCHAR"),
                sep=shape.separator,
                quotechar='"',
                escapechar='"',
                header=False,
                auto_detect=False,
                hive_partitioning=False,
            )
            batches = list(map(_trimmed, found.to_arrow_reader()))
    if batches is None:
        rows, batches = _rows(file, origin, shape), []
        while chunk := list(islice(rows, _ROWS_AT_ONCE)):
            batches.append(_trimmed(pa.record_batch(list(zip(*chunk, strict=True)), schema)))
    cells = from_arrow(pa.Table.from_batches(batches, schema))
    swallows_row = (cells[n].str.contains("(?s)\t.*\n|\n.*\t", na=False).any() for n in cells)
    if shape.separator == "\t" and any(swallows_row):
        raise HoldfairError(
            f"In {origin}, a value starts with a quote and runs on into the next row. "
            "Save the table as CSV, or with each such quote doubled inside a quoted value."
        )
    return cells, shape.titles


def _shape(file: Path) -> _Shape:
    """By the separator that cuts most rows alike. Values hold commas more often than tabs."""
    with file.open(encoding="utf-8-sig", newline="") as text:
        start = text.read(MAX_VALUE_CHARACTERS)
    shapes = dict(_cut_by(separator, start) for separator in ",|\t;")
    best = max(shapes, key=lambda each: (shapes[each], each.separator in "\t;", each.width))
    if shapes[best]:
        return best
    first = start.lstrip().partition("\n")[0].strip()  # one column, or a ragged table's header
    separator = max(",;\t|", key=first.count)
    return _Shape(
        separator, len(next(csv.reader(first.splitlines() or [""], delimiter=separator))) or 1, 0
    )


def _cut_by(separator: str, start: str) -> tuple[_Shape, int]:
    """With the number of rows that have that shape, or 0 if they make no table."""
    reader = csv.reader(io.StringIO(start, ""), delimiter=separator, skipinitialspace=True)
    rows = [row if any(map(str.strip, row)) else [] for row in islice(reader, _SURVEYED_ROWS)]
    if len(start) == MAX_VALUE_CHARACTERS and len(rows) > 1:
        rows.pop()  # it may be cut short
    counts = Counter(len(row) for row in rows if len(row) > 1)
    width = max(counts, key=lambda each: (counts[each], each), default=1)
    table = list(dropwhile(lambda row: is_title(len(row), width) or row == ["sep=", ""], rows))
    filled = [row for row in table if row]
    alike = sum(len(row) == width or (len(row) == width - 1 and row is filled[0]) for row in filled)
    if filled and len(filled[0]) == width - 1 and not any(any(row[width - 1 :]) for row in filled):
        width -= 1  # each row but the header ends in a separator
    is_table = width > 1 and 2 * alike >= len(filled) and (alike > 1 or len(rows) == 1)
    return _Shape(separator, width, len(rows) - len(table)), alike * is_table


def _rows(file: Path, origin: Path, shape: _Shape) -> Iterator[list[str]]:
    with file.open(encoding="utf-8-sig", newline="") as text:
        rows = csv.reader(text, delimiter=shape.separator, skipinitialspace=True, strict=True)
        line = 1
        try:
            for place, row in enumerate(rows):
                is_blank = not any(map(str.strip, row))
                if place >= shape.titles and row:
                    if not is_blank and (len(row) < shape.width or any(row[shape.width :])):
                        raise HoldfairError(
                            f"Line {line} of {origin} has {len(row)} fields where other lines have "
                            f"{shape.width}. Correct that line, and put quotes around any value "
                            f"that holds {shape.separator!r}."
                        )
                    yield [""] * shape.width if is_blank else row[: shape.width]
                line = rows.line_num + 1
        except csv.Error as error:
            if "field limit" in str(error):
                raise HoldfairError(
                    f"Line {line} of {origin} has a value of over {MAX_VALUE_CHARACTERS:,} "
                    "characters, or a quote that is left open. Close it, or save as Parquet."
                ) from None
            raise HoldfairError(
                f"In line {line} of {origin}, a quote is left open, or text follows a closing one. "
                "Put quotes around each such value, and double the quotes inside it: a backslash "
                "does not escape them."
            ) from None


def _trimmed(batch: pa.RecordBatch) -> pa.RecordBatch:
    return pa.record_batch([_without_padding(column) for column in batch.columns], batch.schema)


def _without_padding(cells: pa.Array) -> pa.Array:
    """Most columns have neither a space nor an empty cell, which their bytes show at once."""
    if np.frombuffer(cells.buffers()[2] or b"", np.int8).min(initial=127) <= ord(
        " "
    ):  # or not ASCII
        cells = pc.utf8_trim_whitespace(cells)
    is_empty = pc.equal(pc.binary_length(cells), 0)
    return pc.if_else(is_empty, None, cells) if pc.any(is_empty).as_py() else cells
