"""Short hashes that say whether two things hold the same content."""

import hashlib
import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np


def fingerprint(*parts: object) -> str:
    """Hash arrays by their bytes, and anything else by its JSON."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            content: Any = np.ascontiguousarray(part).reshape(-1).view(np.uint8)
        else:
            content = json.dumps(part, sort_keys=True).encode()
        digest.update(hashlib.sha256(content).digest())
    return digest.hexdigest()[:16]


def row_digest(content: bytes) -> int:
    """One row's content as an unsigned 64-bit number."""
    return int.from_bytes(hashlib.sha256(content).digest()[:8], "little")


def files_key(paths: Iterable[Path]) -> str:
    """A cache key that changes when a file does. No run or study may record it."""
    return fingerprint([(str(path.absolute()), *_version(path)) for path in paths])


def _version(path: Path) -> tuple[object, ...]:
    """What changes with a file's content. Copying tools can set its mtime, but not its ctime."""
    if sys.platform == "win32":  # where ctime is when the file was created
        return (file_digest(path),)
    stat = path.stat()
    return stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]
