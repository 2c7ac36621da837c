"""Choosing the reader for a path."""

from pathlib import Path

from holdfair.data.cifar import find_cifar, read_cifar
from holdfair.data.rows import Role, Rows
from holdfair.data.shards import find_shards, read_shards


def read_rows(path: Path, role: Role) -> Rows:
    if cifar := find_cifar(path):
        return read_cifar(cifar, role)
    return read_shards(find_shards(path, role), str(path))
