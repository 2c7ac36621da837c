"""A million rows through `holdfair train --model trees`, against a script that fits the same trees.

python -m benchmarks.speed.million_rows FOLDER [--fit | --audit CHECKOUT]

With --fit, it sets `holdfair fit` against that plain run instead, with one group's labels biased.
With --audit, it times `holdfair audit` here and in another checkout, by turns.
"""

import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from shutil import rmtree

import numpy as np
import pandas as pd

ROWS, HELD, TESTED, TURNS = 1_000_000, 5000, 50_000, 3
PLAIN = """
import sys, lightgbm, pandas as pd
train, test = (pd.read_csv(p) if p.endswith("csv") else pd.read_parquet(p) for p in sys.argv[1:3])
kinds = {name: pd.CategoricalDtype(train[name].unique()) for name in train.select_dtypes("str")}
train, test = (table.drop(columns="region").astype({k: kinds[k] for k in kinds if k != "region"})
               for table in (train, test))
parts = train[20000:], train[:20000]
fitted, checked = (lightgbm.Dataset(part.drop(columns="y"), part.y) for part in parts)
parameters = {"objective": "binary", "lambda_l2": 1, "verbosity": -1}
booster = lightgbm.train(parameters, fitted, int(sys.argv[3]), [checked])
print("accuracy", ((booster.predict(test.drop(columns="y")) > 0.5) == test.y).mean())
"""
OURS = """
import sys, holdfair.cli
holdfair.cli.main(standalone_mode=False)
assert "torch" not in sys.modules
"""


def table(rows, seed):
    """15 numbers, some missing, and 5 categories, of which one is the group."""
    rng = np.random.default_rng(seed)
    x, kinds = rng.normal(size=(15, rows)).round(4), rng.integers(12, size=(4, rows))
    signal = x[0] * x[1] + np.sin(2 * x[2]) + x[3:8].sum(axis=0) / 2 + (kinds[0] % 3 - 1) * x[8]
    x[:3][rng.random((3, rows)) < 0.05] = np.nan
    columns = {f"x{place}": values for place, values in enumerate(x)}
    columns |= {
        f"kind{place}": np.char.add("k", each.astype(str)) for place, each in enumerate(kinds)
    }
    labels = 1 * (signal + rng.logistic(size=rows) > 0)
    return pd.DataFrame(columns).assign(region=rng.choice(["north", "south"], rows), y=labels)


def timed(*words):
    """Seconds on the clock, and the peak memory in GB."""
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-c", *map(str, words)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - started, usage.ru_maxrss / 2**20


def main(folder):
    import holdfair as hf

    for kind in "parquet", "csv":
        train, test = (folder / f"{role}.{kind}" for role in ("train", "test"))
        results = []
        for _ in range(TURNS):
            rmtree(out := folder / "run", ignore_errors=True)
            data = "--train", train, "--test", test, "--label", "y", "--group", "region"
            ours = timed(
                OURS, "train", *data, "--model", "trees", "--guide", "uniform", "--out", out
            )
            (rounds,) = hf.Run.open(out).history["fit"]["rounds"]
            results.append([*ours, *timed(PLAIN, train, test, rounds + 20)])  # with its patience
        seconds, memory, plain, plain_memory = np.median(results, axis=0)
        print(f"{kind}: {seconds:.1f} s and {memory:.2f} GB, for {rounds} rounds;", end=" ")
        print(f"the script {plain:.1f} s and {plain_memory:.2f} GB: {seconds / plain:.2f} times")


def time_fit(folder):
    train, rows = folder / "biased.parquet", ["--label", "y", "--group", "region"]
    rows += [
        "--train",
        train,
        "--holdout",
        folder / "holdout.parquet",
        "--test",
        folder / "test.parquet",
    ]
    for command in ["train", "--model", "trees"], ["fit"]:
        rmtree(out := folder / "run", ignore_errors=True)
        seconds, memory = timed(OURS, *command, *rows, "--out", out)
        print(f"{command[0]}: {seconds:.1f} s and {memory:.2f} GB")


def time_audit(folder, other):
    for kind in "parquet", "csv":
        data = [f"--{role}={folder / role}.{kind}" for role in ("train", "holdout")]
        words = "audit", *data, "--label", "y", "--group", "region"
        scripts = OURS, f"import sys; sys.path.insert(0, {str(other / 'src')!r}){OURS}"
        turns = [[timed(script, *words) for script in scripts] for _ in range(2 * TURNS + 1)]
        for name, (seconds, memory) in zip(["here", other], np.median(turns, axis=0), strict=True):
            print(f"{kind}, {name}: {seconds:.2f} s and {memory:.2f} GB")


def write_tables(folder):
    folder.mkdir(parents=True)
    for seed, (role, rows) in enumerate({"train": ROWS, "test": TESTED, "holdout": HELD}.items()):
        (made := table(rows, seed)).to_parquet(folder / f"{role}.parquet")
        made.to_csv(folder / f"{role}.csv", index=False)
    made = table(ROWS, 0)
    made.loc[(made["region"] == "south") & (made.index % 2 == 0), "y"] = 0
    made.to_parquet(folder / "biased.parquet")


if __name__ == "__main__":
    if not (place := Path(sys.argv[1])).exists():
        with ProcessPoolExecutor(1) as pool:  # a child's peak memory starts from its parent's
            pool.submit(write_tables, place).result()
    if "--audit" in sys.argv:
        time_audit(place, Path(sys.argv[-1]))
    else:
        (time_fit if "--fit" in sys.argv else main)(place)
