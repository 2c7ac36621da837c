"""Table 1, its kin and the forecast's record: `python -m benchmarks.paper.table_1 STUDY`.

STUDY is the folder of `holdfair study cifar-quick`, `cifar-pixels`, `cifar-table-1`, or the
`resnet18.toml` beside this file.
"""

import json
import sys
from pathlib import Path

import pandas as pd

from benchmarks.tables import publish, with_ends
from holdfair.metrics.estimates import Mean
from holdfair.metrics.wording import with_error
from holdfair.runs.pages.training import pick_shares
from holdfair.study.grid import Grid, Study, mean_over_seeds
from holdfair.study.report.arms import holdout_name, means_of
from holdfair.study.report.classifiers import forecast_section

METRICS = {"accuracy": "accuracy", "tprd": "TPRD", "max_fnr": "maxFNR"}
QUARTERS = "first quarter", "second", "third", "last"


def beside_the_paper(grid):
    for arm in grid.arms("balanced"):
        row = {"holdout": holdout_name(grid, arm)}
        published = {} if arm.variant else grid.experiment.published
        for metric, ours in zip(METRICS, means_of(grid, arm, METRICS), strict=True):
            row[f"{METRICS[metric]}: paper"] = published.get(arm.holdout, {}).get(metric)
            row[f"{METRICS[metric]}: ours"] = ours
        yield row


def means(grid, trains):
    for arm in (arm for train in trains for arm in grid.arms(train)):
        figures = zip(METRICS.values(), means_of(grid, arm, METRICS), strict=True)
        yield {"training rows": arm.train, "holdout": holdout_name(grid, arm)} | dict(figures)


def converse(grids):
    """What a balanced holdout changes for skewed training rows."""
    for skew, grid in grids.items():
        for arm in grid.runs:
            if arm.train != "balanced" and arm.holdout == "balanced":
                changes = {
                    title: with_ends(grid.change(grid.baseline(arm), arm, metric))
                    for metric, title in METRICS.items()
                }
                yield {"skew": skew, "training rows": arm.train} | changes


def changes(grid):
    """Each arm against the one that it is meant to be compared with."""
    for arm in grid.runs:
        if before := grid.unvaried(arm) or grid.baseline(arm):
            names = {"from": holdout_name(grid, before), "to": holdout_name(grid, arm)}
            yield names | {METRICS[m]: with_ends(grid.change(before, arm, m)) for m in METRICS}


def picks_over_time(grid):
    """The share of picks that go to the groups which the 100:1 holdout is short of, by quarter."""
    arms = {holdout_name(grid, arm): arm for arm in grid.runs}
    scarce = grid.group_changes(arms["balanced"], arms["100:1"], "tpr").query("starved")
    for name, arm in arms.items():
        shares = []
        for seed, run in grid.runs[arm].items():
            ours = pick_shares(run, grid.experiment.skew)[scarce.loc[seed].index].sum(axis=1)
            shares.append(ours.groupby(pd.cut(ours.index, 4, labels=QUARTERS)).mean())
        by_quarter = pd.DataFrame(shares).items()
        yield {"holdout": name} | {k: with_error(Mean.of(v), 1) for k, v in by_quarter}


def rare_and_common(grid):
    """What a balanced holdout changes for the fine classes that a skewed one had few or most of."""
    arms = {holdout_name(grid, arm): arm for arm in grid.arms("balanced")}
    for name in "10:1", "100:1":
        changes = grid.group_changes(arms["balanced"], arms[name], "tpr")
        fifth = changes.groupby("seed")["holdout_rows"].rank(pct=True)
        sides = {"the rarest fifth": changes[fifth <= 0.2], "the commonest": changes[fifth > 0.8]}
        gains = {side: mean_over_seeds(-each["change"]) for side, each in sides.items()}
        yield {"in place of": name} | {side: with_ends(gain) for side, gain in gains.items()}


def from_pixels(study):
    name, grid = study.record.recipe.name, Grid.of(study, "coarse")
    table = pd.DataFrame(means(grid, ["balanced"])).iloc[:, 1:]
    if grid.experiment.published:
        table = pd.DataFrame(beside_the_paper(grid))
    publish(name, table, device := grid.every_run[0].record.device)
    publish(f"{name}-picks", pd.DataFrame(picks_over_time(grid)), device)
    if len(study.record.recipe.seeds) > 1:
        publish(f"{name}-changes", pd.DataFrame(changes(grid)), device)
    if study.audited:
        print(pd.DataFrame(forecasts(study, {"coarse": grid})).to_string())


def forecasts(study, grids):
    for skew, grid in grids.items():
        trials = [trial for trial in study.audited if trial.arm.experiment == skew]
        audits = {trial: json.loads(study.audit_of(trial).read_bytes()) for trial in trials}
        (section,) = forecast_section(grid, audits)
        record, holdouts = section.evidence[0], list(grid.experiment.holdout)
        for row in sorted(record.rows, key=lambda row: holdouts.index(row[0])):
            yield {"skew": skew} | dict(zip(map(str.lower, record.header), row, strict=True))


def on_features(study):
    grids = {name: Grid.of(study, name) for name in ("coarse", "fine")}
    publish("table-1", pd.DataFrame(beside_the_paper(grids["coarse"])))
    publish("table-1-fine", pd.DataFrame(means(grids["fine"], ["balanced"])).iloc[:, 1:])
    publish("table-1-rare", pd.DataFrame(rare_and_common(grids["fine"])))
    publish("table-1-converse", pd.DataFrame(converse(grids)))
    publish("forecast", pd.DataFrame(forecasts(study, grids)))


if __name__ == "__main__":
    opened = Study.open(Path(sys.argv[1]))
    (on_features if opened.record.recipe.name == "cifar-quick" else from_pixels)(opened)
