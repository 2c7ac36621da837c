"""The tables and charts of a classification experiment, and what an audit forecast for it."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from holdfair.core.errors import counted
from holdfair.metrics.wording import METRIC_NAMES, RATE_HEADINGS, number, with_error
from holdfair.report import charts
from holdfair.report.page import Chart, Evidence, Section, Table
from holdfair.runs.pages.training import mean_curve, pick_shares
from holdfair.study.grid import Arm, Grid, Trial
from holdfair.study.report.arms import (
    arm_name,
    first_run,
    harm_findings,
    holdout_name,
    means_note,
    means_of,
    measured_metrics,
)

_HEADLINE = ("tprd", "max_fnr", "accuracy")


def classifiers_section(grid: Grid) -> Section:
    arms = grid.arms(next(iter(grid.runs)).train)
    guided = [arm for arm in arms if arm.holdout]
    evidence: list[Evidence] = []
    in_steps = all(first_run(grid, arm).record.settings.declared.in_steps for arm in arms)
    if grid.experiment.published:
        evidence.append(_against_paper(grid, guided))
    evidence.append(_every_arm(grid))
    if len(grid.experiment.train) > 1:
        evidence.append(_heat_maps(grid))
    if guided and (seeds := set(grid.runs[guided[0]]) & set(grid.runs[guided[-1]])):
        seed = min(seeds)
        seeded = [arm for arm in guided if seed in grid.runs[arm]]
        evidence.append(_named_groups(grid, seeded, seed))
        if isinstance(grid.experiment.holdout[guided[-1].holdout or ""], float):
            evidence.append(_ranked_groups(grid, arms, guided[-1]))
        evidence += [_picks(grid, seeded, seed)] if in_steps else []
    evidence += [_curves(grid, arms)] if in_steps else []
    return Section(grid.experiment.title, harm_findings(grid), evidence)


def _against_paper(grid: Grid, arms: list[Arm]) -> Table:
    sides = [f"{METRIC_NAMES[metric]}{side}" for metric in _HEADLINE for side in ("", ", paper")]
    rows = []
    for arm in arms:
        paper = grid.experiment.published.get(arm.holdout or "", {})
        pairs = [
            (with_error(grid.mean(arm, m)), number(paper.get(m), 1, 2).removesuffix("0"))
            for m in _HEADLINE
        ]
        rows.append([holdout_name(grid, arm), *(cell for pair in pairs for cell in pair)])
    note = (
        "The paper trains a ResNet-18 from pixels, and gives neither its holdouts' size nor their "
        "ratios. Compare the directions, not the values."
    )
    return Table("Beside the paper's Table 1", ["Holdout", *sides], rows, note)


def _every_arm(grid: Grid) -> Table:
    metrics = measured_metrics(grid)
    rows = []
    for arm, runs in grid.runs.items():
        names, floor = [arm.train, holdout_name(grid, arm)], grid.mean(arm, "tprd", "floor")
        rows.append([*names, str(len(runs)), *means_of(grid, arm, metrics), number(floor.value)])
    header = ["Training", "Holdout", "Seeds", *(METRIC_NAMES[m] for m in metrics), "Noise floor"]
    note = f"{means_note(grid)} The noise floor is that of the gap (TPRD)."
    return Table("Every arm", header, rows, note, text_columns=2)


def _heat_maps(grid: Grid) -> Chart:
    def means(metric: str) -> pd.DataFrame:
        cells: dict[str, dict[str, float]] = {}
        for arm in grid.runs:
            cells.setdefault(holdout_name(grid, arm), {})[arm.train] = grid.mean(arm, metric).value
        return 100 * pd.DataFrame(cells)

    return Chart(
        "Training composition against holdout composition",
        "Means over seeds, in percent. Darker is worse. A skewed training set is also a smaller "
        "one, so compare along rows.",
        lambda: charts.heat_maps(
            {METRIC_NAMES[m]: (means(m), m == "accuracy") for m in _HEADLINE}, "Holdout", "Training"
        ),
    )


def _named_groups(grid: Grid, arms: list[Arm], seed: int) -> Chart:
    """The paper's Figures 2a and 2b."""
    before, after = arms[0], arms[-1]
    frames = {arm_name(grid, arm): grid.groups(arm, "tpr").loc[seed] for arm in arms}
    held = frames[arm_name(grid, after)]["holdout_rows"].sort_values(ascending=False, kind="stable")
    showcase = held[held.index.isin(grid.experiment.showcase)]
    shown = showcase if len(showcase) else held[-charts.MOST_ROWS :]
    names = {group: f"{group} ({counted(rows, 'row')})" for group, rows in shown.items()}
    series = {name: 100 * each.reindex(shown.index).rename(names) for name, each in frames.items()}
    which = "" if len(shown) == len(held) else f"{len(shown)} of {len(held)} groups. "
    return Chart(
        f"Recall by {grid.experiment.skew}",
        f"{which}Seed {seed}, {before.train} training rows, with exact 95% intervals. Brackets "
        f"give each group's rows in the {arm_name(grid, after)}.",
        lambda: charts.dots({RATE_HEADINGS["tpr"]: series}, zero=True),
    )


