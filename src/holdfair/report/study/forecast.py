"""What an audit forecast, beside what training then did."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from holdfair.core.errors import counted
from holdfair.metrics.wording import number
from holdfair.report import charts
from holdfair.report.page import Chart, Section, Table
from holdfair.results.grid import Grid
from holdfair.results.study import Trial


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
