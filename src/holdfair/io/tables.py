"""Reading and writing one table. Values in text files stay text."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self, TextIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from holdfair.core import disk
from holdfair.core.errors import HoldfairError, listing, optional
from holdfair.core.files import output
from holdfair.core.objects import TEXT, from_arrow
from holdfair.io.archives import OPENERS, decompress, members
from holdfair.io.cells import (
    open_text,
    read_cells,
    read_sheet,
    require_narrow,
    with_distinct_names,
    with_header,
    write_sheet,
)
from holdfair.io.layout import Layout

PARQUET = (".parquet", ".pq")
_JSON_LINES, _EXCEL = (".jsonl", ".ndjson", ".json"), (".xlsx", ".xlsm")
_CHUNK_CELLS = 2_000_000
_TABLES = (*PARQUET, *_JSON_LINES, *_EXCEL, ".csv", ".tsv")
# Damage to pandas's or Hugging Face's metadata surfaces as Python's own errors.
_PARQUET_DAMAGE = (pa.ArrowException, OSError, ValueError, LookupError, TypeError, AttributeError)

Keys = dict[str, str | None]  # the columns that a shard's path gives, as in `city=Lyon`


def is_table(path: Path) -> bool:
    """Whether a file's name is that of a table, compressed or not."""
    name = Path(path.stem) if path.suffix.lower() in OPENERS else path
    return name.suffix.lower() in _TABLES


def read_table(path: Path, layout: Layout | None = None, role: str = "") -> pd.DataFrame:
    """Read every column except images. In a workbook, a sheet may be named after the `role`."""
    layout = layout or Layout()
    _refuse_impostor(path)
    with _unpacked(path) as file:
        if (kind := file.suffix.lower()) in PARQUET:
            frame = _read_parquet(file)
        elif kind in _EXCEL:
            frame = with_header(read_sheet(file, layout.sheet, role), 0, layout.columns, path)
        else:
            with open_text(file, path, layout.encoding) as text:
                if kind in _JSON_LINES:
                    frame = _read_records(text, kind, path)
                else:
                    frame = with_header(*read_cells(text, path), layout.columns, path)
    if len(frame) == 0:
        raise HoldfairError(f"{path} has no rows. Give a file with a header and at least one row.")
    require_narrow(frame.shape[1], path)
    return frame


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


def _read_records(text: TextIO, kind: str, origin: Path) -> pd.DataFrame:
    try:
        first = next((line.strip() for line in text if line.strip()), "")
        text.seek(0)
        is_document = first.startswith("[") or (first == "{" and kind == ".json")
        values = [json.load(text)] if is_document else [json.loads(s) for s in text if s.strip()]
        is_whole = len(values) == 1 and (is_document or kind == ".json")
        records = _records_in(values[0]) if is_whole else values
        for record in records:  # an escape may spell half a character
            json.dumps(record, ensure_ascii=False).encode()
        if not all(isinstance(record, dict) for record in records):
            raise ValueError("a record is not an object")
    except (ValueError, TypeError, RecursionError) as error:
        line = f" in {error.doc[:60]!r}" if isinstance(error, json.JSONDecodeError) else ""
        raise HoldfairError(
            f"{origin} cannot be read as JSON Lines ({error}{line}). "
            'Write one record, such as {"age": 41}, on each line.'
        ) from None
    # As objects, so that one missing value does not turn long whole numbers into floats.
    return pd.DataFrame(records, dtype=object)


def _records_in(document: Any) -> list[Any]:
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    if isinstance(rows := document.get("data"), list) and "columns" in document:
        return [dict(zip(document["columns"], row, strict=True)) for row in rows]
    if isinstance(rows, list) and rows and isinstance(rows[0], dict):
        schema = document.get("schema")
        is_numbered = isinstance(schema, dict) and schema.get("primaryKey") == ["index"]
        if is_numbered:  # by pandas
            return [{k: v for k, v in dict(row).items() if k != "index"} for row in rows]
        return rows
    if all(isinstance(each, dict) for each in document.values()):
        if all(map(str.isdecimal, document)):  # by row, then column
            return list(document.values())
        places = dict.fromkeys(place for column in document.values() for place in column)
        return [{name: column.get(at) for name, column in document.items()} for at in places]
    if all(isinstance(each, list) for each in document.values()):
        return [dict(zip(document, r, strict=True)) for r in zip(*document.values(), strict=True)]
    return [document]


def flattened(table: pd.DataFrame, origin: str) -> pd.DataFrame:
    """Each field of a column of records becomes a column, with a name such as `data.text`."""
    table = _unwrapped(table)
    nested = [name for name, cells in table.items() if _kinds_in(cells) == {dict}]
    for name in nested:
        records = [cell if isinstance(cell, dict) else {} for cell in table[name]]
        require_narrow(table.shape[1] + len(set().union(*records)), origin)
        fields = pd.DataFrame(records, table.index, dtype=object).add_prefix(f"{name}.")
        table = pd.concat([table.drop(columns=name), fields], axis="columns")
    return flattened(with_distinct_names(table), origin) if nested else table


def is_within(column: str, record: str) -> bool:
    """Whether a column is the one named, or a field of it."""
    return f"{column}.".casefold().startswith(f"{record.strip()}.".casefold())


