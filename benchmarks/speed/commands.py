"""Whole commands: start-up, and how time and memory grow with the rows."""

import os
import subprocess
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

from benchmarks.speed.timing import interleaved, peak_gigabytes

SIZES = (100_000, 1_000_000)
HOLDFAIR = ("-m", "holdfair")


def write_tables(folder, rows):
    """Eleven columns and 100 intersections. The holdout has a twentieth as many rows."""
    import numpy as np
    import pyarrow as pa
    from pyarrow import parquet

    rng = np.random.default_rng(0)
    for name, size in {"train": int(rows), "holdout": int(rows) // 20}.items():
        columns = {f"x{i}": rng.normal(size=size).round(4) for i in range(6)}
        for column, count in {"job": 30, "town": 150, "region": 50, "sex": 2}.items():
            names = pa.array([f"{column}{i}" for i in range(count)])
            columns[column] = names.take(rng.integers(count, size=size))
        hired = (columns["x0"] + rng.normal(size=size) > 0).astype(int)
        table = pa.table({**columns, "hired": hired})
        parquet.write_table(table, f"{folder}/{name}.parquet")


def run(*words):
    """Seconds and peak gigabytes. A child's peak starts at its parent's, so keep this small."""
    start = perf_counter()
    child = subprocess.Popen([sys.executable, *map(str, words)], stdout=subprocess.DEVNULL)
    _, status, used = os.wait4(child.pid, 0)
    assert status == 0, words
    return perf_counter() - start, peak_gigabytes(used)


def at_size(rows):
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        run("-m", __spec__.name, folder, rows)
        columns = ["--label", "hired", "--group", "sex", "--group", "region"]
        files = (f"--{split}={folder / split}.parquet" for split in ("train", "holdout"))
        parquet = [*columns, *files]
        commands = {
            "metrics": ["metrics", folder / "train.parquet", *columns, "--prediction", "hired"],
            "audit": ["audit", *parquet],
            "score": ["score", *parquet, "--out", folder / "scores.parquet"],
            "repair": ["repair", *parquet, "--out", folder / "repaired"],
        }
        return {name: run(*HOLDFAIR, *words) for name, words in commands.items()}


def measure(options):
    starts = {
        "holdfair --help": (*HOLDFAIR, "--help"),
        "import holdfair": ("-c", "import holdfair"),
    }
    seconds = interleaved({name: lambda w=words: run(*w) for name, words in starts.items()}, 9)
    small, large = map(at_size, SIZES)
    return {
        "start-up": [{"command": name, "s": round(median(s), 3)} for name, s in seconds.items()],
        f"{SIZES[1]:,} rows, against a tenth as many": [
            {
                "command": name,
                "s": round(spent, 1),
                "times the time": round(spent / small[name][0], 1),
                "GB": round(memory, 2),
                "times the memory": round(memory / small[name][1], 1),
            }
            for name, (spent, memory) in large.items()
        ],
    }


if __name__ == "__main__":
    write_tables(*sys.argv[1:])
