"""Which files a path stands for, and the one door for a corpus that is held in Python."""

import glob
import re
from os import PathLike, fspath
from pathlib import Path, PurePath
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa

from holdfair.core.errors import HoldfairError, listing
from holdfair.core.objects import is_frame, require_whole_set, to_arrow, to_frame
from holdfair.core.progress import log

BLOCK_BYTES = 2 << 20
MOST_RECORD_BYTES = 16 << 20
FORMATS = ".parquet, or .jsonl with or without .gz, .zst or .bz2"

_CODECS = {".gz": "gzip", ".zst": "zstd", ".zstd": "zstd", ".bz2": "bz2"}
_LINES = ".jsonl", ".ndjson", ".json"
_ABOUT_THE_DATA = re.compile(r"README(\.md)?|LICEN[CS]E(\.txt)?|(dataset_infos?|state)\.json")


def codec_of(path: Path) -> str | None:
    return _CODECS.get(path.suffix.lower())


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() == ".parquet"


def is_known(path: Path) -> bool:
    inner = Path(path.stem) if codec_of(path) else path
    return is_parquet(path) or inner.suffix.lower() in _LINES


def too_large(place: str) -> HoldfairError:
    return HoldfairError(
        f"{place} is larger than {MOST_RECORD_BYTES >> 20} MiB, the limit for one record. "
        "Split it into several, or remove it."
    )


def find_files(source: str | PathLike[str]) -> dict[Path, dict[str, str]]:
    """A file, a folder or a pattern. Each file has the fields that folders such as `a=b` give."""
    path = Path(source)
    if path.is_file():
        if not is_known(path):
            raise HoldfairError(f"Cannot read {path} as a corpus. Give a file of {FORMATS}.")
        return {path.absolute(): {}}
    if path.is_dir():
        root, pattern = path, f"{glob.escape(fspath(path))}/**"
    elif path.exists():
        raise HoldfairError(f"{path} can be read only once, as a pipe. Save it as a file first.")
    else:
        root = next((up for up in path.parents if up.is_dir()), Path())
        pattern = fspath(path)
    # Unlike `Path.glob`, this follows links to folders, and leaves out hidden files.
    matches = map(Path, glob.glob(pattern, recursive=True))  # noqa: PTH207
    found = [each for each in matches if each.is_file() and _is_data(each.relative_to(root))]
    if not (files := sorted(filter(is_known, found), key=_in_natural_order)):
        raise HoldfairError(f"There is no corpus at {source}. Give files of {FORMATS}.")
    if others := sorted(each.name for each in found if not is_known(each)):
        log.warning(
            "In %s, these are of no corpus format, and are not read: %s.", source, listing(others)
        )
    return {each.absolute(): _partition(each.relative_to(root)) for each in files}


def _is_data(path: Path) -> bool:
    """Spark and Hugging Face leave their own records beside the shards."""
    return not (
        any(part.startswith("_") for part in path.parts) or _ABOUT_THE_DATA.fullmatch(path.name)
    )


def _in_natural_order(path: Path) -> list[str | int]:
    pieces = re.split(r"([0-9]+)", path.as_posix())
    return [*(int(piece) if at % 2 else piece for at, piece in enumerate(pieces)), -1, str(path)]


def _partition(path: Path) -> dict[str, str]:
    pairs = (folder.split("=", 1) for folder in path.parts[:-1] if "=" in folder)
    return {name: unquote(value) for name, value in pairs}


def as_arrow(source: Any, role: str, text: str) -> pa.Table:
    """A data frame, an Arrow table, a Hugging Face data set, or a list of records or of texts."""
    require_whole_set(source, name := role.removeprefix("the "))
    try:
        if isinstance(source, pd.DataFrame | np.ndarray) and is_frame(source):
            return pa.Table.from_pandas(to_frame(source, name), preserve_index=False)
        if is_frame(source) or isinstance(source, dict):
            return pa.table(to_arrow(source, name))
        rows = list(source)
        if any(isinstance(row, PurePath) for row in rows):
            raise ValueError("for several files, give their folder, or a pattern with *")
        values = pa.array(rows, from_pandas=True)
        is_records = pa.types.is_struct(values.type)
        return pa.Table.from_struct_array(values) if is_records else pa.table({text: values})
    except (pa.ArrowException, TypeError, ValueError, NotImplementedError) as error:
        raise HoldfairError(
            f"Cannot read {role} from this {type(source).__name__} ({error}). Give a path, a "
            "data frame, one split of a data set, or a list of records or of texts."
        ) from None
