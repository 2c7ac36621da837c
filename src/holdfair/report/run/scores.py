"""Whom a classifier flags, how well its scores rank, and whether they are true probabilities."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pandas as pd

from holdfair.metrics.wording import RATE_HEADINGS, number, with_interval
from holdfair.report import charts
from holdfair.report.page import Chart, Evidence, Table

Figures = dict[str, Any]


def score_evidence(
    groups: list[Figures], curves: list[Figures], metrics: Figures
) -> Iterator[Evidence]:
    """The first row of each table is for all the rows together."""
    rows = [metrics["overall"] | {"group": "(all rows)"}, *groups]
    columns = {
        "Group": [row["group"] for row in rows],
        "Flagged (%)": [with_interval(row["flagged"]) for row in rows],
        "Precision (%)": [with_interval(row["precision"]) for row in rows],
    }
    if "auc" in metrics:
        columns["AUC"] = [with_interval(row["auc"], 1, 2) for row in rows]
    yield Table.ranking("Who is flagged, and how rightly", columns)
    which = "" if len(curves) == len(groups) else f" These are the {len(curves)} largest groups."
    if curves:
        yield _across_thresholds(curves, _in_use(curves, metrics), which)
    if metrics["overall"].get("expected") is not None:
        yield from [_calibration_chart(curves, which)] if curves else []
        yield replace(_calibration_table(rows), detail=len(groups) > charts.MOST_ROWS)


def _in_use(curves: list[Figures], metrics: Figures) -> dict[str, float]:
    """Each group's threshold, where it has just one."""
    own = metrics.get("decision", {}).get("by_group")
    marks = {c["group"]: own.get(c["group"]) if own else metrics["threshold"] for c in curves}
    return {group: mark for group, mark in marks.items() if mark is not None}


def _across_thresholds(curves: list[Figures], marks: dict[str, float], which: str) -> Chart:
    panels = {
        heading: {c["group"]: 100 * pd.Series(c[rate], c["thresholds"], float) for c in curves}
        for rate, heading in RATE_HEADINGS.items()
    }
    caption = (
        "A lower threshold flags more rows, so it finds more true cases and more false positives."
    )
    caption += " The marks show the threshold in use." if marks else ""
    return Chart(
        "Each group's rates across thresholds",
        caption + which,
        lambda: charts.marked_lines(panels, "Threshold", marks),
    )


def _calibration_chart(curves: list[Figures], which: str) -> Chart:
    series = {
        c["group"]: 100 * pd.DataFrame(c["observed"], dtype=float).assign(x=c["expected"])
        for c in curves
    }
    caption = (
        "Each point is a set of rows with like scores. On the diagonal, the scores are true "
        "probabilities. Above it, they understate the group's risk."
    )
    axes = "Expected: the mean score (%)", "Observed true cases (%)"
    return Chart("Calibration", caption + which, lambda: charts.against_diagonal(series, *axes))


def _calibration_table(rows: list[Figures]) -> Table:
    columns = {
        "Group": [row["group"] for row in rows],
        "Expected (%)": [number(row["expected"]) for row in rows],
        "Observed (%)": [with_interval(row["observed"]) for row in rows],
        "Observed / expected": [with_interval(row["calibration"], 1, 2) for row in rows],
        "Brier score": [with_interval(row["brier"], 1, 3) for row in rows],
    }
    return Table.ranking("True cases, as the scores expect them and as observed", columns)
