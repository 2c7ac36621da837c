"""The tables and pictures of a study: `python -m benchmarks.generation.table_2 STUDY`.

STUDY is the folder of `holdfair study cifar-generative-quick`, with its own extractor or with
`timm/inception_v3.tv_in1k`.
"""

import sys
from pathlib import Path

import pandas as pd
from PIL import Image

from benchmarks.tables import PAGES, publish, with_ends
from holdfair.metrics.estimates import Mean
from holdfair.metrics.wording import with_error
from holdfair.runs.run import KINDS, SAMPLES
from holdfair.study.grid import Grid, Study
from holdfair.study.report.arms import holdout_name

MINORITY, MAJORITY, FAIR, SKEWED = "plants", "landscapes", "50/50", "90/10"


def of_group(grid, arm, group, metric):
    return grid.groups(arm, metric)["value"].xs(group, level="group")


def figures(grid, arm):
    """By seed. The gap keeps its sign, since a range cannot show which group got worse."""
    rare, common = (of_group(grid, arm, group, "frechet") for group in (MINORITY, MAJORITY))
    return {
        "plants generated (%)": 100 * of_group(grid, arm, MINORITY, "share"),
        "FD": pd.Series(grid.by_seed(arm, lambda metrics: metrics["frechet"]["value"])),
        "FD, plants": rare,
        "FD, landscapes": common,
        "gap": rare - common,
    } | {
        f"{metric}, {group} (%)": 100 * of_group(grid, arm, group, metric)
        for group in (MINORITY, MAJORITY)
        for metric in ("precision", "recall")
    }


def digits(name):
    return 1 if "%" in name else 2


def change(before, after, name):
    return with_ends(Mean.of_change(before.to_dict(), after.to_dict()), 1, digits(name))


def side_by_side(paths, name):
    sheets = [Image.open(path) for path in paths]
    step = sheets[0].width + 6
    picture = Image.new("RGB", (step * len(sheets) - 6, sheets[0].height), "white")
    for place, sheet in enumerate(sheets):
        picture.paste(sheet, (step * place, 0))
    picture.resize((2 * picture.width, 2 * picture.height), 0).save(PAGES / name)


def main(folder):
    grid = Grid.of(Study.open(folder), "holdout")
    arms = {holdout_name(grid, arm): arm for arm in grid.runs}
    found = {name: figures(grid, arm) for name, arm in arms.items()}
    means = pd.DataFrame(
        {"holdout": arm} | {k: with_error(Mean.of(v), 1, digits(k)) for k, v in each.items()}
        for arm, each in found.items()
    )
    compared = "FD, plants", "FD, landscapes", "gap", "recall, plants (%)"
    changes = (
        {"holdout": arm} | {name: change(found[FAIR][name], each[name], name) for name in compared}
        for arm, each in found.items()
        if arm != FAIR
    )
    record = grid.every_run[0].record
    name = "table-2-inception" if "inception" in record.settings.extractor else "table-2"
    publish(name, means.iloc[:, :6], record.device)
    publish(f"{name}-changes", pd.DataFrame(changes), record.device)
    if name != "table-2":
        return
    publish("table-2-coverage", means.iloc[:, [0, *range(6, 10)]])
    seed = min(grid.runs[arms[FAIR]])
    shown = [grid.runs[arms[name]][seed] for name in (FAIR, SKEWED, list(arms)[-1])]
    side_by_side([run.file(SAMPLES) for run in shown] + [shown[1].file(KINDS)], "samples.png")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
