"""CIFAR-100 (Krizhevsky, 2009) from its official binary archive, which holds no pickles."""

import hashlib
import urllib.request
from http.client import HTTPException
from pathlib import Path

import numpy as np
import pandas as pd

from holdfair.core.errors import HoldfairError
from holdfair.core.files import atomic, cache_folder
from holdfair.core.fingerprint import files_key, fingerprint
from holdfair.core.progress import progress
from holdfair.io.archives import members
from holdfair.io.rows import Picture, Pictures, Role, Rows

URL = "https://www.cs.toronto.edu/~kriz/cifar-100-binary.tar.gz"
MD5 = "03b5dce01913d631647c71ecec9e9cb8"  # as published beside the archive
_FOLDER = "cifar-100-binary"
_ARCHIVE = f"{_FOLDER}.tar.gz"
_ROWS = {"train": 50_000, "test": 10_000}
_LEVELS = ("coarse_label", "fine_label")
_RECORD = np.dtype([*((level, "u1") for level in _LEVELS), ("pixels", "u1", (3, 32, 32))])


def find_cifar(path: Path) -> Path | None:
    """The archive or its unpacked folder, at `path` or directly inside it."""
    for place in (path, path / _FOLDER, path / _ARCHIVE):
        if (place.name == _ARCHIVE and place.is_file()) or (place / "train.bin").is_file():
            return place
    return None


def download_cifar() -> Path:
    archive = cache_folder("downloads") / _ARCHIVE
    if archive.exists():
        return archive
    remedy = f"Try again, or fetch {URL} yourself and name it with --data."
    digest = hashlib.md5(usedforsecurity=False)
    with atomic(archive) as scratch, scratch.open("wb") as file:
        try:
            with (
                urllib.request.urlopen(URL, timeout=60) as response,
                progress("Downloading CIFAR-100", response.length, "byte") as bar,
            ):
                while chunk := response.read(1 << 20):
                    digest.update(chunk)
                    bar.update(file.write(chunk))
        except (OSError, HTTPException) as error:
            raise HoldfairError(f"CIFAR-100 could not be downloaded: {error}. {remedy}") from None
        if digest.hexdigest() != MD5:
            raise HoldfairError(f"The download of CIFAR-100 has the wrong checksum. {remedy}")
    return archive


def read_cifar(place: Path, role: Role) -> Rows:
    if role == "holdout":
        raise HoldfairError(
            "CIFAR-100 has no holdout split. `holdfair study` draws one from its training rows."
        )
    names = [f"{role}.bin", *(f"{level}_names.txt" for level in _LEVELS)]
    size = _ROWS[role] * _RECORD.itemsize
    try:
        content, *class_lists = _contents(place, names, size + 1)
        if len(content) != size:
            raise _not_whole(place, f"{names[0]} does not hold exactly {_ROWS[role]:,} images")
        records = np.frombuffer(content, _RECORD)
        table = {
            level: np.array(listed.decode().split())[records[level]]
            for level, listed in zip(_LEVELS, class_lists, strict=True)
        }
    except (IndexError, UnicodeError):
        raise _not_whole(place, "its labels and its lists of names disagree") from None
    images = records["pixels"].transpose(0, 2, 3, 1)
    pictures = Pictures(
        key=fingerprint(files_key([place if place.is_file() else place / names[0]]), role),
        count=len(images),
        read=lambda: (Picture(row, f"row {row}", image) for row, image in enumerate(images)),
    )
    return Rows(str(place), pd.DataFrame(table), pictures)


def _contents(place: Path, names: list[str], most_bytes: int) -> list[bytes]:
    if place.is_dir():
        files = (place / name for name in names if (place / name).is_file())
        found = {file.name: np.fromfile(file, "u1", most_bytes).tobytes() for file in files}
    else:
        entries = members(place, lambda entry: Path(entry).name in names)
        found = {Path(entry).name: content for entry, content in entries}
    if missing := [name for name in names if name not in found]:
        raise _not_whole(place, f"{missing[0]} is missing")
    return [found[name] for name in names]


def _not_whole(place: Path, cause: str) -> HoldfairError:
    return HoldfairError(
        f"{place} is not a whole copy of CIFAR-100's binary version: {cause}. "
        "Delete it, and download it again."
    )
