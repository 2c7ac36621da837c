"""Choosing the reader for what a user holds."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from holdfair.core.errors import HoldfairError
from holdfair.core.files import cache_folder, made_once
from holdfair.core.objects import is_hugging_face, to_frame
from holdfair.core.options import Location
from holdfair.io.celeba import is_celeba, read_celeba
from holdfair.io.cifar import find_cifar, read_cifar
from holdfair.io.headers import require_narrow, with_distinct_names
from holdfair.io.image_files import file_column, named_pictures, read_class_folders
from holdfair.io.layout import Layout
from holdfair.io.rows import Role, Rows
from holdfair.io.shards import read_shards, table_files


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
        return _with_named_images(*read_shards(path, role, layout), images)
    return replace(rows, layout=layout)


def _with_named_images(rows: Rows, table: Path, images: Location | None) -> Rows:
    if rows.layout.text:
        return replace(rows, pictures=None)
    ignored = {name.casefold() for name in rows.layout.ignore}
    heeded = rows.head[[name for name in rows.columns if name.casefold() not in ignored]]
    if not rows.pictures and (column := file_column(heeded, rows.origin)):
        place = Path(images) if images else None
        return replace(rows, pictures=named_pictures(rows.column(column), table, place))
    return rows
