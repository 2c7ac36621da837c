"""From what a user names, be it a file, shards, a folder of images or a frame, to `Rows`."""

import glob
from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile
from os import PathLike
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pandas as pd
import pyarrow.parquet as pq

from holdfair.core.errors import HoldfairError, listing
from holdfair.core.files import cache_folder, made_once
from holdfair.core.fingerprint import files_key
from holdfair.core.objects import is_hugging_face, to_frame
from holdfair.core.options import Location
from holdfair.core.progress import log
from holdfair.io.cells import require_narrow, with_distinct_names
from holdfair.io.datasets import find_cifar, is_celeba, read_celeba, read_cifar
from holdfair.io.image_files import file_column, named_pictures, read_class_folders, visible
from holdfair.io.layout import Layout
from holdfair.io.rows import Picture, Pictures, Role, Rows, role_named
from holdfair.io.tables import (
    PARQUET,
    Keys,
    Scan,
    batches,
    flattened,
    image_columns,
    is_table,
    is_within,
    read_table,
    reading_parquet,
    with_keys,
)

_NO_KEY = "__HIVE_DEFAULT_PARTITION__"


def as_rows(
    given: Any, role: Role, images: Location | None = None, layout: Layout | None = None
) -> Rows:
    """From a path, or any table that `to_frame` takes."""
    layout = layout or Layout()
    if isinstance(given, str | PathLike):
        return read_rows(Path(given), role, images, layout)
    if is_hugging_face(given) and len(given):
        # As Parquet, a Hugging Face data set keeps its images and the names of its classes.
        path = cache_folder("datasets") / f"{given._fingerprint}.parquet"
        made_once(path, given.to_parquet)
        return replace(read_rows(path, role, images, layout), origin=f"`{role}`")
    table = to_frame(given, role)
    if table.empty:
        raise HoldfairError(f"`{role}` is empty. Give it at least one row.")
    require_narrow(table.shape[1], f"`{role}`")
    table = with_distinct_names(table.rename(columns=str).reset_index(drop=True))
    table = flattened(table, f"`{role}`")
    rows = Rows(f"`{role}`", table, layout=layout, is_callers=True)
    return _with_named_images(rows, Path("frame"), images) if images else rows


def read_rows(
    path: Path, role: Role, images: Location | None = None, layout: Layout | None = None
) -> Rows:
    """`images` is the folder or archive that holds the files a table names, if not beside it."""
    layout = layout or Layout()
    if cifar := find_cifar(path):
        rows = read_cifar(cifar, role)
    elif is_celeba(path):
        rows = read_celeba(path, role)
    elif path.is_dir() and not table_files(path):
        rows = read_class_folders(path, role)
    else:
        return _with_named_images(*_read_shards(path, role, layout), images)
    return replace(rows, layout=layout)


def read_predictions(path: Path, layout: Layout) -> Rows:
    """A table alone. Any images that it names are not looked for."""
    return _read_shards(path, "test", layout)[0]


def _with_named_images(rows: Rows, table: Path, images: Location | None) -> Rows:
    if rows.layout.text:
        return replace(rows, pictures=None)
    ignored = rows.layout.ignore
    heeded = rows.head[[c for c in rows.columns if not any(is_within(c, n) for n in ignored)]]
    if not rows.pictures and (column := file_column(heeded, rows.origin)):
        place = Path(images) if images else None
        return replace(rows, pictures=named_pictures(rows.column(column), table, place))
    return rows


