"""`holdfair fit` and `labels` against cleanlab's CleanLearning, as whole commands, by turns.

python -m benchmarks.speed.against_cleanlab FOLDER ROWS [TURNS]

Both fit LightGBM. cleanlab gets its default 100 rounds, while holdfair boosts until it stops
gaining, so `fit` is also timed when held to 100. Half of one group's positives are unrecorded, and
each script predicts the test rows.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from shutil import rmtree

import numpy as np
import pandas as pd

from benchmarks.speed.commands import run
from benchmarks.tables import publish

OURS = """
import sys, holdfair.cli
holdfair.cli.main(standalone_mode=False)
assert "torch" not in sys.modules
"""
CLEANLAB = """
import sys, pandas as pd
from cleanlab.classification import CleanLearning
from lightgbm import LGBMClassifier
train, test = map(pd.read_parquet, sys.argv[2:4])
words = train.columns[train.columns.str.startswith("kind")]
kinds = {name: pd.CategoricalDtype(train[name].unique()) for name in words}
x, tested = (table.drop(columns=["region", "y"]).astype(kinds) for table in (train, test))
model = CleanLearning(LGBMClassifier(verbosity=-1), seed=0)
if sys.argv[1] == "labels":
    model.find_label_issues(x, train.y.to_numpy())
else:
    model.fit(x, train.y.to_numpy())
    open(sys.argv[4], "w").write(str((model.predict(tested) == test.y).mean()))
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


def write_tables(folder, rows):
    folder.mkdir(parents=True)
    train = table(rows, 0)
    train.loc[(train["region"] == "south") & (train.index % 2 == 0), "y"] = 0
    for role, made in {"train": train, "holdout": table(2000, 2), "test": table(10_000, 1)}.items():
        made.to_parquet(folder / f"{role}.parquet")


def main(folder, turns):
    train, holdout, test = (folder / f"{role}.parquet" for role in ("train", "holdout", "test"))
    data = "--train", train, "--holdout", holdout, "--label", "y", "--group", "region"
    runs = folder / "runs"
    held_back = "train", "--model", "trees", "--guide", "best", "--rounds", 100
    arms = {
        "labels": (OURS, "labels", *data),
        "cleanlab's label issues": (CLEANLAB, "labels", train, test),
        "fit": (OURS, "fit", *data, "--test", test, "--out", runs / "fit"),
        "fit, for 100 rounds": (OURS, *held_back, *data, "--test", test, "--out", runs / "short"),
        "cleanlab's fit": (CLEANLAB, "fit", train, test, folder / "accuracy"),
    }
    seconds = []
    for _ in range(turns):
        rmtree(runs, ignore_errors=True)
        seconds.append([run("-c", *words)[0] for words in arms.values()])
    import holdfair as hf

    accuracies = {"cleanlab's fit": float((folder / "accuracy").read_text())}
    for name, kept in ("fit", "fit"), ("fit, for 100 rounds", "short"):
        accuracies[name] = hf.Run.open(runs / kept).metrics["accuracy"]["value"]
    rows = [
        (name, f"{median:.1f}", f"{100 * accuracies[name]:.1f}" if name in accuracies else None)
        for name, median in zip(arms, np.median(seconds, axis=0), strict=True)
    ]
    publish(
        f"cleanlab-{folder.name}",
        pd.DataFrame(rows, columns=[f"{int(folder.name):,} rows", "seconds", "accuracy (%)"]),
    )


if __name__ == "__main__":
    if not (place := Path(sys.argv[1], sys.argv[2])).exists():
        with ProcessPoolExecutor(1) as pool:
            pool.submit(write_tables, place, int(sys.argv[2])).result()
    main(place, int(sys.argv[3]) if len(sys.argv) > 3 else 3)
