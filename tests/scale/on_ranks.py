"""What test_ranks.py runs in one process, and under torchrun: `on_ranks.py DATA OUT`."""

import sys
from pathlib import Path

import pandas as pd

import holdfair as hf
from holdfair.cli import main
from holdfair.guided.guides import shipped_guides

ON_TABLES = [name for name, guide in shipped_guides().items() if "classifier" in guide.trains]
BRIEF = {"steps": 12, "reference_steps": 6, "batch_size": 7, "repair": "none"}
UNET = {"model": "unet", "width": 8, "samples": 103, "sampling_steps": 2, "attribute_steps": 2}
CASES = {name: {"guide": name} for name in ON_TABLES} | {
    "lazy": {"scoring": "lazy", "repair": "auto"},
    "one row": {"batch_size": 1},
    "tiw": {"guide": "tiw", "steps": 3, "reference_steps": 3, "precision": "float32", **UNET},
}


def run(data, out):
    from holdfair.report import html

    html._source_of = lambda *_, **__: ""
    table = pd.read_csv(data / "table.csv")
    for name, changes in CASES.items():
        rows = {"train": table, "label": "hired", "group": "region"}
        if "model" in changes:
            rows = {"train": data / "bars.parquet", "label": "bar"}
        hf.train_model(**rows, split=(0.2, 0.3), out=out / name, **BRIEF | changes)
    for name in "table", "five":
        words = ["predict", data / "model", data / f"{name}.csv", "--out", out / f"{name}.csv"]
        main(list(map(str, words)), standalone_mode=False)


if __name__ == "__main__":
    run(*map(Path, sys.argv[1:]))
