"""A folder of images, with a subfolder for each class or with none."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from holdfair.core.errors import HoldfairError, listing
from holdfair.core.progress import log
from holdfair.data.image_files import IMAGE_SUFFIXES, pictures_in, visible
from holdfair.data.rows import Role, Rows, role_named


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
