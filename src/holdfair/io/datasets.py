"""The public data sets that studies use, in the layouts that they are published in.

CelebA (Liu et al., 2015) is read as its authors and Kaggle lay it out, into the columns of the
Hub's Parquet files, so that a recipe reads all three. CIFAR-100 (Krizhevsky, 2009) is read from
its binary archive, which holds no pickles. The 1,797 handwritten digits (Alpaydin and Kaynak,
1998) ship with scikit-learn.
"""

import hashlib
import urllib.request
from http.client import HTTPException
from pathlib import Path

import numpy as np
import pandas as pd

from holdfair.core.draws import shuffled
from holdfair.core.errors import HoldfairError, listing
from holdfair.core.files import atomic, cache_folder
from holdfair.core.fingerprint import files_key, fingerprint
from holdfair.core.progress import log, progress
from holdfair.io.archives import entry_names, members
from holdfair.io.image_files import pictures_in
from holdfair.io.layout import Layout
from holdfair.io.rows import Picture, Pictures, Role, Rows
from holdfair.io.tables import read_table

_PARTITIONS: dict[Role, str] = {"train": "0", "holdout": "1", "test": "2"}
_CELEBA_IMAGES = "img_align_celeba"
CIFAR_URL = "https://www.cs.toronto.edu/~kriz/cifar-100-binary.tar.gz"
CIFAR_MD5 = "03b5dce01913d631647c71ecec9e9cb8"  # as published beside the archive
_CIFAR_FOLDER = "cifar-100-binary"
_CIFAR_ARCHIVE = f"{_CIFAR_FOLDER}.tar.gz"
_CIFAR_ROWS = {"train": 50_000, "test": 10_000}
_LEVELS = ("coarse_label", "fine_label")
_RECORD = np.dtype([*((level, "u1") for level in _LEVELS), ("pixels", "u1", (3, 32, 32))])
_DIGITS_TEST_ROWS = 500
_STAMP_PIXELS = 16


def is_celeba(folder: Path) -> bool:
    return _find_list(folder, "list_attr_celeba") is not None


def read_celeba(folder: Path, role: Role) -> Rows:
    """One of the official partitions, which share no person. Validation serves as the holdout."""
    table = _listed(folder, "list_attr_celeba", None)
    if len(odd := table.columns[~table.isin(["1", "-1"]).all()]):
        raise HoldfairError(
            f"In {folder}, the attribute {odd[0]!r} has a value other than 1 and -1. "
            "Download list_attr_celeba again."
        )
    table = table == "1"
    partition = _listed(folder, "list_eval_partition", "partition").iloc[:, 0]
    if len(unlisted := partition.index.difference(table.index, sort=False)):
        log.warning("CelebA: left out %s, for want of attributes.", listing(unlisted, most=3))
    partition = partition.reindex(table.index)
    if not (known := partition.isin(_PARTITIONS.values())).all():
        raise HoldfairError(
            f"In {folder}, {known.idxmin()} has no partition. Download list_eval_partition again."
        )
    if _find_list(folder, "identity_CelebA"):
        table["celeb_id"] = _listed(folder, "identity_CelebA", "celeb_id").iloc[:, 0]
        if (unknown := table["celeb_id"].isna()).any():
            raise HoldfairError(
                f"In {folder}, {unknown.idxmax()} has no person. Download identity_CelebA again."
            )
        partition = _one_side_each(partition, table["celeb_id"])
    table = table[partition == _PARTITIONS[role]]

    place, present = _celeba_images(folder)
    kept = table[table.index.isin(present)]
    if kept.empty:
        raise HoldfairError(f"{place} has no image of CelebA's {role} partition. Add some.")
    if len(kept) < len(table):
        used = f"{len(kept)} of {len(table)} {role} rows"
        log.warning("CelebA: using the %s whose images are in %s.", used, place)
    pictures = pictures_in(place, kept.index.tolist())
    return Rows(str(folder), kept.reset_index(names="file"), pictures)


def _find_list(folder: Path, stem: str) -> Path | None:
    places = (
        folder / sub / f"{stem}.{end}" for sub in ("", "Anno", "Eval") for end in ("txt", "csv")
    )
    return next((place for place in places if place.is_file()), None)


def _listed(folder: Path, stem: str, only_column: str | None) -> pd.DataFrame:
    """A list indexed by file name. Official lists of one column have no header."""
    path = _find_list(folder, stem)
    if path is None:
        raise HoldfairError(f"CelebA's {stem}.txt or .csv is missing. Put it in {folder}.")
    table = _read_list(path, only_column)
    if table.empty or not table.index.is_unique or table.index.nlevels > 1:
        raise HoldfairError(f"{path} does not list each image once. Download it again.")
    return table


