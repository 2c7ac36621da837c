"""The kept rows, whole and in order, in the format that a file's name asks for."""

import json
from collections.abc import Iterator, Sequence
from datetime import date, time
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import pyarrow as pa
import pyarrow.parquet as pq

from holdfair.core.errors import HoldfairError
from holdfair.core.progress import progress
from holdfair.corpus.reading import (
    FORMATS,
    Block,
    Corpus,
    File,
    Lines,
    Record,
    Rows,
    codec_of,
    is_known,
    is_parquet,
)
from holdfair.corpus.texts import Ints

_ROW_GROUP_BYTES = 32 << 20


def check_output(out: Path, inputs: Sequence[Corpus]) -> None:
    if not is_known(out) or out.is_dir():
        raise HoldfairError(f"Cannot write {out}. Give --out a file of {FORMATS}.")
    target = out.resolve()
    for corpus in (corpus for corpus in inputs if corpus.paths):
        source = Path(corpus.name).resolve()
        if target in (path.resolve() for path in corpus.paths):
            raise HoldfairError(f"--out would replace {out}, which is an input. Give another name.")
        if source in target.parents or target.match(str(source)):
            raise HoldfairError(
                f"{out} would lie in {corpus.name}, which is an input. Put it elsewhere."
            )


def write_rows(corpus: Corpus, rows: Ints, path: Path) -> None:
    if not is_parquet(path):
        blocks: Iterator[bytes] = (
            _as_lines(block, places) for block, places in _kept(corpus, rows)
        )
        is_json = Path(path.stem if codec_of(path) else path).suffix.lower() == ".json"
        if is_json and all(isinstance(each, File) and each.is_array() for each in corpus.shards):
            blocks = _as_array(blocks)
        with pa.output_stream(path, codec_of(path)) as stream:
            for content in blocks:
                stream.write(content)
        return
    try:
        _write_parquet(corpus, rows, path)
    except (pa.ArrowException, OverflowError, UnicodeError) as error:
        raise HoldfairError(
            f"Parquet needs one type for each field, and cannot hold the kept rows as they are "
            f"({error}). Give --out a .jsonl file."
        ) from None


def _kept(corpus: Corpus, rows: Ints) -> Iterator[tuple[Block, Ints]]:
    with progress("Writing", len(rows), "row") as bar:
        for block, places in corpus.holding(rows, None):
            yield block, places
            bar.update(len(places))


def _as_lines(block: Block, places: Ints) -> bytes:
    if isinstance(block, Lines) and not block.partition:
        return block.lines(places)
    return "".join(f"{_as_json(record)}\n" for _, record in block.records(places)).encode()


def _as_array(blocks: Iterator[bytes]) -> Iterator[bytes]:
    for at, lines in enumerate(blocks):
        yield (b",\n" if at else b"[\n") + lines[:-1].replace(b"\n", b",\n")
    yield b"\n]\n"


def _as_json(record: Record) -> str:
    line = json.dumps(record, ensure_ascii=False, default=_as_text)
    if "NaN" in line or "Infinity" in line:  # which Python writes, and JSON does not allow
        line = json.dumps(json.loads(line, parse_constant=_as_null), ensure_ascii=False)
    return line


def _as_null(constant: str) -> None:
    if constant != "NaN":
        raise HoldfairError("JSON cannot hold an infinite number. Give --out a .parquet file.")


def _as_text(value: object) -> str:
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Decimal | UUID):
        return str(value)
    raise HoldfairError(
        f"JSON cannot hold the corpus's values of type {type(value).__name__}. "
        "Give --out a .parquet file."
    )


def _write_parquet(corpus: Corpus, rows: Ints, path: Path) -> None:
    """A first pass finds every field, since any row may bring a new one."""
    schemas = [block.table(places).schema for block, places in _kept(corpus, rows)]
    schema = pa.unify_schemas(schemas, promote_options="permissive")
    if any(not each.equals(schema) for each in schemas):
        schema = schema.remove_metadata()  # the metadata describes only the first shard
    waiting: list[pa.Table] = []
    with pq.ParquetWriter(path, schema, compression="zstd") as writer:
        for block, places in _kept(corpus, rows):
            waiting.append(_widened(block, places, schema))
            if sum(table.nbytes for table in waiting) > _ROW_GROUP_BYTES:
                writer.write_table(pa.concat_tables(waiting))
                waiting = []
        if waiting:
            writer.write_table(pa.concat_tables(waiting))


def _widened(block: Block, places: Ints, schema: pa.Schema) -> pa.Table:
    if isinstance(block, Rows) and block.held.schema.equals(schema):
        return block.table(places)
    return pa.Table.from_pylist([record for _, record in block.records(places)], schema)
