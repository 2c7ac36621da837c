"""A corpus, read a block of rows at a time from JSON, Parquet or a table in memory."""

import glob
import json
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from os import PathLike, fspath
from pathlib import Path, PurePath
from typing import Any, Self
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from holdfair.core.errors import HoldfairError, listing
from holdfair.core.fingerprint import files_key
from holdfair.core.objects import is_frame, require_whole_set, to_arrow, to_frame
from holdfair.core.progress import log
from holdfair.corpus.texts import Ints

BLOCK_BYTES = 2 << 20
MOST_RECORD_BYTES, MOST_ARRAY_BYTES = 16 << 20, 4 << 30
FORMATS = ".parquet, or .jsonl or .json with or without .gz, .zst or .bz2"

_CODECS = {".gz": "gzip", ".zst": "zstd", ".zstd": "zstd", ".bz2": "bz2"}
_LINES = ".jsonl", ".ndjson", ".json"
_ABOUT_THE_DATA = re.compile(r"README(\.md)?|LICEN[CS]E(\.txt)?|(dataset_infos?|state)\.json")
_PACKED_OTHERWISE = re.compile(r"\.(jsonl?|ndjson)\.(xz|lz4|br|zip)$")
_NO_KEY = "__HIVE_DEFAULT_PARTITION__"
_ARRAY = re.compile(rb"(\xef\xbb\xbf)?\s*\[\s*[{\]]")
_READ_ROWS = 256
_FOR_VIEWS = {"string_view": pa.large_string(), "binary_view": pa.large_binary()}

Record = dict[str, Any]
Partition = dict[str, str | None]


@dataclass(frozen=True)
class Lines:
    """A block of JSON Lines. Rows are parsed on demand, so that workers do the parsing."""

    origin: str
    partition: Partition
    first: int  # the number of its first line
    content: bytes
    unit: str = "Line"

    @cached_property
    def _numbered(self) -> list[tuple[int, bytes]]:
        # Files that were joined with `cat` can have a byte-order mark on any line.
        lines = (line.removeprefix(BOM_UTF8) for line in self.content.split(b"\n"))
        return [pair for pair in enumerate(lines, self.first) if pair[1] and not pair[1].isspace()]

    def __len__(self) -> int:
        return len(self._numbered)

    def place(self, number: int) -> str:
        return f"{self.unit} {number:,} of {self.origin}"

    def records(self, rows: Ints | None = None) -> Iterator[tuple[int, Record]]:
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
            f"{self.place(number)} {cause}. Each {self.unit.lower()} must be one JSON object, in "
            "UTF-8. Correct it, or remove it."
        )


@dataclass(frozen=True)
class Rows:
    """A block of an Arrow table."""

    origin: str
    first: int  # the number of its first row
    held: pa.Table

    def __len__(self) -> int:
        return self.held.num_rows

    def place(self, number: int) -> str:
        return f"Row {number:,} (from 0) of {self.origin}"

    def records(self, rows: Ints | None = None) -> Iterator[tuple[int, Record]]:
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

    def table(self, rows: Ints) -> pa.Table:
        return _compact(self.held.take(rows))


Block = Lines | Rows


