"""CSV and its relatives, as cells of text exactly as written."""

import csv
from collections import Counter
from itertools import dropwhile, islice
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from holdfair.core.errors import HoldfairError
from holdfair.data.headers import is_title

MAX_LINE_BYTES = 2_000_000
# Left to itself, DuckDB may take `#` for a comment or `'` for a quote, and lose rows to either.
_OPTIONS = f"""all_varchar = true, header = false, comment = '', quote = '"',
    hive_partitioning = false, max_line_size = {MAX_LINE_BYTES}"""
_SEPARATORS = ",;\t|"


def read_cells(file: Path, origin: Path) -> tuple[pd.DataFrame, int]:
    """The cells, header included, and how many title lines lay above them."""
    import duckdb

    literal = ["".join(f"[{c}]" if c in "*?[" else c for c in str(file.resolve()))]
    csv.field_size_limit(MAX_LINE_BYTES)
    options = _OPTIONS + "".join(f", delim = '{each}'" for each in _even_separators(file)[:1])
    try:
        with duckdb.connect() as connection:
            found = connection.sql(f"FROM read_csv(?, {options})", params=literal).to_arrow_reader()
            table = pa.Table.from_batches(map(_trimmed, found), found.schema)
            dialect = f"SELECT SkipRows, Delimiter FROM sniff_csv(?, {options})"
            skipped, separator = connection.execute(dialect, literal).fetchall()[0]
    except (duckdb.Error, OSError) as error:
        _refuse_mixed_line_ends(file, origin)
        cause = " ".join(str(error).split("Possible")[0].split())[:300]
        raise HoldfairError(
            f"{origin} cannot be read as a table: {cause} Save it as Parquet, or as CSV in UTF-8 "
            f"with the same number of fields in every row, and under {MAX_LINE_BYTES:,} bytes."
        ) from None
    cells = table.to_pandas()  # with no Python object for each cell
    if not cells.empty:
        _refuse_ragged(file, origin, cells, skipped, separator)
    if separator == "\t" and any(
        cells[name].str.contains("(?s)\t.*\n|\n.*\t").any() for name in cells
    ):
        raise HoldfairError(
            f"In {origin}, a value starts with a quote and runs on into the next row. "
            "Save the table as CSV, or with each such quote doubled inside a quoted value."
        )
    return cells, skipped


def _even_separators(file: Path) -> list[str]:
    """Tab or semicolon, if it cuts every line alike. DuckDB prefers any that gives more columns."""
    with file.open(encoding="utf-8", errors="replace") as text:
        lines = [line for line in text.read(100_000).split("\n")[:-1] if line]
    lines = list(dropwhile(set(_SEPARATORS).isdisjoint, lines))  # titles
    return [
        each
        for each in "\t;"
        for widths in [{len(row) for row in csv.reader(lines, delimiter=each)}]
        if len(widths) == 1 and 1 not in widths
    ]


def _refuse_mixed_line_ends(file: Path, origin: Path) -> None:
    with file.open(encoding="utf-8", errors="replace", newline="") as text:
        ends, is_quoted = set(), False
        for number, line in enumerate(text, 1):
            is_quoted ^= line.count('"') % 2 == 1
            if not is_quoted and (end := line[len(line.rstrip("\r\n")) :]):
                ends.add(end)
            if len(ends) > 1:
                raise HoldfairError(
                    f"{origin} has mixed line ends: line {number} ends with {end!r}, unlike those "
                    "above it. Save it with one kind of line end."
                ) from None


def _trimmed(batch: pa.RecordBatch) -> pa.RecordBatch:
    columns = [pc.utf8_trim_whitespace(column) for column in batch.columns]
    return pa.record_batch([pc.if_else(pc.equal(c, ""), None, c) for c in columns], batch.schema)


def _refuse_ragged(
    path: Path, origin: Path, cells: pd.DataFrame, skipped: int, separator: str
) -> None:
    """DuckDB reads a ragged file as one column, or skips rows until the rest agree."""
    width = cells.shape[1]
    if width == 1:
        last_line = str(cells.iloc[-1, 0])
        separator = max(_SEPARATORS, key=(str(cells.iloc[0, 0]) + last_line).count)
    elif not skipped:
        return
    with path.open(encoding="utf-8", errors="replace", newline="") as file:
        lines = list(islice(csv.reader(file, delimiter=separator), None if width == 1 else skipped))
    widths = {number: len(line) for number, line in enumerate(lines, 1) if any(line)}
    if width > 1:
        if all(is_title(fields, width) for fields in widths.values()):
            return
        widths[skipped + 1] = width
    usual = Counter(widths.values()).most_common(1)[0][0] if widths else 0
    for number, fields in widths.items():
        if fields != usual:
            raise HoldfairError(
                f"Line {number} of {origin} has {fields} fields where other lines have {usual}. "
                f"Correct that line, and put quotes around any value that holds {separator!r}."
            )
    if width == 1 and usual > 1:
        raise HoldfairError(
            f"In {origin}, a quote is left open, or text follows a closing one. "
            "Put quotes around each such value, and double the quotes inside it."
        )
