"""The tables of studies of repairs: `python -m benchmarks.repair.tables STUDY ...`.

Each STUDY is a folder of `holdfair study cifar-repair` or `cifar-remedies`.
"""

import sys
from pathlib import Path

import pandas as pd

from benchmarks.paper.table_1 import METRICS
from benchmarks.tables import publish
from holdfair.study.grid import Grid, Study
from holdfair.study.report.arms import means_of


def main(folder):
    study = Study.open(folder)
    recipe, rows = study.record.recipe, {}
    for skew in recipe.experiments:
        grid = Grid.of(study, skew)
        prefix = f"{skew} skew: " if len(recipe.experiments) > 1 else ""
        for arm in grid.runs:
            method = arm.variant or ("as published" if arm.holdout else arm.guide)
            figures = zip(METRICS.values(), means_of(grid, arm, METRICS), strict=True)
            row = rows.setdefault((arm.holdout or "none", method), {})
            row |= {prefix + title: figure for title, figure in figures}
    table = pd.DataFrame(rows).T.reset_index(names=["holdout", "method"])
    publish(f"{recipe.name}-{100 * recipe.data.label_noise:.0f}", table)


if __name__ == "__main__":
    for each in sys.argv[1:]:
        main(Path(each))
