"""Files read straight out of a zip or tar archive, and plain copies of compressed files."""

import bz2
import gzip
import lzma
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any

import pyarrow as pa

from holdfair.core.errors import HoldfairError

MAX_FILE_BYTES = 256 << 20
MAX_GROWTH = 200  # the largest compression ratio allowed, once the content is over MAX_FILE_BYTES
OPENERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda path: pa.input_stream(path, "zstd"),
}
_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_DAMAGE = (
    *(tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError),
    *(EOFError, OSError, RuntimeError, UnicodeError),
)


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith(_SUFFIXES) and path.is_file()


def members(archive: Path, is_wanted: Callable[[str], object]) -> Iterator[tuple[str, bytes]]:
    """The name and content of each wanted file, in one pass."""
    try:
        room = _room_for(archive)
        for name, size, is_link, read in _entries(archive):
            parts = PureWindowsPath(name)  # which knows both kinds of slash, and drive letters
            if is_link or parts.anchor or ".." in parts.parts:
                raise HoldfairError(
                    f"The entry {name!r} of {archive} is a link or points outside the archive. "
                    "Pack it again, with plain files only."
                )
            wanted = is_wanted(parts.as_posix())
            if wanted and size > MAX_FILE_BYTES:
                raise HoldfairError(
                    f"The entry {name!r} of {archive} is over {MAX_FILE_BYTES >> 20} MB. "
                    "Unpack the archive, or remove that entry."
                )
            if (room := room - size) < 0:
                raise _too_large(archive)
            if wanted:
                yield parts.as_posix(), read()
    except _DAMAGE as error:
        raise HoldfairError(f"{archive} cannot be read: {error}. Copy it again.") from None


def entry_names(archive: Path) -> list[str]:
    names: list[str] = []
    list(members(archive, names.append))  # `append` gives None, so no entry is read
    return names


def decompress(path: Path, plain: Path) -> None:
    room = _room_for(path)
    try:
        with OPENERS[path.suffix.lower()](path) as packed, plain.open("wb") as copy:
            while block := packed.read(1 << 20):
                if (room := room - copy.write(block)) < 0:
                    raise _too_large(path)
    except _DAMAGE as error:
        if "too much memory" in str(error):
            raise HoldfairError(
                f"{path} was packed with a window of over 128 MB, as by `zstd --long=31`. "
                "Unpack it with `zstd -d --long=31`."
            ) from None
        raise HoldfairError(f"{path} cannot be unpacked ({error}). Copy it again.") from None


def _room_for(packed: Path) -> int:
    return max(MAX_FILE_BYTES, MAX_GROWTH * packed.stat().st_size)


def _too_large(packed: Path) -> HoldfairError:
    return HoldfairError(
        f"{packed} unpacks to over {MAX_GROWTH} times its size. "
        "If you trust it, unpack it yourself."
    )


def _entries(archive: Path) -> Iterator[tuple[str, int, bool, Callable[[], bytes]]]:
    if archive.suffix.lower() == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            for info in zipped.infolist():
                is_link = stat.S_ISLNK(info.external_attr >> 16)
                yield info.filename, info.file_size, is_link, partial(_unzipped, zipped, info)
        return
    with tarfile.open(archive) as tarred:
        for entry in tarred:
            file = tarred.extractfile(entry) if entry.isfile() else None
            is_link = entry.issym() or entry.islnk()
            yield entry.name, entry.size, is_link, file.read if file else bytes
        tarred.fileobj.read(1 << 20)  # the checksum lies past the padding, where tarfile stops


def _unzipped(zipped: zipfile.ZipFile, info: zipfile.ZipInfo) -> bytes:
    with zipped.open(info) as file:
        return file.read(info.file_size + 1)  # with no size, it inflates all that is there
