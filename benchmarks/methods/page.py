"""The tables and chart of the guides: `python -m benchmarks.methods.page STUDY`."""

import sys
from itertools import zip_longest
from pathlib import Path
from statistics import median

import matplotlib
import pandas as pd

from benchmarks.tables import PAGES, publish
from holdfair.metrics.estimates import Mean
from holdfair.metrics.wording import number, with_error
from holdfair.report import charts
from holdfair.study.grid import Grid, Study
from holdfair.study.report.methods import by_holdout, ordered_arms

TASKS = {"cifar": "CIFAR-100", "fairface": "FairFace", "adult": "Adult", "cue": "Stamped digits"}


def table(grid):
    """A guide that reads no holdout stands in the first holdout's column."""
    holdouts, lines = list(grid.experiment.holdout), {}
    for arm in ordered_arms(grid):
        lines.setdefault(f"`{arm.guide}`" + (", repaired" if arm.variant else ""), []).append(arm)
    for name, arms in lines.items():
        cells = [
            " / ".join(number(grid.mean(a, m).value) for m in ("accuracy", "max_fnr")) for a in arms
        ]
        seconds = Mean.of(run.seconds for arm in arms for run in grid.runs[arm].values())
        yield (
            {"guide": name}
            | dict(zip_longest(holdouts, cells))
            | {"TPRD": with_error(grid.mean(arms[0], "tprd")), "seconds": number(seconds.value, 1)}
        )


def main(folder):
    study = Study.open(folder)
    grids = {name: Grid.of(study, name) for name in study.record.recipe.experiments}
    for name, grid in grids.items():
        publish(f"methods-{name}", pd.DataFrame(table(grid)))
    for metric in "accuracy", "max_fnr":
        errors = [grid.mean(arm, metric).error for grid in grids.values() for arm in grid.runs]
        print(f"The median standard error of {metric}: {number(median(errors))}")
    panels = {
        f"{title}: accuracy (%)": by_holdout(grids[name], ordered_arms(grids[name]), "accuracy")
        for name, title in TASKS.items()
    }
    with matplotlib.rc_context(charts.style(10)):
        charts.dots(panels).savefig(PAGES / "methods.png", dpi=100)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
