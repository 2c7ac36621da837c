"""Build the benchmarks' data from the files as published. docs/results/data.md lists them.

Usage: python -m benchmarks.data PUBLISHED DATA [SET ...]

A set's files are looked for in PUBLISHED/SET. Nothing is downloaded, and no pickle is opened.
"""

import argparse
import sys
import tempfile
import zipfile
from pathlib import Path

from benchmarks.data.sets import SETS, ByHand, checksum
from holdfair import HoldfairError


def build(name, published, data):
    """Whether the set is now in `data`, and what to tell the user."""
    wanted, target = SETS[name], data / SETS[name].becomes
    if target.exists():
        return True, f"{target} is there already, and is left as it is."
    if isinstance(wanted, ByHand):
        return False, f"build {target} by hand from {wanted.origin}, with {wanted.columns}."
    folder = published / name
    if absent := [file for file in wanted.files if not (folder / file).is_file()]:
        return False, "\n  ".join([f"{folder} lacks these files of {wanted.origin}:", *absent])
    try:
        made = wanted.convert(*(folder / file for file in wanted.files))
    except (HoldfairError, KeyError, OSError, ValueError, zipfile.BadZipFile) as error:
        return False, (
            f"the files in {folder} are not as published ({type(error).__name__}: {error}). "
            f"Download them again from {wanted.origin}."
        )
    # A set appears whole or not at all, or the next run would take a part of it for done.
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=target.parent) as scratch:
        write(made, Path(scratch, target.name))
        Path(scratch, target.name).rename(target)
    if checksum(made) == wanted.measured:
        return True, f"wrote {target}, which equals the copy behind the results."
    return True, f"wrote {target}. It differs from the copy behind the results, so figures may too."


def write(made, path):
    if isinstance(made, dict):
        path.mkdir()
        for name, each in made.items():
            write(each, path / name)
    elif isinstance(made, bytes):
        path.write_bytes(made)
    else:
        made.to_parquet(path, index=False)


def main(words=None):
    parser = argparse.ArgumentParser(prog="python -m benchmarks.data")
    parser.add_argument("published", type=Path, help="holds a folder of files for each set")
    parser.add_argument("data", type=Path, help="the folder to build")
    parser.add_argument("sets", nargs="*", default=[], help=f"all, or some of: {', '.join(SETS)}")
    given = parser.parse_args(words)
    if unknown := [name for name in given.sets if name not in SETS]:
        parser.error(f"there is no set {unknown[0]}. Choose from {', '.join(SETS)}.")
    lacking = []
    for name in given.sets or SETS:
        is_there, message = build(name, given.published, given.data)
        print(f"{name}: {message}", flush=True)
        if not is_there:
            lacking.append(name)
    return f"{given.data} still lacks {', '.join(lacking)}." if lacking else None


if __name__ == "__main__":
    sys.exit(main())
