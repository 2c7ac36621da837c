"""Tables on disk as data frames. Values in text files stay text, exactly as written."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from holdfair.core.errors import HoldfairError, listing
from holdfair.core.files import atomic
from holdfair.data.archives import OPENERS, decompress, members
from holdfair.data.delimited import read_cells
from holdfair.data.headers import with_header
from holdfair.data.sheets import read_sheet

MAX_COLUMNS = 20_000
PARQUET = (".parquet", ".pq")
_JSON_LINES, _EXCEL = (".jsonl", ".ndjson", ".json"), (".xlsx", ".xlsm")
_TABLES = (*PARQUET, *_JSON_LINES, *_EXCEL, ".csv", ".tsv")
# Damage to pandas's or Hugging Face's metadata surfaces as Python's own errors.
_PARQUET_DAMAGE = (pa.ArrowException, OSError, ValueError, LookupError, TypeError, AttributeError)


def is_table(path: Path) -> bool:
    """Going by its name alone."""
    name = Path(path.stem) if path.suffix.lower() in OPENERS else path
    return name.suffix.lower() in _TABLES


def read_table(path: Path, columns: Sequence[str] = ()) -> pd.DataFrame:
    """Read every column except images. `columns` names those of a file without a header."""
    _refuse_impostor(path)
    with _unpacked(path) as file:
        kind = file.suffix.lower()
        if kind in PARQUET:
            frame = _read_parquet(file)
        elif kind in _JSON_LINES:
            frame = _read_json_lines(file, path)
        else:
            cells, skipped = (read_sheet(file), 0) if kind in _EXCEL else read_cells(file, path)
            frame = with_header(cells, skipped, columns, path)
    if len(frame) == 0:
        raise HoldfairError(f"{path} has no rows. Give a file with a header and at least one row.")
    if frame.shape[1] > MAX_COLUMNS:
        raise HoldfairError(
            f"{path} has {frame.shape[1]:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Pass wider data as arrays, in Python."
        )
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
            text = {
                name: pd.Series(map(_inert, frame[name]), frame.index, object)
                for name in frame.select_dtypes(exclude="number")
            }
            frame.assign(**text).rename(columns=_inert).to_csv(scratch, index=False)


def image_columns(schema: pa.Schema) -> list[str]:
    """The columns in Hugging Face's image layout: a struct that holds each file's bytes."""
    structs = [field for field in schema if pa.types.is_struct(field.type)]
    return [field.name for field in structs if field.type.get_field_index("bytes") >= 0]


def plain_columns(schema: pa.Schema) -> list[str]:
    images = image_columns(schema)
    return [name for name in schema.names if name not in images]


def _inert(value: Any) -> Any:
    """Keep a spreadsheet from running text as a formula. Numbers such as -1 are left alone."""
    risky = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if risky and not value[1:].replace(".", "", 1).isdecimal() else value


@contextmanager
def reading_parquet(path: Path) -> Iterator[None]:
    try:
        yield
    except _PARQUET_DAMAGE as error:
        _refuse_impostor(path)
        raise HoldfairError(
            f"{path} is not a whole Parquet file ({error}). Copy or export it again."
        ) from None


def _read_parquet(path: Path) -> pd.DataFrame:
    with reading_parquet(path):
        file = pq.ParquetFile(path)
        return as_frame(file.read(plain_columns(file.schema_arrow)))


def as_frame(table: pa.Table | pa.RecordBatch) -> pd.DataFrame:
    names = pd.Index(table.schema.names)
    if len(repeated := names[names.duplicated()].unique()):
        raise ValueError(f"several columns are named {listing(repeated)}")
    frame, schema = table.to_pandas(integer_object_nulls=True), table.schema
    described = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    for column, feature in described.get("info", {}).get("features", {}).items():
        if column in frame and isinstance(feature, dict) and "names" in feature:
            frame[column] = frame[column].map(dict(enumerate(feature["names"])))
    # pandas restores a saved index; a named one is a column to its owner.
    is_column = any(name and name not in frame for name in frame.index.names)
    return frame.reset_index(drop=not is_column).rename(columns=str)


def _read_json_lines(file: Path, origin: Path) -> pd.DataFrame:
    """One record on each line, or one list of records."""
    try:
        with file.open(encoding="utf-8-sig") as text:
            is_list = text.read(512).lstrip().startswith("[")
            text.seek(0)
            records = json.load(text) if is_list else [json.loads(s) for s in text if s.strip()]
        for record in records:  # an escape may spell half a character
            json.dumps(record, ensure_ascii=False).encode()
        if not all(isinstance(record, dict) for record in records):
            raise ValueError("a record is not an object")
    except (ValueError, RecursionError) as error:
        line = f" in {error.doc[:60]!r}" if isinstance(error, json.JSONDecodeError) else ""
        raise HoldfairError(
            f"{origin} cannot be read as JSON Lines ({error}{line}). "
            'Write one record, such as {"age": 41}, on each line, in UTF-8.'
        ) from None
    # As objects, so that one missing value does not turn long whole numbers into floats.
    return pd.DataFrame(records, dtype=object)


def _refuse_impostor(path: Path) -> None:
    with path.open("rb") as file:
        start = file.read(512).lstrip(b"\xef\xbb\xbf \t\r\n").lower()
    if start.startswith((b"<!doctype html", b"<html")):
        raise HoldfairError(
            f"{path} is a web page, not a table: a download probably saved an error or login "
            "page under this name. Download the file again."
        )
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise HoldfairError(
            f"holdfair cannot read {path.suffix} files. Save {path} as .xlsx or CSV."
        )


@contextmanager
def _unpacked(path: Path) -> Iterator[Path]:
    """The file itself or, if it is compressed, a plain copy that lasts for the block."""
    kind = path.suffix.lower()
    if kind not in (*OPENERS, ".zip"):
        yield path
        return
    with TemporaryDirectory() as folder:
        if kind == ".zip":
            found = dict(members(path, lambda n: is_table(Path(n)) and "__MACOSX" not in n))
            if len(found) != 1:
                raise HoldfairError(
                    f"{path} holds {listing(found) or 'no table'}. Unpack it, and name one table."
                )
            name, content = found.popitem()
            (plain := Path(folder, Path(name).name)).write_bytes(content)
        else:
            decompress(path, plain := Path(folder, path.stem))
        yield plain
