"""The demo's second part: labels that are wrong by a rule, with and without `fit`."""

from pathlib import Path
from typing import Any

import numpy as np

from holdfair.commands.fit import fit_model
from holdfair.commands.train import train_model
from holdfair.io.datasets import read_digits
from holdfair.io.tables import write_table
from holdfair.metrics.wording import with_interval
from holdfair.report.page import Section, Table
from holdfair.runs.run import Run

_HOLDOUT_ROWS, _MISLABELLED = 200, 0.7


def correct_labels(folder: Path) -> Section:
    """It leaves the three tables in the folder, beside the runs `plain` and `fit`."""
    pool, test = (rows.table for rows in read_digits())
    train = pool[_HOLDOUT_ROWS:].copy()
    is_drawn = np.random.default_rng(0).random(len(train)) < _MISLABELLED
    train.loc[is_drawn & (train["digit"] == 9), "digit"] = 4
    flags: dict[str, Any] = {"label": "digit", "group": "digit", "model": "linear"}
    for role, table in {"train": train, "holdout": pool[:_HOLDOUT_ROWS], "test": test}.items():
        flags[role] = folder / f"{role}.csv"
        write_table(table, flags[role])
    runs = {
        "Plain training": train_model(**flags, guide="uniform", out=folder / "plain"),
        "holdfair fit": fit_model(**flags, out=folder / "fit"),
    }
    story = (
        f"Here {_MISLABELLED:.0%} of the 9s among {len(train):,} training rows are labelled 4. "
        f"`holdfair fit` learns that mistake from a holdout of {_HOLDOUT_ROWS} rows, and undoes it."
    )
    header = ["Model", "Accuracy (%)", "Recall of the 9s (%)"]
    rows = [[name, *_figures(run)] for name, run in runs.items()]
    table = Table(f"On {len(test)} test rows", header, rows, "With 95% intervals.")
    return Section("Labels that are wrong by a rule", [story], [table])


def _figures(run: Run) -> list[str]:
    (nines,) = (group for group in run.metrics["groups"] if group["group"] == "9")
    return [with_interval(run.metrics["accuracy"]), with_interval(nines["tpr"])]
