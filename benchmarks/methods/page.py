"""The tables and chart of the guides: `python -m benchmarks.methods.page STUDY CHART.png`."""

import sys
from pathlib import Path

import matplotlib

from holdfair.metrics.seeds import Mean
from holdfair.metrics.wording import number, with_error
from holdfair.report import canvas, charts
from holdfair.report.study.methods import by_holdout, ordered_arms
from holdfair.results.grid import Grid
from holdfair.results.study import Study

TASKS = {"cifar": "CIFAR-100", "fairface": "FairFace", "adult": "Adult", "cue": "Stamped digits"}


def print_table(grid):
    holdouts, lines = list(grid.experiment.holdout), {}
    for arm in ordered_arms(grid):
        lines.setdefault(f"`{arm.guide}`" + (", repaired" if arm.variant else ""), []).append(arm)
    print(f"\n{grid.experiment.title}\n")
    print("| guide |", *(f"{name} |" for name in holdouts), "TPRD | seconds |")
    print("|---" * (len(holdouts) + 3) + "|")
    for name, arms in lines.items():
        cells = [
            " / ".join(number(grid.mean(a, m).value) for m in ("accuracy", "max_fnr")) for a in arms
        ]
        seconds = Mean.of(run.seconds for arm in arms for run in grid.runs[arm].values())
        last = [with_error(grid.mean(arms[0], "tprd")), number(seconds.value, 1)]
        print("|", " | ".join([name, *cells, *[""] * (len(holdouts) - len(arms)), *last]), "|")
    for metric in "accuracy", "max_fnr":
        errors = sorted(grid.mean(arm, metric).error for arm in grid.runs)
        print(
            f"Standard errors of {metric}: median {number(errors[len(errors) // 2])}, most "
            f"{number(errors[-1])}"
        )


def main(folder, picture):
    study = Study.open(folder)
    grids = {name: Grid.of(study, name) for name in study.record.recipe.experiments}
    for grid in grids.values():
        print_table(grid)
    panels = {
        f"{title}: accuracy (%)": by_holdout(grids[name], ordered_arms(grids[name]), "accuracy")
        for name, title in TASKS.items()
    }
    with matplotlib.rc_context(canvas.style(10)):
        charts.dots(panels).savefig(picture, dpi=100)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
