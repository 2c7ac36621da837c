"""Whole commands for one table and a few hundred checks. Run nothing else meanwhile.

python -m benchmarks.speed.few_checks FOLDER
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.speed.against_cleanlab import table
from benchmarks.speed.commands import HOLDFAIR, run
from benchmarks.tables import publish

CHECKS = 300


def said(truth, accuracy, rng):
    return truth ^ (rng.random(len(truth)) > accuracy)


def write_tables(folder):
    folder.mkdir(parents=True)
    rng = np.random.default_rng(0)

    def write(name, rows):
        rows.to_parquet(folder / f"{name}.parquet")

    for size in 30_000, 100_000, 1_000_000:
        rows = table(size, 0).assign(id=np.arange(size))
        truth = rows.pop("y")
        rows = rows.assign(truth=truth[:CHECKS], y=said(truth, 0.8, rng))
        write(size, rows)
        if size == 100_000:
            long = rows.loc[rows.index.repeat(3)]
            people = (rng.integers(5000, size=size)[:, None] + [0, 1, 2]).ravel() % 5000
            write("crowd", long.assign(by=people, y=said(truth.repeat(3), 0.8, rng).to_numpy()))
    each = {f"by_{n}": said(truth, 0.6 + n / 100, rng) for n in range(20)}
    write("sources", rows.drop(columns="y").assign(**each))
    write("judged", rows[["region", "truth", "y"]].assign(guess=said(truth, 0.85, rng)))
    write("test", table(10_000, 1).rename(columns={"y": "truth"}).assign(id=range(-10_000, 0)))


def arms(folder, out):
    def file(name):
        return folder / f"{name}.parquet"

    def ours(command, name, *flags, label="y"):
        known = "--label", label, "--truth", "truth", "--drawn", "random"
        return *HOLDFAIR, command, *["--train"] * (command != "metrics"), file(name), *known, *flags

    table = "--group", "region", "--id", "id"
    tested = "--test", file("test")
    yield (
        "`fit`, 30,000 rows, with test rows",
        ours("fit", 30_000, *table, *tested, "--out", out / "a"),
    )
    yield "the same, measured on its checks", ours("fit", 30_000, *table, "--out", out / "b")
    yield "`metrics --truth`, 1M rows", ours("metrics", "judged", *table[:2], "--prediction=guess")
    yield "`labels`, 1M rows, one source", ours("labels", 1_000_000, *table)
    yield "the same, with 20 sources", ours("labels", "sources", *table, label="by_*")
    yield "`labels`, 100,000 rows, one source", ours("labels", 100_000, *table)
    yield "the same, with 5,000 annotators", ours("labels", "crowd", *table, "--source", "by")


def main(folder):
    if not folder.exists():
        with ProcessPoolExecutor(1) as pool:
            pool.submit(write_tables, folder).result()
    with TemporaryDirectory() as out:
        found = []
        for name, words in arms(folder, Path(out)):
            found.append((name, *run(*words)))
            print(*found[-1], flush=True)
    frame = pd.DataFrame(found, columns=["command", "seconds", "peak GB"])
    publish("few-checks", frame.round({"seconds": 1, "peak GB": 2}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
