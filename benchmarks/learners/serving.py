"""One record through a loaded model, against LightGBM's own wrapper on a row of a frame.

python -m benchmarks.learners.serving DATA

Run nothing else meanwhile.
"""

import logging
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from lightgbm import LGBMClassifier

import holdfair as hf
from benchmarks.learners.libraries import adult
from benchmarks.tables import publish

ROWS = 200


def milliseconds(score, rows):
    score(rows[0])
    started = time.perf_counter()
    for row in rows:
        score(row)
    return 1000 * (time.perf_counter() - started) / len(rows)


def main(data):
    logging.getLogger("holdfair").setLevel(logging.ERROR)
    table, times = adult(data, 0)[0][:8000], {}
    table = table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "category"))
    for title, train in {"all columns": table, "numbers": table.select_dtypes("number")}.items():
        with TemporaryDirectory() as folder:
            run = hf.train_model(train, test=train[:ROWS], label="y", model="trees", out=folder)
            ours, inputs = hf.load(run).predict_proba, train.drop(columns="y")
        theirs = LGBMClassifier(n_jobs=1, verbose=-1).fit(inputs, train["y"]).predict_proba
        frames = [inputs[row : row + 1] for row in range(ROWS)]
        times[title] = {
            "LightGBM, a frame": milliseconds(theirs, frames),
            "holdfair, a frame": milliseconds(ours, frames),
            "holdfair, a record": milliseconds(ours, inputs[:ROWS].to_dict("records")),
        }
    publish("serving", pd.DataFrame(times).round(1).rename_axis("milliseconds").reset_index())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
