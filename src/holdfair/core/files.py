"""Writing files: whole or not at all, and never over what is not holdfair's own.

`output` and `outputs` are for the files that a user asks for. `atomic` and `made_once` are for
holdfair's working files.
"""

import json
import os
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import platformdirs
from filelock import FileLock

from holdfair.core.errors import HoldfairError
from holdfair.core.fingerprint import file_digest, files_key
from holdfair.core.formats import VERSIONS, read_versioned
from holdfair.core.progress import log

RECEIPTS = ".holdfair"  # a folder beside the outputs, with the checksum of each
_ALWAYS_READ_BYTES = 32 << 20
# For each path of an open `outputs` block, the finished files that wait to move into place.
_waiting: ContextVar[dict[Path, dict[Path, Path]]] = ContextVar("waiting")


@contextmanager
def output(path: Path) -> Iterator[Path]:
    """Yield a scratch path to write one output to. It then replaces `path`, by `outputs`' rule."""
    with outputs(path), atomic(path) as scratch:
        yield scratch


@contextmanager
def outputs(*paths: Path | None) -> Iterator[None]:
    """Whatever the block writes to these paths appears when it ends: all of it, or none.

    A path is refused unless it is free, or holds just what holdfair wrote there.
    """
    outer, finished = _waiting.get({}), dict[Path, Path]()
    own = [path for path in paths if path and path not in outer]
    for path in own:
        require_replaceable(path)
    token = _waiting.set(outer | dict.fromkeys(own, finished))
    try:
        yield
        for path, scratch in finished.items():
            write_receipt(path, scratch)
        _move_all(finished)
    finally:
        _waiting.reset(token)
        for scratch in finished.values():
            scratch.unlink(missing_ok=True)


def require_replaceable(path: Path) -> None:
    if not path.exists() or _is_earlier_report(path):
        return
    if not (path.is_file() and (written := _written_to(path))):
        raise HoldfairError(
            f"{path} already exists, and holdfair has no record of writing it. "
            "Give another name, or move or delete it."
        )
    if file_digest(path) not in written:
        raise HoldfairError(
            f"{path} was changed after holdfair wrote it, and those changes would be lost. "
            "Give another name, or move or delete it."
        )


def write_receipt(path: Path, content: Path) -> None:
    """Record the checksums of `path` and of `content`, so that either counts as holdfair's own."""
    require_replaceable(path)  # it may have been edited while the command ran
    digests = [file_digest(each) for each in (path, content) if each.exists()]
    if _is_earlier_report(path):
        kept = path.parent / RECEIPTS / f"{path.stem}-{digests[0]}{path.suffix}"
        with atomic(kept) as scratch:
            scratch.write_bytes(path.read_bytes())
        log.info("The earlier %s is kept as %s.", path.stem, kept)
    write_json(_receipt(path), {"format": VERSIONS["receipt"], "checksums": digests})


def _receipt(path: Path) -> Path:
    return path.parent / RECEIPTS / f"{path.name}.json"


def _written_to(path: Path) -> list[str]:
    with suppress(OSError, HoldfairError, KeyError, TypeError):
        return list(read_versioned(_receipt(path), "receipt")["checksums"])
    return []


def _is_earlier_report(path: Path) -> bool:
    """Whether it is a report of release 1 or 2, which has no receipt that could show an edit."""
    is_stored = any(path.with_name(record).exists() for record in ("run.json", "study.json"))
    is_page = path.name in ("report.html", "README.md")
    return is_page and is_stored and path.is_file() and not _written_to(path)


def _move_all(finished: dict[Path, Path]) -> None:
    """Move all the files into place, or none. Windows refuses a move over a file that is open."""
    replaced = []
    with ExitStack() as undo:
        for path in list(finished)[:-1]:
            if path.exists():
                replaced.append(path.replace(finished[path].with_suffix(".replaced")))
                undo.callback(replaced[-1].replace, path)
            undo.callback(finished[path].replace(path).unlink)
        for path in list(finished)[-1:]:  # the last move never needs undoing
            finished[path].replace(path)
        undo.pop_all()
    for path in replaced:
        path.unlink()


@contextmanager
def atomic(path: Path, scratch_name: str | None = None) -> Iterator[Path]:
    """Yield a scratch path, which replaces `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{scratch_name or uuid.uuid4().hex}{path.suffix}")
    try:
        yield scratch
        flush(scratch)
        if (finished := _waiting.get({}).get(path)) is None:
            scratch.replace(path)
        else:
            finished[path] = scratch
    except BaseException:
        with suppress(OSError):  # a failed clean-up must not hide why the block failed
            scratch.unlink()
        raise


def flush(path: Path) -> None:
    """Write a file through to the disk, or a power cut could keep its new name without content."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())


@contextmanager
def exclusive(path: Path) -> Iterator[None]:
    """Wait for any other process that is making `path`. A file that is there needs no wait."""
    with nullcontext() if path.exists() else _locked(path):
        yield


def made_once(path: Path, write: Callable[[Path], object], beside: Sequence[Path] = ()) -> Path:
    """Build a cache file once, even if several processes ask for it. A damaged one is rebuilt.

    `write` is given a scratch path. It also writes any files that belong `beside` this one.
    """
    files, seal = [path, *beside], path.with_name(f".{path.name}.seal")
    if not _is_intact(files, seal):
        with _locked(path):
            if not _is_intact(files, seal):
                with atomic(path, f"unfinished-{path.stem}") as scratch:
                    write(scratch)
                write_json(seal, [files_key(files), list(map(file_digest, files))])
    return path


def _is_intact(files: Sequence[Path], seal: Path) -> bool:
    """Whether the files match their checksums. Large ones are read only if their stamps changed."""
    try:
        sealed_key, digests = json.loads(seal.read_bytes())
        key = files_key(files)
        if key == sealed_key and files[0].stat().st_size > _ALWAYS_READ_BYTES:
            return True
        if digests != list(map(file_digest, files)):
            return False
    except (OSError, ValueError, TypeError):
        return False
    if key != sealed_key:
        with suppress(OSError):  # a cache may be shared, and read-only
            write_json(seal, [key, digests])
    return True


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(lock := path.with_name(f".{path.name}.lock")):
        yield
        if path.exists():
            with suppress(OSError):
                lock.unlink()


def write_text(path: Path, text: str) -> None:
    with output(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="\n")


def write_json(path: Path, document: Any) -> None:
    """Write JSON atomically. It replaces any file, unless an `outputs` block guards the path."""
    text = json.dumps(document, indent=1, allow_nan=False) + "\n"
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="\n")


def cache_folder(name: str) -> Path:
    """Where downloads and derived arrays are kept. All of it can be made again."""
    root = os.environ.get("HOLDFAIR_CACHE") or platformdirs.user_cache_dir("holdfair")
    return Path(root) / name
