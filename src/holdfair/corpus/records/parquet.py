"""Parquet files, and tables in memory."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, time
from decimal import Decimal
from pathlib import Path
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from holdfair.core.errors import HoldfairError
from holdfair.corpus.records import files
from holdfair.corpus.texts import Ints

_READ_ROWS = 256
_FOR_VIEWS = {"string_view": pa.large_string(), "binary_view": pa.large_binary()}


@dataclass(frozen=True)
class Rows:
    origin: str
    first: int  # the number of its first row
    held: pa.Table

    def __len__(self) -> int:
        return self.held.num_rows

    def place(self, number: int) -> str:
        return f"Row {number:,} (from 0) of {self.origin}"

    def records(self, rows: Ints | None = None) -> Iterator[tuple[int, dict[str, Any]]]:
        table = self.held if rows is None else self.table(rows)
        places = range(len(self)) if rows is None else rows.tolist()
        numbers = (self.first + place for place in places)
        try:
            return zip(numbers, table.to_pylist(), strict=True)
        except (ValueError, OverflowError) as error:
            raise HoldfairError(
                f"{self.place(self.first)}, or one soon after, cannot be read ({error}). "
                "Correct it, or remove it."
            ) from None

    def lines(self, rows: Ints) -> bytes:
        records = (record for _, record in self.records(rows))
        lines = (json.dumps(each, ensure_ascii=False, default=_as_text) for each in records)
        return "".join(f"{line}\n" for line in lines).encode()

    def table(self, rows: Ints) -> pa.Table:
        return self.held.take(rows)


@dataclass(frozen=True)
class ParquetFile:
    path: Path
    partition: dict[str, str]

    @property
    def size(self) -> int:
        return self.path.stat().st_size

    def blocks(self, fields: Sequence[str] | None) -> Iterator[Rows]:
        return _gathered(str(self.path), self._tables(fields))

    def _tables(self, fields: Sequence[str] | None) -> Iterator[pa.Table]:
        try:
            # With a buffer, a row group is read in pieces, however large it is.
            with pq.ParquetFile(self.path, buffer_size=1 << 20, pre_buffer=False) as file:
                names = file.schema_arrow.names
                columns = _holding(names, fields)
                for batch in file.iter_batches(_READ_ROWS, columns=columns, use_threads=False):
                    table = _without_views(pa.table(batch))
                    for name in (name for name in self.partition if name not in names):
                        table = table.append_column(
                            name, pa.repeat(self.partition[name], len(table))
                        )
                    yield table
        except (pa.ArrowException, OSError) as error:
            raise HoldfairError(
                f"{self.path} cannot be read as Parquet ({error}). Restore it, or write it again."
            ) from None


@dataclass(frozen=True)
class HeldTable:
    name: str
    table: pa.Table

    @property
    def size(self) -> int:
        return self.table.nbytes

    def blocks(self, fields: Sequence[str] | None) -> Iterator[Rows]:
        table = self.table.select(_holding(self.table.column_names, fields))
        places = np.arange(len(table))
        # A slice would bring the whole table with it to another process.
        parts = (_without_views(table.slice(at, _READ_ROWS)) for at in places[::_READ_ROWS])
        return _gathered(self.name, (part.take(places[: len(part)]) for part in parts))


def _holding(columns: Sequence[str], fields: Sequence[str] | None) -> list[str]:
    """All of them if the first field is not there, so that a message can offer them."""

    def holds(column: str, field: str) -> bool:
        return f"{field}.".startswith(f"{column}.")

    if fields is None or not any(holds(column, fields[0]) for column in columns):
        return list(columns)
    return [column for column in columns if any(holds(column, field) for field in fields)]


def _without_views(table: pa.Table) -> pa.Table:
    """polars holds text as views, from which Arrow cannot take rows."""

    def plain(field: pa.Field) -> pa.Field:
        kind = field.type
        if pa.types.is_struct(kind):
            return field.with_type(pa.struct(map(plain, kind)))
        if pa.types.is_large_list(kind):
            return field.with_type(pa.large_list(plain(kind.value_field)))
        return field.with_type(_FOR_VIEWS.get(str(kind), kind))

    schema = pa.schema(map(plain, table.schema), table.schema.metadata)
    return table if schema == table.schema else table.cast(schema)


def _gathered(origin: str, tables: Iterator[pa.Table]) -> Iterator[Rows]:
    """Blocks of about one size in bytes, however long the rows are."""
    first, size, waiting = 0, 0, []
    for table in tables:
        step = max(len(table) * files.BLOCK_BYTES // max(table.nbytes, 1), 1)
        for start in range(0, len(table), step):
            waiting.append(table.slice(start, step))
            if (size := size + waiting[-1].nbytes) >= files.BLOCK_BYTES:
                yield Rows(origin, first, joined := pa.concat_tables(waiting))
                first, size, waiting = first + len(joined), 0, []
    if waiting:
        yield Rows(origin, first, pa.concat_tables(waiting))


def _as_text(value: object) -> str:
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Decimal | UUID):
        return str(value)
    raise HoldfairError(
        f"JSON cannot hold the corpus's values of type {type(value).__name__}. "
        "Give --out a .parquet file."
    )
