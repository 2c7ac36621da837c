"""Choosing the reader for a path."""

from dataclasses import replace
from pathlib import Path

from holdfair.data.celeba import is_celeba, read_celeba
from holdfair.data.cifar import find_cifar, read_cifar
from holdfair.data.class_folders import read_class_folders
from holdfair.data.image_files import file_column, named_pictures
from holdfair.data.rows import Role, Rows
from holdfair.data.shards import find_shards, parquet_files, read_shards


def read_rows(path: Path, role: Role, images: Path | None = None) -> Rows:
    """`images` is the folder or archive that holds the files a table names, if not beside it."""
    if cifar := find_cifar(path):
        return read_cifar(cifar, role)
    if is_celeba(path):
        return read_celeba(path, role)
    if path.is_dir() and not parquet_files(path):
        return read_class_folders(path, role)
    shards = find_shards(path, role)
    rows = read_shards(shards, str(path))
    if not rows.pictures and (column := file_column(rows.table, rows.origin)):
        return replace(rows, pictures=named_pictures(rows.table[column], shards[0], images))
    return rows