@dataclass(frozen=True)
class File:
    """One shard on disk. `partition` has the fields that folders such as `a=b` give its rows."""

    path: Path
    partition: Partition

    @property
    def size(self) -> int:
        return self.path.stat().st_size

    def blocks(self, fields: Sequence[str] | None) -> Iterator[Block]:
        """The same blocks each time. They may leave out columns that hold none of `fields`."""
        if is_parquet(self.path):
            return _as_blocks(str(self.path), self._tables(fields))
        return self._items() if self.is_array() else self._lines()

    def is_array(self) -> bool:
        return not is_parquet(self.path) and bool(_ARRAY.match(next(self._reads())))

    def _items(self) -> Iterator[Lines]:
        """An array is parsed whole, and then handed on as lines."""
        content = bytearray()
        for read in self._reads():
            content += read
            if len(content) > MOST_ARRAY_BYTES:
                raise HoldfairError(
                    f"{self.path} is a JSON array of over {MOST_ARRAY_BYTES >> 30} GiB. "
                    "Save it as JSON Lines, which is streamed."
                )
        try:
            items = json.loads(content)
        except (ValueError, RecursionError) as error:
            raise HoldfairError(f"{self.path} {_cause(error)}. Correct it.") from None
        lines = [json.dumps(item, ensure_ascii=False) for item in items]
        step = max(len(lines) * BLOCK_BYTES // len(content), 1)
        for at in range(0, len(lines), step):
            # A lone surrogate is escaped again, as JSON spells it.
            joined = "\n".join(lines[at : at + step]).encode(errors="backslashreplace")
            yield Lines(str(self.path), self.partition, at + 1, joined, "Item")

    def _lines(self) -> Iterator[Lines]:
        first, unfinished = 1, b""
        for read in self._reads():
            content = unfinished + read
            if (content.find(b"\n") + 1 or len(content)) > MOST_RECORD_BYTES:
                raise too_large(f"Line {first:,} of {self.path}")
            end = content.rfind(b"\n") + 1 if len(read) == BLOCK_BYTES else len(content)
            content, unfinished = content[:end], content[end:]
            if content:
                yield Lines(str(self.path), self.partition, first, content)
                first += content.count(b"\n")

    def _reads(self) -> Iterator[bytes]:
        """The decompressed content, in full blocks but for the last."""
        with self.path.open("rb") as file:
            try:
                stream = pa.input_stream(file, codec_of(self.path))
                while len(read := stream.read(BLOCK_BYTES)) == BLOCK_BYTES:
                    yield read
            except OSError as error:
                if "too much memory" in str(error):
                    raise HoldfairError(
                        f"{self.path} was packed with a window of over 128 MB, as by "
                        "`zstd --long=31`. Unpack it with `zstd -d --long=31`."
                    ) from None
                raise HoldfairError(
                    f"{self.path} is damaged ({error}). Restore it, or fetch it again."
                ) from None
        yield read

    def _tables(self, fields: Sequence[str] | None) -> Iterator[pa.Table]:
        try:
            # With a buffer, a row group is read in pieces, however large it is.
            with pq.ParquetFile(self.path, buffer_size=1 << 20, pre_buffer=False) as file:
                names = file.schema_arrow.names
                columns = _columns_for(names, fields)
                for batch in file.iter_batches(_READ_ROWS, columns=columns, use_threads=False):
                    table = _compact(pa.table(batch))
                    for name in (name for name in self.partition if name not in names):
                        value = pa.scalar(self.partition[name], pa.string())
                        table = table.append_column(name, pa.repeat(value, len(table)))
                    yield table
        except (pa.ArrowException, OSError) as error:
            raise HoldfairError(
                f"{self.path} cannot be read as Parquet ({error}). Restore it, or write it again."
            ) from None


@dataclass(frozen=True)
class HeldTable:
    """The one shard of a corpus in memory."""

    name: str
    table: pa.Table

    @property
    def size(self) -> int:
        return self.table.nbytes

    def blocks(self, fields: Sequence[str] | None) -> Iterator[Rows]:
        table = self.table.select(_columns_for(self.table.column_names, fields))
        places = np.arange(len(table))
        # A slice would bring the whole table with it to another process.
        parts = (_compact(table.slice(at, _READ_ROWS)) for at in places[::_READ_ROWS])
        return _as_blocks(self.name, (part.take(places[: len(part)]) for part in parts))


@dataclass(frozen=True)
class Corpus:
    name: str
    shards: Sequence[File | HeldTable]

    @classmethod
    def open(cls, source: Any, role: str, text: str) -> Self:
        if not isinstance(source, str | PathLike):
            return cls(role, [HeldTable(role, _as_arrow(source, role, text))])
        return cls(str(source), _find_files(source))

    @property
    def paths(self) -> list[Path]:
        return [shard.path for shard in self.shards if isinstance(shard, File)]

    def key(self) -> str:
        """A fingerprint that changes when a file does."""
        return files_key(self.paths)

    def blocks(self, fields: Sequence[str] | None) -> Iterator[tuple[tuple[int, int], Block]]:
        """Every block, with its shard's number and its own number in that shard."""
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
    """Refuse files that change between passes. Yields the check, which also runs on exit."""
    before = [corpus.key() for corpus in corpora]

    def check() -> None:
        for corpus, key in zip(corpora, before, strict=True):
            if corpus.key() != key:
                raise HoldfairError(f"{corpus.name} changed while it was read. Run this again.")

    try:
        yield check
    finally:
        check()


def codec_of(path: Path) -> str | None:
    return _CODECS.get(path.suffix.lower())


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() == ".parquet"


def is_known(path: Path) -> bool:
    inner = Path(path.stem) if codec_of(path) else path
    return is_parquet(path) or inner.suffix.lower() in _LINES


def too_large(place: str) -> HoldfairError:
    return HoldfairError(
        f"{place} is larger than {MOST_RECORD_BYTES >> 20} MiB, the limit for one record. "
        "Split it into several, or remove it."
    )


def _find_files(source: str | PathLike[str]) -> list[File]:
    """The shards that a file, a folder or a pattern stands for."""
    path = Path(source)
    if path.is_file():
        if not is_known(path):
            raise HoldfairError(f"Cannot read {path} as a corpus. Give a file of {FORMATS}.")
        return [File(path.absolute(), {})]
    if path.is_dir():
        root, pattern = path, f"{glob.escape(fspath(path))}/**"
    elif path.exists():
        raise HoldfairError(f"{path} can be read only once, as a pipe. Save it as a file first.")
    else:
        root = next((up for up in path.parents if up.is_dir()), Path())
        pattern = fspath(path)
    # Unlike `Path.glob`, this follows links to folders, and leaves out hidden files.
    matches = map(Path, glob.glob(pattern, recursive=True))  # noqa: PTH207
    found = [each for each in matches if each.is_file() and _is_data(each.relative_to(root))]
    if not (files := sorted(filter(is_known, found), key=_in_natural_order)):
        raise HoldfairError(f"There is no corpus at {source}. Give files of {FORMATS}.")
    if packed := [each.name for each in found if _PACKED_OTHERWISE.search(each.name)]:
        raise HoldfairError(f"Cannot read {listing(packed)} in {source}. Give files of {FORMATS}.")
    if others := sorted(each.name for each in found if not is_known(each)):
        log.warning(
            "In %s, these are of no corpus format, and are not read: %s.", source, listing(others)
        )
    return [File(each.absolute(), _partition(each.relative_to(root))) for each in files]


def _is_data(path: Path) -> bool:
    """Spark and Hugging Face leave their own records beside the shards."""
    return not (
        any(part.startswith("_") for part in path.parts) or _ABOUT_THE_DATA.fullmatch(path.name)
    )


def _in_natural_order(path: Path) -> list[str | int]:
    pieces = re.split(r"([0-9]+)", path.as_posix())
    return [*(int(piece) if at % 2 else piece for at, piece in enumerate(pieces)), -1, str(path)]


def _partition(path: Path) -> Partition:
    pairs = (folder.split("=", 1) for folder in path.parts[:-1] if "=" in folder)
    return {name: None if value == _NO_KEY else unquote(value) for name, value in pairs}


def _as_arrow(source: Any, role: str, text: str) -> pa.Table:
    """A data frame, an Arrow table, a Hugging Face data set, or a list of records or of texts."""
    require_whole_set(source, name := role.removeprefix("the "))
    try:
        if isinstance(source, pd.DataFrame | np.ndarray) and is_frame(source):
            return pa.Table.from_pandas(to_frame(source, name), preserve_index=False)
        if is_frame(source) or isinstance(source, dict):
            return pa.table(to_arrow(source, name))
        rows = list(source)
        if any(isinstance(row, PurePath) for row in rows):
            raise ValueError("for several files, give their folder, or a pattern with *")
        values = pa.array(rows, from_pandas=True)
        is_records = pa.types.is_struct(values.type)
        return pa.Table.from_struct_array(values) if is_records else pa.table({text: values})
    except (pa.ArrowException, TypeError, ValueError, NotImplementedError) as error:
        raise HoldfairError(
            f"Cannot read {role} from this {type(source).__name__} ({error}). Give a path, a "
            "data frame, one split of a data set, or a list of records or of texts."
        ) from None


def _columns_for(columns: Sequence[str], fields: Sequence[str] | None) -> list[str]:
    """The columns that hold `fields`. If the text is missing, all, so an error can list them."""

    def holds(column: str, field: str) -> bool:
        return f"{field}.".startswith(f"{column}.")

    if fields is None or not any(holds(column, fields[0]) for column in columns):
        return list(columns)
    return [column for column in columns if any(holds(column, field) for field in fields)]


def _compact(table: pa.Table) -> pa.Table:
    """Replace view types, which `take` does not support, and drop unused dictionary values."""
    decoded, encoded = (
        pa.schema((_plain(field, decodes) for field in table.schema), table.schema.metadata)
        for decodes in (True, False)
    )
    return table if decoded == table.schema else table.cast(decoded).cast(encoded)


def _plain(field: pa.Field, decodes: bool) -> pa.Field:
    kind = field.type
    if pa.types.is_struct(kind):
        return field.with_type(pa.struct(_plain(each, decodes) for each in kind))
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        make = pa.list_ if pa.types.is_list(kind) else pa.large_list
        return field.with_type(make(_plain(kind.value_field, decodes)))
    if pa.types.is_dictionary(kind) and re.search("string|binary", str(kind.value_type)):
        values = _FOR_VIEWS.get(str(kind.value_type), kind.value_type)
        # The values of an ordered dictionary define its order, so they stay.
        if not kind.ordered:
            return field.with_type(values if decodes else pa.dictionary(kind.index_type, values))
    return field.with_type(_FOR_VIEWS.get(str(kind), kind))


def _as_blocks(origin: str, tables: Iterator[pa.Table]) -> Iterator[Rows]:
    """Blocks of about one size in bytes, however long the rows are."""
    first, size, waiting = 0, 0, []
    for table in tables:
        step = max(len(table) * BLOCK_BYTES // max(table.nbytes, 1), 1)
        for start in range(0, len(table), step):
            waiting.append(table.slice(start, step))
            if (size := size + waiting[-1].nbytes) >= BLOCK_BYTES:
                yield Rows(origin, first, joined := pa.concat_tables(waiting))
                first, size, waiting = first + len(joined), 0, []
    if waiting:
        yield Rows(origin, first, pa.concat_tables(waiting))


def _cause(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"is not JSON ({error.msg.removesuffix(' at')} at character {error.pos + 1:,})"
    return "is not UTF-8" if isinstance(error, UnicodeError) else f"cannot be read ({error})"
