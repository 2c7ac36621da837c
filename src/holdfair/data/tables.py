"""CSV and Parquet files as data frames. CSV values stay text, exactly as written."""

import csv
import json
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from holdfair.core.errors import HoldfairError, counted, listing
from holdfair.core.files import atomic
from holdfair.core.progress import log

PARQUET = (".parquet", ".pq")
# Left to itself, DuckDB may take `#` for a comment or `'` for a quote, and lose rows to either.
_CSV_OPTIONS = "all_varchar = true, header = false, comment = '', quote = '\"'"
_SEPARATORS = ",;\t|"


def read_table(path: Path) -> pd.DataFrame:
    """Read every column except images."""
    with path.open("rb") as file:
        start = file.read(512).lstrip(b"\xef\xbb\xbf \t\r\n").lower()
    if start.startswith((b"<!doctype html", b"<html")):
        raise HoldfairError(
            f"{path} is a web page, not a table: a download probably saved an error or login "
            "page under this name. Download the file again."
        )
    frame = _read_parquet(path) if path.suffix.lower() in PARQUET else _read_csv(path)
    if len(frame) == 0:
        raise HoldfairError(f"{path} has no rows. Give a file with a header and at least one row.")
    return frame


def check_table_name(path: Path) -> None:
    if path.suffix.lower() not in (".csv", *PARQUET):
        raise HoldfairError(f"Cannot tell how to write {path}. End its name in .csv or .parquet.")


def write_table(frame: pd.DataFrame, path: Path) -> None:
    check_table_name(path)
    with atomic(path) as scratch:
        if path.suffix.lower() in PARQUET:
            frame.to_parquet(scratch, index=False)
        else:
            text = {name: frame[name].map(_inert) for name in frame.select_dtypes(exclude="number")}
            frame.assign(**text).rename(columns=_inert).to_csv(scratch, index=False)


def image_columns(schema: pa.Schema) -> list[str]:
    """The columns in Hugging Face's image layout: a struct that holds each file's bytes."""
    structs = [field for field in schema if pa.types.is_struct(field.type)]
    return [field.name for field in structs if field.type.get_field_index("bytes") >= 0]


def _inert(value: Any) -> Any:
    """Keep a spreadsheet from running text as a formula. Numbers such as -1 are left alone."""
    risky = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if risky and not value[1:].replace(".", "", 1).isdecimal() else value


def _read_parquet(path: Path) -> pd.DataFrame:
    try:
        file = pq.ParquetFile(path)
        schema = file.schema_arrow
        frame = file.read([n for n in schema.names if n not in image_columns(schema)]).to_pandas()
    except pa.ArrowException as error:
        raise HoldfairError(
            f"{path} is not a whole Parquet file ({error}). Copy or export it again."
        ) from None
    described = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    for column, feature in described.get("info", {}).get("features", {}).items():
        if column in frame and isinstance(feature, dict) and "names" in feature:
            frame[column] = frame[column].map(dict(enumerate(feature["names"])))
    # pandas restores a saved index; a named one is a column to its owner.
    return frame.reset_index(drop=not any(frame.index.names))


def _read_csv(path: Path) -> pd.DataFrame:
    import duckdb

    literal = ["".join(f"[{c}]" if c in "*?[" else c for c in str(path.resolve()))]
    try:
        with duckdb.connect() as connection:
            found = connection.sql(f"FROM read_csv(?, {_CSV_OPTIONS})", params=literal)
            cells = found.to_arrow_table().to_pandas()  # with no Python object for each cell
            dialect = f"SELECT SkipRows, Delimiter FROM sniff_csv(?, {_CSV_OPTIONS})"
            skipped, separator = connection.execute(dialect, literal).fetchall()[0]
    except duckdb.Error as error:
        cause = " ".join(str(error).split("Possible")[0].split())[:300]
        raise HoldfairError(
            f"{path} cannot be read as a table: {cause} Save it as Parquet, or as CSV in UTF-8 "
            "with the same number of fields in every row."
        ) from None
    cells = cells.apply(lambda column: column.astype("str").str.strip().replace("", None))
    if cells.empty:
        return cells
    _refuse_ragged(path, cells, skipped, separator)
    return _below_header(path, cells, skipped)


def _refuse_ragged(path: Path, cells: pd.DataFrame, skipped: int, separator: str) -> None:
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
        if all(_is_title(fields, width) for fields in widths.values()):
            return
        widths[skipped + 1] = width
    usual = Counter(widths.values()).most_common(1)[0][0] if widths else 0
    for number, fields in widths.items():
        if fields != usual:
            raise HoldfairError(
                f"Line {number} of {path} has {fields} fields where other lines have {usual}. "
                f"Correct that line, and put quotes around any value that holds {separator!r}."
            )


def _is_title(fields: int, width: int) -> bool:
    return fields <= width / 2


def _below_header(path: Path, cells: pd.DataFrame, skipped: int) -> pd.DataFrame:
    cells = cells.dropna(axis="columns", how="all")
    filled = cells.notna().sum(axis="columns").to_numpy()
    top = next((row for row, count in enumerate(filled) if not _is_title(count, cells.shape[1])), 0)
    names = cells.iloc[top].fillna("(unnamed)").tolist()
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise HoldfairError(
            f"The header of {path} repeats {listing(repeated)}. "
            "The first row must give each column a name of its own."
        )
    if skipped + top:
        log.info("%s: passed over %s above the header.", path, counted(skipped + top, "line"))
    if empty := int((filled[top:] == 0).sum()):
        log.info("%s: passed over %s.", path, counted(empty, "empty row"))
    rows = cells.iloc[top + 1 :].dropna(how="all")
    return rows.set_axis(names, axis="columns").reset_index(drop=True)
