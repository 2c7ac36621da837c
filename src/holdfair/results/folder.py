"""Output folders that never lose what they already hold."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from holdfair.core.errors import HoldfairError, listing

_STAGE = ".unfinished"


def require_unused(folder: Path) -> None:
    if not folder.exists() or (folder / _STAGE).is_dir():
        return
    if not folder.is_dir():
        raise HoldfairError(f"{folder} is a file. Give --out a new or empty folder.")
    if held := sorted(path.name for path in folder.iterdir() if not path.name.startswith(".")):
        raise HoldfairError(
            f"{folder} already holds {listing(held, most=3)}. Give --out a new or empty folder."
        )


def require_same(
    folder: Path, kind: str, stored: Mapping[str, Any], new: Mapping[str, Any]
) -> None:
    if changes := list(_changes(stored, new)):
        raise HoldfairError(
            f"{folder} holds another {kind}: {'; '.join(changes[:6])}. "
            "Give --out a new folder, or delete that one."
        )


@contextmanager
def staged(folder: Path, last: str | None = None) -> Iterator[Path]:
    """Yield a folder whose files move into `folder` on success. `last` marks it complete."""
    require_unused(folder)
    is_new = not folder.exists()
    stage = folder / _STAGE
    shutil.rmtree(stage, ignore_errors=True)
    stage.mkdir(parents=True)
    try:
        yield stage
    except BaseException:
        shutil.rmtree(stage)
        if is_new and not any(folder.iterdir()):
            folder.rmdir()
        raise
    for path in sorted(stage.iterdir(), key=lambda path: path.name == last):
        path.replace(folder / path.name)
    stage.rmdir()


def _changes(stored: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    for key in {**stored, **new}:
        was, now = stored.get(key), new.get(key)
        if was == now:
            continue
        if key == "fingerprints":
            assert was is not None and now is not None
            differing = [name for name in {**was, **now} if was.get(name) != now.get(name)]
            yield f"its data differs in {listing(differing)}"
        elif isinstance(was, Mapping) and isinstance(now, Mapping):
            yield from _changes(was, now)
        elif len(f"{was}{now}") > 80:
            yield f"its {key} differ"
        else:
            yield f"its {key} is {was!r}, not {now!r}"
