"""Images in a folder or an archive: those that a table names, or a subfolder for each class."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from holdfair.core.errors import HoldfairError, counted, listing
from holdfair.core.fingerprint import files_key, fingerprint
from holdfair.core.objects import TEXT
from holdfair.core.progress import log
from holdfair.io.archives import is_archive, members
from holdfair.io.rows import Picture, Pictures, Role, Rows, role_named

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff", ".ppm", ".pgm")
_TRIED = 20


def file_column(table: pd.DataFrame, origin: str) -> str | None:
    """The column that names image files, if there is one."""
    start = table.head(_TRIED).select_dtypes(exclude="number")
    named = [
        name
        for name in start
        if start[name].astype(TEXT).str.lower().str.endswith(IMAGE_SUFFIXES).mean() > 0.5
    ]
    if len(named) > 1:
        raise HoldfairError(f"Several columns of {origin} name images: {listing(named)}. Keep one.")
    return named[0] if named else None


def named_pictures(column: pd.Series, table: Path, place: Path | None) -> Pictures:
    """The images that a column names. Without a `place`, they are looked for beside the table."""
    if column.isna().any():
        raise HoldfairError(
            f"Row {column.isna().argmax() + 1} of {table} names no image. Fill it in, or remove it."
        )
    names = column.astype(TEXT).str.replace("\\", "/").str.removeprefix("./").tolist()
    return pictures_in(place or _locate(names, table), names)


def pictures_in(place: Path, names: Sequence[str]) -> Pictures:
    if is_archive(place):
        key = fingerprint(files_key([place]), names)
        return Pictures(key, len(names), lambda: _unpacked(place, names))
    paths = [place / name for name in names]
    if missing := [name for name, path in zip(names, paths, strict=True) if not path.is_file()]:
        raise _missing(missing, place)

    def read() -> Iterator[Picture]:
        return (Picture(row, str(path), path.read_bytes()) for row, path in enumerate(paths))

    return Pictures(files_key(paths), len(paths), read)


def visible(folder: Path) -> list[Path]:
    """A folder's entries, less those that tools leave behind, such as `.ipynb_checkpoints`."""
    shown = (path for path in folder.iterdir() if not path.name.startswith((".", "__")))
    return sorted(shown, key=lambda path: path.name)  # Windows' paths sort without regard to case


def _locate(names: Sequence[str], table: Path) -> Path:
    beside = visible(table.parent)
    for folders in ([table.parent], [path for path in beside if path.is_dir()]):
        places = [f for f in folders if any((f / name).is_file() for name in names[:_TRIED])]
        if places:
            break
    places = places or [path for path in beside if is_archive(path)]
    if len(places) != 1:
        found = f"could be in any of {listing(places)}" if places else "are not beside it"
        raise HoldfairError(
            f"{table} names images, such as {names[0]!r}, which {found}. "
            "Give their folder or archive with --images."
        )
    return places[0]


def _unpacked(archive: Path, names: Sequence[str]) -> Iterator[Picture]:
    rows_of = defaultdict(list)
    for row, name in enumerate(names):
        rows_of[name].append(row)

    def listed_as(entry: str) -> str:
        """The table's name for an entry, or "". Archives often add folders above those names."""
        while entry and entry not in rows_of:
            entry = entry.partition("/")[2]
        return entry

    found: dict[str, str] = {}
    for entry, content in members(archive, listed_as):
        name = listed_as(entry)
        if found.setdefault(name, entry) != entry:
            raise HoldfairError(
                f"{name!r} could be {found[name]!r} or {entry!r} in {archive}. "
                "Write the folder into the table's names."
            )
        yield from (Picture(row, f"{entry} in {archive}", content) for row in rows_of[name])
    if missing := [name for name in rows_of if name not in found]:
        raise _missing(missing, archive)


def _missing(names: Sequence[str], place: Path) -> HoldfairError:
    return HoldfairError(
        f"Cannot find {counted(len(names), 'image')} in {place}: {listing(names, most=3)}. "
        "Add them, remove their rows, or name another place with --images."
    )


def read_class_folders(folder: Path, role: Role) -> Rows:
    """Gives the columns `file` and, with subfolders, `label`."""
    splits = {path: role_named(path.name, whole=True) for path in visible(folder) if path.is_dir()}
    if splits and all(splits.values()) and "train" in splits.values():
        chosen = [path for path in splits if splits[path] == role]
        if len(chosen) != 1:
            raise HoldfairError(
                f"{folder} holds the splits {listing(path.name for path in splits)}. "
                f"Name the one that has the {role} rows."
            )
        folder = chosen[0]
    files = [path.relative_to(folder).as_posix() for path in _walk(folder)]
    images = [name for name in files if name.lower().endswith(IMAGE_SUFFIXES)]
    if not images:
        raise HoldfairError(
            f"{folder} holds no images, and is not a folder of shards. Name the table itself."
        )
    if others := sorted(set(files) - set(images)):
        log.info("%s: passed over %s, which are not images.", folder, listing(others, most=3))
    table = pd.DataFrame({"file": images})
    if any("/" in name for name in images):
        table["label"] = [name.partition("/")[0] if "/" in name else None for name in images]
    return Rows(str(folder), table, pictures_in(folder, images))


def _walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    if (real := folder.resolve()) in above:
        raise HoldfairError(f"{folder} leads back to a folder that holds it. Remove that link.")
    for path in visible(folder):
        yield from _walk(path, (*above, real)) if path.is_dir() else [path]
