"""Parquet shards that are too large to hold: one column at a time, or a few rows of all."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from holdfair.core import disk
from holdfair.core.objects import TEXT, from_arrow
from holdfair.io.tables import PARQUET, plain_columns, reading_parquet

Keys = dict[
    str, str | None
]  # columns whose value is the same in all of a shard, and is in its path

_CHUNK_CELLS = 2_000_000


@dataclass(frozen=True, eq=False)
class Scan:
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
        parts = (each for shard in self.files for each in self._frames(shard, [name], _CHUNK_CELLS))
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

    def _frames(self, shard: Path, names: list[str] | None, rows: int) -> Iterator[pd.DataFrame]:
        with reading_parquet(shard):
            if shard not in self._schemas:
                self._schemas[shard] = pq.read_schema(shard)
            schema = self._schemas[shard]
            stored = (
                plain_columns(schema) if names is None else [n for n in names if n in schema.names]
            )
            for batch in batches(shard, stored, rows, self.files[shard]):
                frame = from_arrow(batch.replace_schema_metadata(schema.metadata))
                yield with_keys(
                    frame if stored else pd.DataFrame(index=range(len(batch))), self.keys[shard]
                )


def with_keys(table: pd.DataFrame, keys: Keys) -> pd.DataFrame:
    added = {k: pd.Series(v, table.index, TEXT) for k, v in keys.items() if k not in table}
    return table.assign(**added) if added else table


def batches(
    shard: Path, names: list[str], rows: int, about: pq.FileMetaData | None = None
) -> Iterator[pa.RecordBatch]:
    # With a buffer, a column is read page by page, and not a row group at a time.
    file = pq.ParquetFile(shard, metadata=about, buffer_size=1 << 16, pre_buffer=False)
    return file.iter_batches(rows, columns=names, use_threads=False)
