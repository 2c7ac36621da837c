"""Arrays that are too large for memory."""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from io import BufferedReader, FileIO
from math import prod
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from holdfair.core.errors import HoldfairError
from holdfair.core.files import cache_folder

MOST_HELD_BYTES = 256 << 20  # of a data set's inputs
MOST_UNCACHED = 200  # scoring this few rows skips the cache, or each request would leave a file
_MOST_HELD_STATE = 32 << 20  # of any one array with an entry for each row

Piece = tuple[Any, NDArray[Any]]  # row numbers, and those rows


@dataclass(frozen=True)
class DiskRows:
    """A .npy file, read a row at a time. A memory map would read ahead, and keep what it read."""

    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    offset: int

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> NDArray[Any]:
        wanted = np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else np.ravel(rows)
        found = np.empty((len(wanted), *self.shape[1:]), self.dtype)
        with BufferedReader(FileIO(self.path), 4096) as file:
            for start, end in _runs(wanted):
                file.seek(self.offset + int(wanted[start]) * found[0].nbytes)
                file.readinto(found[start:end].data)
        return found[0] if np.isscalar(rows) else found


def open_rows(path: Path) -> Any:
    """A cached array, to index by row."""
    try:
        mapped = np.load(path, mmap_mode="r")
    except (ValueError, EOFError) as error:
        raise HoldfairError(f"{path} is damaged ({error}). Delete it, and run again.") from None
    if mapped.nbytes <= MOST_HELD_BYTES or mapped.ndim == 1:
        return mapped
    return DiskRows(path, mapped.shape, mapped.dtype, mapped.offset)


def held_rows(rows: int, pieces: Iterable[Piece]) -> NDArray[Any]:
    """What `write_rows` would write, in memory."""
    places, values = map(np.concatenate, zip(*pieces, strict=True))
    found = np.zeros((rows, *values.shape[1:]), values.dtype)
    found[places] = values
    return found


def write_rows(path: Path, rows: int, pieces: Iterable[Piece]) -> None:
    """A .npy file, from pieces in any order. Rows that no piece holds are zeros."""
    with path.open("wb") as file:
        offset = 0
        for places, piece in pieces:
            if not offset:
                _require_room(path, rows * piece[0].nbytes)
                shape = rows, *piece.shape[1:]
                header = {"descr": piece.dtype.str, "fortran_order": False, "shape": shape}
                np.lib.format.write_array_header_1_0(file, header)
                offset = file.tell()
                file.truncate(offset + rows * piece[0].nbytes)
            for start, end in _runs(places):
                file.seek(offset + int(places[start]) * piece[0].nbytes)
                file.write(piece[start:end].tobytes())


def per_row(
    values: Any, shape: tuple[int, ...] | None = None, dtype: DTypeLike | None = None
) -> Any:
    """A writable copy. A large one is mapped from a temporary file, so it can be paged out."""
    values = np.asarray(values, dtype)
    shape = values.shape if shape is None else shape
    if (size := prod(shape) * values.itemsize) <= _MOST_HELD_STATE:
        return np.full(shape, values)
    (folder := cache_folder("state")).mkdir(parents=True, exist_ok=True)
    _require_room(folder / "state", size)  # writing through a map to a full disk is a crash
    with TemporaryFile(dir=folder) as file:
        mapped = np.memmap(file, values.dtype, "w+", shape=shape)
    mapped[...] = values
    return np.asarray(mapped)


def _runs(rows: Any) -> Iterable[tuple[int, int]]:
    """The start and end of each stretch of consecutive row numbers."""
    if len(rows) < 2:
        return [(0, 1)][: len(rows)]
    breaks = (np.flatnonzero(np.diff(rows) != 1) + 1).tolist()
    return zip([0, *breaks], [*breaks, len(rows)], strict=True)


def _require_room(path: Path, size: int) -> None:
    if size > (free := shutil.disk_usage(path.parent).free):
        raise HoldfairError(
            f"These rows need {size / 1e9:,.1f} GB in {path.parent}, which has {free / 1e9:,.1f} "
            "GB free. Make room, or set HOLDFAIR_CACHE to a folder on a larger disk."
        )
