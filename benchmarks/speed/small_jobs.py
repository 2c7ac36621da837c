"""Short commands here and in another checkout: `python -m benchmarks.speed.small_jobs CHECKOUT`.

Each starts with an empty cache. The tables are the digits that the demo reads.
"""

import os
import subprocess
import sys
from collections import defaultdict
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

import pandas as pd

from benchmarks.speed.timing import interleaved, ratio
from benchmarks.tables import publish
from holdfair.io.datasets import read_digits

HERE, ROUNDS = Path(__file__).parents[2], 3


def commands_in(folder):
    flags = ["--label=digit", "--group=digit"]
    for role, rows in zip(("train", "holdout"), read_digits(), strict=True):
        rows.table.to_csv(path := folder / f"{role}.csv", index=False)
        flags.append(f"--{role}={path}")
    return {
        "demo": ["demo"],
        "audit --forecast": ["audit", "--forecast", *flags],
        "repair": ["repair", "--out=repaired", *flags],
    }


def run(checkout, words, first_lines):
    """Notes how long the first line of output took."""
    with TemporaryDirectory() as scratch:
        places = {"PYTHONPATH": str(checkout.resolve() / "src"), "HOLDFAIR_CACHE": scratch}
        start = perf_counter()
        with subprocess.Popen(
            [sys.executable, "-m", "holdfair", *words],
            cwd=scratch,
            env=os.environ | places,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        ) as child:
            first = child.stdout.readline()
            first_lines.append(perf_counter() - start)
            rest = child.stdout.read()
        assert child.returncode == 0, (first + rest).decode()


def compared(name, words, other):
    firsts = defaultdict(list)
    arms = {each: partial(run, each, words, firsts[each]) for each in (HERE, other)}
    seconds = interleaved(arms, ROUNDS)
    return {
        "command": f"`{name}`",
        "seconds": f"{median(seconds[HERE]):.1f}",
        "the other checkout's": f"{median(seconds[other]):.1f}",
        "ratio (lowest to highest)": ratio(seconds[HERE], seconds[other]),
        "seconds to its first line": f"{median(firsts[HERE]):.1f}",
    }


def main(other):
    with TemporaryDirectory() as scratch:
        rows = [compared(*each, other) for each in commands_in(Path(scratch)).items()]
    publish("small-jobs", pd.DataFrame(rows))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
