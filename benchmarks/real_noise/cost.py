"""Whole commands on the clock: `fit`, and a plain run of its learner. Run nothing else meanwhile.

python -m benchmarks.real_noise.cost DATA
"""

import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.tables import publish

TURNS = 3


def cases(data):
    bank = pd.read_csv(data / "bank/bank-full.csv", sep=";").sample(frac=1, random_state=0)
    is_hidden = (bank["marital"] == "single") & (np.arange(len(bank)) % 2 == 0)
    flags = "--label y --positive yes --group marital --model trees"
    yield "Bank Marketing", bank.assign(y=bank["y"].mask(is_hidden, "no")), bank, flags
    trec = pd.read_parquet(data / "trec/train.parquet").sample(frac=1, random_state=0)
    flags = "--label clean --text text --inputs text --model linear"
    yield "TREC", trec.assign(clean=trec["noisy"]), trec, flags


def seconds(command, flags, folder):
    files = [f"--{role}={folder}/{role}.parquet" for role in ("train", "holdout", "test")]
    with TemporaryDirectory() as out:
        words = [
            sys.executable,
            "-m",
            "holdfair",
            command,
            *files,
            *flags.split(),
            f"--out={out}/run",
        ]
        started = time.perf_counter()
        subprocess.run(words, check=True, capture_output=True)
        return time.perf_counter() - started


if __name__ == "__main__":
    table = []
    for name, given, true, flags in cases(Path(sys.argv[1])):
        with TemporaryDirectory() as folder:
            for role, rows in {
                "train": given[1000:],
                "holdout": true[:500],
                "test": true[500:1000],
            }.items():
                rows.to_parquet(f"{folder}/{role}.parquet", index=False)
            times = [
                [seconds(each, flags, folder) for each in ("train", "fit")] for _ in range(TURNS)
            ]
        plain, fit = np.median(times, axis=0)
        table.append([name, *(f"{each:.1f}" for each in (plain, fit, fit / plain))])
    columns = "data", "seconds for a plain run of the learner", "seconds for `fit`", "ratio"
    publish("real-noise-cost", pd.DataFrame(table, columns=columns))