def _read_shards(path: Path, role: Role, layout: Layout) -> tuple[Rows, Path]:
    """The rows, and the first of their files. A large Parquet table stays on disk."""
    shards, origin = find_shards(path, role), str(path)
    keys = {shard: _partition_keys(shard, path) for shard in shards}
    scan = Scan.if_large(keys)
    tables = scan.heads if scan else [with_keys(read_table(s, layout, role), keys[s]) for s in keys]
    for shard, table in zip(shards, tables, strict=True):
        if differing := set(table) ^ set(tables[0]):
            raise HoldfairError(
                f"{shard} and {shards[0]} differ in the columns {listing(sorted(differing))}. "
                "Name only the files of one table."
            )
    table = pd.DataFrame(index=range(len(scan))) if scan else pd.concat(tables, ignore_index=True)
    table = flattened(table, origin)
    is_parquet = shards[0].suffix.lower() in PARQUET
    columns = image_columns(pq.read_schema(shards[0])) if is_parquet else []
    if not columns:
        return Rows(origin, table, None, layout, scan), shards[0]
    if len(columns) > 1:
        raise HoldfairError(f"{origin} has several image columns: {listing(columns)}. Keep one.")
    pictures = Pictures(files_key(shards), len(table), lambda: _embedded(shards, columns[0]))
    return Rows(origin, table, pictures, layout, scan), shards[0]


def find_shards(path: Path, role: Role) -> list[Path]:
    """The files meant by a file's name, a pattern, or a folder of shards."""
    if path.is_file():
        return [path]
    if not path.is_dir():
        if matches := sorted(glob.glob(str(path))):  # noqa: PTH207 (the pattern may be absolute)
            return [Path(match) for match in matches]
        raise HoldfairError(f"{path} does not exist. Check the path.")
    shards = table_files(path)
    if not shards:
        raise HoldfairError(f"The folder {path} is not a folder of shards. Name the table itself.")
    # A lone JSON file beside Parquet shards describes them.
    unread = [each for each in visible(path) if each not in shards and each.suffix != ".json"]
    if others := [each.name for each in unread if is_table(each) and each.name[0] != "_"]:
        log.warning("Only the Parquet files of %s are read, and not %s.", path, listing(others))
    roles = {
        shard: role_named(shard.name) or role_named(shard.parent.name, whole=True)
        for shard in shards
    }
    if len(set(roles.values())) == 1:
        return shards
    chosen = [shard for shard in shards if roles[shard] == role]
    if not chosen:
        raise HoldfairError(
            f"{path} holds several splits ({listing(shard.name for shard in shards)}) and none is "
            f"the {role} split. Name the files with a pattern, such as '{path}/train-*.parquet'."
        )
    log.info("%s rows: %s", role.capitalize(), listing((shard.name for shard in chosen), most=3))
    return chosen


def table_files(folder: Path) -> list[Path]:
    """Parquet at any depth; or else other tables, in a folder that holds nothing else."""
    parquet = [file for file in folder.rglob("*") if file.suffix.lower() in PARQUET]
    if shards := [file for file in parquet if not _is_hidden(file.relative_to(folder))]:
        return sorted(shards)
    entries = [p for p in visible(folder) if not p.name.startswith(("_", "README", "LICENSE"))]
    return entries if all(map(is_table, entries)) else []


def _is_hidden(path: Path) -> bool:
    """As Arrow and Spark have it. Such folders hold backups and unfinished writes."""
    return any(part.startswith((".", "_")) and "=" not in part for part in path.parts)


def _partition_keys(shard: Path, named: Path) -> Keys:
    """The columns in a shard's path. Spark and Arrow write them as folders such as `city=Lyon`."""
    fixed = len(list(takewhile(lambda part: not glob.has_magic(part), named.parts)))
    folders = shard.parts[len(named.parts) if named.exists() else fixed : -1]
    pairs = (folder.split("=", 1) for folder in folders if "=" in folder[1:])
    return {unquote(name): None if value == _NO_KEY else unquote(value) for name, value in pairs}


def _embedded(shards: list[Path], column: str) -> Iterator[Picture]:
    row = 0
    for shard in shards:
        for cell in _cells(shard, column):
            name = f"row {row} of {shard}"
            if not (cell and isinstance(cell["bytes"], bytes)):
                raise HoldfairError(
                    f"The image in {name} is missing. Export the data set with its images "
                    "embedded, or remove that row."
                )
            yield Picture(row, name, cell["bytes"])
            row += 1


def _cells(shard: Path, column: str) -> Iterator[Any]:
    with reading_parquet(shard):
        for batch in batches(shard, [column], 256):
            yield from batch[column].to_pylist()