def _read_list(path: Path, only_column: str | None) -> pd.DataFrame:
    if path.suffix == ".csv":
        table = read_table(path)
        return table.set_index(table.columns[0])
    # The attributes' first line is a count. Their header has no name for the file column.
    layout = {"names": ["file", only_column]} if only_column else {"skiprows": 1}
    try:
        return pd.read_csv(
            path, sep=r"\s+", dtype=str, index_col=0 if only_column else None, **layout
        )
    except ValueError as error:
        raise HoldfairError(f"{path} is damaged ({error}). Download it again.") from None


def _one_side_each(partition: pd.Series, people: pd.Series) -> pd.Series:
    first = partition.groupby(people).transform("min")
    if len(moved := people[first != partition].unique()):
        log.warning("CelebA: %s are in several partitions, and stay in the first.", listing(moved))
    return first


def _celeba_images(folder: Path) -> tuple[Path, set[str]]:
    for parent in (folder / _CELEBA_IMAGES, folder / "Img", folder):
        if (place := parent / _CELEBA_IMAGES).is_dir():
            return place, {path.name for path in place.iterdir()}
    for parent in (folder / "Img", folder):
        if (place := parent / f"{_CELEBA_IMAGES}.zip").is_file():
            return place, {entry.rpartition("/")[2] for entry in entry_names(place)}
    raise HoldfairError(
        f"CelebA's images are missing. Put the folder {_CELEBA_IMAGES} in {folder}."
    )


def find_cifar(path: Path) -> Path | None:
    """The archive or its unpacked folder, at `path` or directly inside it."""
    for place in (path, path / _CIFAR_FOLDER, path / _CIFAR_ARCHIVE):
        if (place.name == _CIFAR_ARCHIVE and place.is_file()) or (place / "train.bin").is_file():
            return place
    return None


def download_cifar() -> Path:
    archive = cache_folder("downloads") / _CIFAR_ARCHIVE
    if archive.exists():
        return archive
    remedy = f"Try again, or fetch {CIFAR_URL} yourself and name it with --data."
    digest = hashlib.md5(usedforsecurity=False)
    with atomic(archive) as scratch, scratch.open("wb") as file:
        try:
            with (
                urllib.request.urlopen(CIFAR_URL, timeout=60) as response,
                progress("Downloading CIFAR-100", response.length, "byte") as bar,
            ):
                while chunk := response.read(1 << 20):
                    digest.update(chunk)
                    bar.update(file.write(chunk))
        except (OSError, HTTPException) as error:
            raise HoldfairError(f"CIFAR-100 could not be downloaded: {error}. {remedy}") from None
        if digest.hexdigest() != CIFAR_MD5:
            raise HoldfairError(f"The download of CIFAR-100 has the wrong checksum. {remedy}")
    return archive


def read_cifar(place: Path, role: Role) -> Rows:
    if role == "holdout":
        raise HoldfairError(
            "CIFAR-100 has no holdout split. `holdfair study` draws one from its training rows."
        )
    names = [f"{role}.bin", *(f"{level}_names.txt" for level in _LEVELS)]
    size = _CIFAR_ROWS[role] * _RECORD.itemsize
    try:
        content, *class_lists = _cifar_files(place, names, size + 1)
        if len(content) != size:
            raise _not_whole(
                place, f"{names[0]} does not hold exactly {_CIFAR_ROWS[role]:,} images"
            )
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


def _cifar_files(place: Path, names: list[str], most_bytes: int) -> list[bytes]:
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


def read_digits() -> tuple[Rows, Rows]:
    """A pool and a test set, as tables of 64 pixels and `digit`."""
    from sklearn.datasets import load_digits

    table = load_digits(as_frame=True).frame.rename(columns={"target": "digit"})
    table = table.iloc[shuffled(len(table), seed=0, stratify=table["digit"])]
    pool, test = table[_DIGITS_TEST_ROWS:], table[:_DIGITS_TEST_ROWS]
    return Rows("digits", pool.reset_index(drop=True)), Rows("digits", test.reset_index(drop=True))


def stamped(digits: Rows) -> Rows:
    """A task with a spurious cue: is the digit `small` (0 to 4) or `large`?

    Each image comes twice, with a stamp that is `matching` for its class and one that is
    `misleading`. The stamp is far easier to read than the digit.
    """
    is_large = digits.table["digit"] >= 5
    table = digits.table.drop(columns="digit").assign(
        image=range(len(digits)), size=is_large.map({False: "small", True: "large"})
    )
    copies = [
        table.assign(stamp=name, **{f"stamp_{pixel}": mark for pixel in range(_STAMP_PIXELS)})
        for name, mark in {"matching": is_large, "misleading": ~is_large}.items()
    ]
    return Rows(digits.origin, pd.concat(copies, ignore_index=True), layout=Layout(entity="image"))
