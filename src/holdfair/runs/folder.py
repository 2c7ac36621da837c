"""Output folders that never lose what they already hold."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from holdfair.core.errors import HoldfairError, listing
from holdfair.core.files import flush, write_json
from holdfair.core.formats import read_json

WORK = ".work"
_STAGE, _MOVING, _LOCK = ".unfinished", ".moving", ".lock"
_REVISING, _REVISED = ".revising", ".revised"


def require_unused(folder: Path) -> None:
    if not folder.exists() or (folder / _STAGE / _MOVING).exists():
        return
    if not folder.is_dir():
        raise HoldfairError(f"{folder} is a file. Give --out a new or empty folder.")
    if held := sorted(path.name for path in folder.iterdir() if not path.name.startswith(".")):
        raise HoldfairError(
            f"{folder} already holds {listing(held, most=3)}. Give --out a new or empty folder."
        )


def own_files(folder: Path) -> list[Path]:
    """The files in a run's folder and its subfolders, except hidden ones (unfinished work)."""
    return sorted(filter(Path.is_file, [*folder.glob("[!.]*"), *folder.glob("[!.]*/[!.]*")]))


def require_same(
    folder: Path, kind: str, stored: Mapping[str, Any], new: Mapping[str, Any]
) -> None:
    if changes := list(_changes(stored, new)):
        raise HoldfairError(
            f"{folder} holds another {kind}: {'; '.join(changes[:6])}. "
            "Give --out a new folder, or delete that one."
        )


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Keep other commands out of a folder. The system frees the lock if this one is killed."""
    if folder.is_file():
        require_unused(folder)
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / _LOCK).acquire(blocking=False)
    except Timeout:
        raise HoldfairError(
            f"Another holdfair command is writing to {folder}. Wait for it to end, or give --out "
            "another folder."
        ) from None
    is_removed = False
    try:
        with lock:
            try:
                yield
            finally:
                # Unlink before releasing, or another command could lock a file about to be deleted.
                is_removed = _removed(folder / _LOCK)
    finally:
        if not is_removed:  # Windows removes only a file that nobody has open
            _removed(folder / _LOCK)
        if is_new:
            with suppress(OSError):
                folder.rmdir()  # fails unless the folder is empty


@contextmanager
def staged(
    folder: Path, last: str | None = None, identity: Mapping[str, Any] | None = None
) -> Iterator[Path]:
    """Yield a folder whose files move into `folder` on success. `last` marks it complete.

    Given an `identity`, its subfolder `WORK` outlives an interruption, for the same job to go on.
    """
    with claimed(folder):
        require_unused(folder)
        stage, note = folder / _STAGE, folder / _STAGE / ".identity.json"
        is_resumed = note.exists() and any((stage / WORK).glob("[!.]*"))
        if is_resumed:
            require_same(folder, "unfinished run", read_json(note), identity or {})
        else:
            _clear(stage)
            if identity:
                write_json(note, identity)
        try:
            yield stage
        except BaseException as error:
            if not (is_resumed or (identity and not isinstance(error, HoldfairError))):
                _clear(stage)
                if not (stage / _MOVING).exists():
                    shutil.rmtree(stage)
            raise
        if identity:
            for path in own_files(stage):
                flush(path)
        (stage / _MOVING).touch()  # tells a rerun that files already in `folder` are this job's
        for path in sorted(stage.glob("[!.]*"), key=lambda path: path.name == last):
            if path.is_dir():  # an interrupted move may have left one
                shutil.rmtree(folder / path.name, ignore_errors=True)
            path.replace(folder / path.name)
        shutil.rmtree(stage)


@contextmanager
def revised(folder: Path) -> Iterator[Path]:
    """Yield a folder whose files replace those in `folder`: all of them, or none."""
    with claimed(folder):
        shutil.rmtree(stage := folder / _REVISING, ignore_errors=True)
        stage.mkdir()
        try:
            yield stage
            for path in stage.glob("[!.]*"):
                flush(path)
            stage.rename(folder / _REVISED)
        finally:
            shutil.rmtree(stage, ignore_errors=True)
        finish_revision(folder)


def finish_revision(folder: Path) -> None:
    """Move a revision's files into place. `Run.open` calls this to finish an interrupted move."""
    for path in (folder / _REVISED).glob("[!.]*"):
        with suppress(FileNotFoundError):
            path.replace(folder / path.name)
    if (folder / _REVISED).exists():
        shutil.rmtree(folder / _REVISED, ignore_errors=True)


def _removed(path: Path) -> bool:
    with suppress(OSError):
        path.unlink()
        return True
    return False


def _clear(stage: Path) -> None:
    """Empty the stage, but keep `_MOVING`, or `require_unused` would refuse a half-moved run."""
    for path in stage.glob("*"):
        if path.is_dir():
            shutil.rmtree(path)
        elif path.name != _MOVING:
            path.unlink()
    (stage / WORK).mkdir(parents=True)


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