def _ranked_groups(grid: Grid, arms: list[Arm], most_skewed: Arm) -> Chart:
    """Which groups are rare changes with the seed, so seeds are averaged by rank, not by name."""
    held = grid.groups(most_skewed, "tpr")["holdout_rows"]
    rank = held.groupby("seed").rank(method="dense", ascending=False).rename("rank")

    def by_rank(arm: Arm) -> pd.DataFrame:
        tpr = grid.groups(arm, "tpr").join(rank, how="inner")
        by_seed = tpr.groupby(["rank", "seed"])["value"].mean()
        return 100 * by_seed.groupby("rank").agg(["mean", "sem"])

    return Chart(
        "Recall from the commonest groups to the rarest",
        "Mean and standard error over seeds. Each seed makes other groups rare.",
        lambda: charts.bands(
            {arm_name(grid, arm): by_rank(arm) for arm in arms},
            f"Rank by rows in the {arm_name(grid, most_skewed)} (1 is the commonest)",
            RATE_HEADINGS["tpr"],
        ),
    )


def _picks(grid: Grid, arms: list[Arm], seed: int) -> Chart:
    def panel(arm: Arm) -> tuple[pd.DataFrame, list[str]]:
        starved = grid.group_changes(arms[0], arm, "tpr").loc[seed].query("starved").index
        return pick_shares(grid.runs[arm][seed], grid.experiment.skew), list(starved)

    return Chart(
        "Each group's share of selected rows over time",
        f"How much of its attention training gave each group. "
        f"Seed {seed}, {arms[0].train} training rows.",
        lambda: charts.shares_over_time(
            {arm_name(grid, arm): panel(arm) for arm in arms},
            "groups scarce in the holdout",
        ),
    )


def _curves(grid: Grid, arms: list[Arm]) -> Chart:
    return Chart(
        "Learning curves",
        f"Mean and standard error over seeds, on up to 1,000 test rows; {arms[0].train} training "
        "rows. Steps are not time: a guide's may cost more than a uniform one.",
        lambda: charts.bands(
            {arm_name(grid, a): mean_curve(grid.runs[a].values(), "accuracy", 100) for a in arms},
            "Step",
            "Accuracy (%)",
        ),
    )


def _against_outcome(grid: Grid, audits: Mapping[Trial, Mapping[str, Any]]) -> pd.DataFrame:
    """By holdout, seed and group: the forecast's `value`, `low` and `high`, and the `outcome`."""
    records = []
    for trial, audit in audits.items():
        before = grid.baseline(trial.arm)
        if before is None:
            continue
        outcomes = grid.group_changes(before, trial.arm, "tpr")["change"]
        records += [
            {"holdout": trial.arm.holdout, "seed": trial.seed, "group": group["group"]}
            | group["forecast"]
            | {"outcome": outcomes[key]}
            for group in audit["groups"]
            if group["forecast"] and (key := (trial.seed, group["group"])) in outcomes
        ]
    columns = ["holdout", "seed", "group", "value", "low", "high", "outcome"]
    return pd.DataFrame(records, columns=columns).set_index(columns[:3]).sort_index()


def forecast_section(grid: Grid, audits: Mapping[Trial, Mapping[str, Any]]) -> list[Section]:
    table = _against_outcome(grid, audits)
    if table.empty:
        return []
    inside = table["outcome"].between(table["low"], table["high"]).sum()
    finding = (
        f"The forecast, made without test rows, missed each group's change in recall by "
        f"{number((table['value'] - table['outcome']).abs().mean())} points on average. "
        f"Its 90% intervals hold {inside:,} of {counted(len(table), 'outcome')}."
    )
    holdout, seed, _ = table["value"].idxmin()
    shown = 100 * table.xs((holdout, seed)).nsmallest(charts.MOST_ROWS, "value")
    series = {"forecast": shown, "outcome": charts.points(shown["outcome"])}
    chart = Chart(
        "Forecast against outcome",
        f"The {holdout} holdout against the {next(iter(grid.experiment.holdout))} one, seed "
        f"{seed}. Bars are 90% intervals. Outcomes are measured on the test rows.",
        lambda: charts.dots({"Change in recall (points)": series}, zero=True),
    )
    return [Section("Did the forecast come true?", [finding], [_scores(table), chart])]


def _scores(table: pd.DataFrame) -> Table:
    rows = []
    for holdout, part in table.groupby("holdout", sort=False):
        ranks = part[["value", "outcome"]].groupby("seed").corr("spearman")
        rows.append(
            [
                holdout,
                number(part["outcome"].abs().mean()),
                number((part["value"] - part["outcome"]).abs().mean()),
                number(ranks.xs("value", level=1)["outcome"].mean(), 1, 2),
                number(part["outcome"].between(part["low"], part["high"]).mean(), digits=0),
            ]
        )
    header = ["Holdout", "Mean change", "Mean error", "Rank correlation", "In the interval (%)"]
    note = "Changes and errors are sizes, in points. Ranks are of the groups within a seed."
    return Table("The forecast's record", header, rows, note)
