"""JSON Lines, plain or compressed. A kept line is written as it was read."""

import json
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa

from holdfair.core.errors import HoldfairError
from holdfair.corpus.records import files
from holdfair.corpus.texts import Ints


@dataclass(frozen=True)
class Lines:
    origin: str
    partition: dict[str, str]
    first: int  # the number of its first line
    content: bytes

    @cached_property
    def _numbered(self) -> list[tuple[int, bytes]]:
        # Files that were joined with `cat` can have a byte-order mark on any line.
        lines = (line.removeprefix(BOM_UTF8) for line in self.content.split(b"\n"))
        return [pair for pair in enumerate(lines, self.first) if pair[1] and not pair[1].isspace()]

    def __len__(self) -> int:
        return len(self._numbered)

    def place(self, number: int) -> str:
        return f"Line {number:,} of {self.origin}"

    def records(self, rows: Ints | None = None) -> Iterator[tuple[int, dict[str, Any]]]:
        for number, line in self._numbered if rows is None else (self._numbered[r] for r in rows):
            try:
                record = json.loads(line.decode())
            except (ValueError, RecursionError) as error:
                raise self._malformed(number, _cause(error)) from None
            if not isinstance(record, dict):
                raise self._malformed(number, "is not a JSON object")
            yield number, self.partition | record if self.partition else record

    def lines(self, rows: Ints) -> bytes:
        return b"".join(self._numbered[row][1].removesuffix(b"\r") + b"\n" for row in rows)

    def table(self, rows: Ints) -> pa.Table:
        return pa.Table.from_struct_array(pa.array([record for _, record in self.records(rows)]))

    def _malformed(self, number: int, cause: str) -> HoldfairError:
        return HoldfairError(
            f"{self.place(number)} {cause}. Each line must be one JSON object, in UTF-8. "
            "Correct the line, or remove it."
        )


@dataclass(frozen=True)
class LinesFile:
    path: Path
    partition: dict[str, str]

    @property
    def size(self) -> int:
        return self.path.stat().st_size

    def blocks(self, fields: Sequence[str] | None) -> Iterator[Lines]:
        first, unfinished = 1, b""
        for read in self._reads():
            content = unfinished + read
            if (content.find(b"\n") + 1 or len(content)) > files.MOST_RECORD_BYTES:
                raise files.too_large(f"Line {first:,} of {self.path}")
            end = content.rfind(b"\n") + 1 if len(read) == files.BLOCK_BYTES else len(content)
            content, unfinished = content[:end], content[end:]
            if content:
                yield Lines(str(self.path), self.partition, first, content)
                first += content.count(b"\n")

    def _reads(self) -> Iterator[bytes]:
        """Only the last is short."""
        with self.path.open("rb") as file:
            try:
                stream = pa.input_stream(file, files.codec_of(self.path))
                while len(read := stream.read(files.BLOCK_BYTES)) == files.BLOCK_BYTES:
                    yield read
            except OSError as error:
                raise HoldfairError(
                    f"{self.path} is damaged ({error}). Restore it, or fetch it again."
                ) from None
        yield read


def _cause(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"is not JSON ({error.msg.removesuffix(' at')} at character {error.pos + 1:,})"
    return "is not UTF-8" if isinstance(error, UnicodeError) else f"cannot be read ({error})"
