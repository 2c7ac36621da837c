"""A corpus, read a block at a time from files or from memory, and never changed."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np
import pyarrow as pa

from holdfair.core.errors import HoldfairError
from holdfair.core.fingerprint import files_key
from holdfair.corpus.records.files import as_arrow, find_files, is_parquet
from holdfair.corpus.records.json_lines import LinesFile
from holdfair.corpus.records.parquet import HeldTable, ParquetFile
from holdfair.corpus.texts import Ints

Record = dict[str, Any]


class Block(Protocol):
    """Some consecutive rows."""

    @property
    def origin(self) -> str: ...

    def __len__(self) -> int: ...

    def records(self, rows: Ints | None = None) -> Iterator[tuple[int, Record]]:
        """With the numbers by which `place` names them."""

    def place(self, number: int) -> str: ...

    def lines(self, rows: Ints) -> bytes:
        """As JSON Lines."""

    def table(self, rows: Ints) -> pa.Table: ...


class Shard(Protocol):
    @property
    def size(self) -> int:
        """In bytes, as stored."""

    def blocks(self, fields: Sequence[str] | None) -> Iterator[Block]:
        """The same ones each time. They may leave out columns that hold none of `fields`."""


@dataclass(frozen=True)
class Corpus:
    name: str
    shards: Sequence[Shard]

    @classmethod
    def open(cls, source: Any, role: str, text: str) -> Self:
        if not isinstance(source, str | PathLike):
            return cls(role, [HeldTable(role, as_arrow(source, role, text))])
        files = find_files(source).items()
        shards = [(ParquetFile if is_parquet(path) else LinesFile)(path, by) for path, by in files]
        return cls(str(source), shards)

    @property
    def paths(self) -> list[Path]:
        return [shard.path for shard in self.shards if isinstance(shard, LinesFile | ParquetFile)]

    def key(self) -> str:
        """It changes when a file does."""
        return files_key(self.paths)

    def blocks(self, fields: Sequence[str] | None) -> Iterator[tuple[tuple[int, int], Block]]:
        """Each with the number of its shard, and its own within that."""
        for number, shard in enumerate(self.shards):
            yield from (((number, at), block) for at, block in enumerate(shard.blocks(fields)))

    def holding(self, rows: Ints, fields: Sequence[str] | None) -> Iterator[tuple[Block, Ints]]:
        """The blocks that hold some of these ascending rows, and the rows' places in them."""
        start = 0
        for _, block in self.blocks(fields):
            if not len(rows) or start > rows[-1]:
                return
            first, last = np.searchsorted(rows, [start, start + len(block)])
            if last > first:
                yield block, rows[first:last] - start
            start += len(block)


@contextmanager
def unchanging(corpora: Sequence[Corpus]) -> Iterator[Callable[[], None]]:
    """Files are read several times. If one changes, that is the cause of whatever went wrong.

    It yields the check that it makes at the end.
    """
    before = [corpus.key() for corpus in corpora]

    def check() -> None:
        for corpus, key in zip(corpora, before, strict=True):
            if corpus.key() != key:
                raise HoldfairError(f"{corpus.name} changed while it was read. Run this again.")

    try:
        yield check
    finally:
        check()