def _unwrapped(table: pd.DataFrame) -> pd.DataFrame:
    """Take lone values out of lists. Annotation tools wrap a label so, and give [] for none."""

    def lone(cell: Any) -> Any:
        is_short = isinstance(cell, list | np.ndarray) and np.iterable(cell) and len(cell) < 2
        return next(iter(cell), None) if is_short else cell

    listed = [name for name, cells in table.items() if _kinds_in(cells) & {list, np.ndarray}]
    table = table.copy(deep=False) if listed else table
    for name in listed:
        table[name] = pd.Series(map(lone, table[name]), table.index, object)
    return table


def _kinds_in(cells: pd.Series) -> set[type]:
    return set(map(type, cells.dropna())) if cells.dtype == object else set()


def _without_structs(table: pa.Table) -> pa.Table:
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table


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
        names = plain_columns((file := pq.ParquetFile(path)).schema_arrow)
    require_narrow(len(names), path)
    with reading_parquet(path), file:
        return from_arrow(_without_structs(file.read(names)))


def image_columns(schema: pa.Schema) -> list[str]:
    """The columns in Hugging Face's image layout: a struct that holds each file's bytes."""
    structs = [field for field in schema if pa.types.is_struct(field.type)]
    return [field.name for field in structs if field.type.get_field_index("bytes") >= 0]


def plain_columns(schema: pa.Schema) -> list[str]:
    images = image_columns(schema)
    return [name for name in schema.names if name not in images]


@dataclass(frozen=True, eq=False)
class Scan:
    """Parquet shards too large to hold, read a column at a time, or a few rows at a time."""

    files: dict[Path, pq.FileMetaData]
    keys: dict[Path, Keys]
    _schemas: dict[Path, pa.Schema] = field(default_factory=dict)  # slow to read, if wide

    @classmethod
    def if_large(cls, shards: dict[Path, Keys]) -> Self | None:
        if any(shard.suffix.lower() not in PARQUET for shard in shards):
            return None
        files, size = {}, 0
        for shard in shards:
            with reading_parquet(shard):
                files[shard] = about = pq.read_metadata(shard)
            size += 8 * about.num_rows * about.num_columns
        return cls(files, shards) if size > disk.MOST_HELD_BYTES else None

    def __len__(self) -> int:
        return sum(about.num_rows for about in self.files.values())

    @cached_property
    def heads(self) -> list[pd.DataFrame]:
        """Each shard's first rows."""
        return [next(self._frames(shard, None, 20), pd.DataFrame()) for shard in self.files]

    def column(self, name: str) -> pd.Series:
        parts = (each for shard in self.files for each in self._frames(shard, name, _CHUNK_CELLS))
        return pd.concat([part[name] for part in parts], ignore_index=True)

    def chunks(self, rows: pd.Index) -> Iterator[pd.DataFrame]:
        """The given rows, which ascend. Each chunk is indexed by position in all the shards."""
        start, size = 0, max(1, _CHUNK_CELLS // self.heads[0].shape[1])
        for shard in self.files:
            for frame in self._frames(shard, None, size):
                end = start + len(frame)
                if len(kept := rows[rows.searchsorted(start) : rows.searchsorted(end)]):
                    yield frame.iloc[np.asarray(kept) - start].set_axis(kept)
                start = end

    def _frames(self, shard: Path, name: str | None, rows: int) -> Iterator[pd.DataFrame]:
        with reading_parquet(shard):
            if shard not in self._schemas:
                self._schemas[shard] = pq.read_schema(shard)
            schema = self._schemas[shard]
            stored = [n for n in plain_columns(schema) if name is None or is_within(name, n)]
            for batch in batches(shard, stored, rows, self.files[shard]):
                table = pa.Table.from_batches([batch]).replace_schema_metadata(schema.metadata)
                frame = _unwrapped(from_arrow(_without_structs(table)))
                yield with_keys(frame.reindex(range(len(batch))), self.keys[shard])


def with_keys(table: pd.DataFrame, keys: Keys) -> pd.DataFrame:
    added = {k: pd.Series(v, table.index, TEXT) for k, v in keys.items() if k not in table}
    return table.assign(**added) if added else table


def batches(
    shard: Path, names: list[str], rows: int, about: pq.FileMetaData | None = None
) -> Iterator[pa.RecordBatch]:
    # With a buffer, a column is read page by page, and not a row group at a time.
    file = pq.ParquetFile(shard, metadata=about, buffer_size=1 << 16, pre_buffer=False)
    return file.iter_batches(rows, columns=names, use_threads=False)


def check_table_name(path: Path) -> None:
    if path.suffix.lower() not in (".csv", ".xlsx", *PARQUET):
        raise HoldfairError(
            f"Cannot tell how to write {path}. End its name in .csv, .xlsx or .parquet."
        )
    if path.suffix.lower() == ".xlsx":
        optional("openpyxl", "excel", "An Excel file")


def write_table(frame: pd.DataFrame, path: Path) -> None:
    check_table_name(path)
    with output(path) as scratch:
        if path.suffix.lower() in PARQUET:
            frame.to_parquet(scratch, index=False)
        elif path.suffix.lower() == ".xlsx":
            write_sheet(frame, scratch)
        else:
            text = {
                name: pd.Series(map(_inert, frame[name]), frame.index, object)
                for name in frame.select_dtypes(exclude="number")
            }
            frame.assign(**text).rename(columns=_inert).to_csv(scratch, index=False)


def _inert(value: Any) -> Any:
    """Keep a spreadsheet from running text as a formula. Numbers such as -1 are left alone."""
    risky = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if risky and not value[1:].replace(".", "", 1).isdecimal() else value
