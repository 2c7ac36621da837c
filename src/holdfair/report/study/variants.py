"""Before against after: what repairs and steering changed, beside the baselines."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from holdfair.metrics.wording import METRIC_NAMES, RATE_HEADINGS, number, quoted
from holdfair.report import charts
from holdfair.report.page import Chart, Evidence, Section, Table
from holdfair.report.study.arms import (
    first_run,
    folder_name,
    mean_seconds,
    means_note,
    means_of,
    measured_metrics,
    skew_rank,
    variant_pairs,
)
from holdfair.report.study.changes import is_levelled_down, overall_change
from holdfair.results.grid import Grid
from holdfair.results.recipe import REPAIRED
from holdfair.results.study import Arm


def variants_section(grid: Grid, title: str) -> Section:
    pairs = sorted(variant_pairs(grid), key=lambda pair: -skew_rank(grid, pair[0]))
    repairs = [(before, arm) for before, arm in pairs if arm.holdout and not _steer(grid, arm)]
    evidence: list[Evidence] = [_every_arm(grid)]
    if repairs and (seeds := set(grid.runs[repairs[0][0]]) & set(grid.runs[repairs[0][1]])):
        evidence += _each_group(grid, *repairs[0], min(seeds))
    alike = [(before, arm) for before, arm in repairs if arm.variant == repairs[0][1].variant]
    findings = [finding for pair in alike for finding in _findings(grid, *pair)]
    if curve := _steered_arms(grid):
        evidence.append(_steering_curve(grid, curve))
        findings.append(
            f"Steering at {_steer(grid, curve[-1]):g} rather than {_steer(grid, curve[0]):g}, "
            f"{overall_change(grid, curve[0], curve[-1])}"
        )
    return Section(title, findings, evidence)


def _is_study(grid: Grid) -> bool:
    """Runs that were trained one by one belong to no named experiment."""
    return bool(next(iter(grid.runs)).experiment)


def _name(grid: Grid, arm: Arm) -> str:
    if not _is_study(grid):
        return quoted(folder_name(grid, arm))
    if arm.variant == REPAIRED:
        return "the repaired one"
    return quoted(arm.variant) if arm.variant else f"the {arm.holdout} holdout"


def _findings(grid: Grid, before: Arm, after: Arm) -> Iterator[str]:
    """What the variant changed, and how near it comes to a sound holdout."""
    for arm in filter(None, [before, _sound(grid, before)]):
        yield f"From {_name(grid, arm)} to {_name(grid, after)}, {overall_change(grid, arm, after)}"


def _sound(grid: Grid, arm: Arm) -> Arm | None:
    baseline = grid.baseline(arm)
    return baseline if baseline and baseline.holdout else None


def _every_arm(grid: Grid) -> Table:
    metrics = measured_metrics(grid)
    trains, holdouts = list(grid.experiment.train), [None, *grid.experiment.holdout]
    rows = []
    for arm in sorted(grid.runs, key=lambda a: (trains.index(a.train), holdouts.index(a.holdout))):
        before = grid.unvaried(arm)
        flag = " †" if before and is_levelled_down(grid, before, arm) else ""
        trained = f"{arm.train} training, " if len(trains) > 1 else ""
        name = trained + (arm.holdout or "none") if _is_study(grid) else folder_name(grid, arm)
        figures = means_of(grid, arm, metrics)
        rows.append([name, (arm.variant or arm.guide) + flag, *figures, mean_seconds(grid, arm)])
    note = means_note(grid)
    if any(row[1].endswith("†") for row in rows):
        note += " † The gap closed only because the best group fell."
    first = "Holdout" if _is_study(grid) else "Run"
    header = [first, "Arm", *(METRIC_NAMES[metric] for metric in metrics), "Seconds"]
    return Table("Before and after, beside the baselines", header, rows, note, text_columns=2)


def _each_group(grid: Grid, before: Arm, after: Arm, seed: int) -> list[Evidence]:
    """FPR stands beside TPR, since flagging more of a group's rows raises both."""
    arms = [a for a in (_sound(grid, before), before, after) if a and seed in grid.runs[a]]
    rates = {
        heading: {_label(grid, arm): 100 * grid.groups(arm, rate).loc[seed] for arm in arms}
        for rate, heading in RATE_HEADINGS.items()
        if grid.groups(before, rate)["value"].notna().any()
    }
    groups = grid.groups(before, "tpr").loc[seed]["value"].sort_values(kind="stable").index
    columns = {
        f"{heading}, {name}": frame["value"]
        for heading, frames in rates.items()
        for name, frame in frames.items()
    }
    rows = [[group, *(number(column[group], 1) for column in columns.values())] for group in groups]
    shown = groups[: charts.MOST_ROWS]
    panels = {
        heading: {name: frame.loc[shown] for name, frame in frames.items()}
        for heading, frames in rates.items()
    }
    which = "Each group" if len(shown) == len(groups) else f"{len(shown)} of {len(groups):,} groups"
    caption = (
        f"{which} by {grid.experiment.skew}, worst off first. Seed {seed}, with exact 95% "
        "intervals. A higher recall is better."
    )
    return [
        Chart("Each group, before and after", caption, lambda: charts.dots(panels, zero=True)),
        Table("Each group's rates", ["Group", *columns], rows, f"Seed {seed}.", detail=True),
    ]


def _label(grid: Grid, arm: Arm) -> str:
    if not _is_study(grid):
        return folder_name(grid, arm)
    return f"{arm.holdout} holdout" + (f", {arm.variant}" if arm.variant else "")


def _steer(grid: Grid, arm: Arm) -> float:
    return first_run(grid, arm).record.settings.steer


def _steered_arms(grid: Grid) -> list[Arm]:
    """The most steered arm, after those that differ from it in steering alone."""

    def otherwise(arm: Arm) -> object:
        settings = first_run(grid, arm).record.settings
        return arm.train, arm.holdout, replace(settings, steer=0, seed=0)

    arms = sorted(grid.runs, key=lambda arm: _steer(grid, arm))
    alike = [arm for arm in arms if otherwise(arm) == otherwise(arms[-1])]
    return alike if _steer(grid, arms[-1]) and len(alike) > 1 else []


def _steering_curve(grid: Grid, arms: list[Arm]) -> Chart:
    points = {
        f"steer {_steer(grid, arm):g}": (accuracy.value, accuracy.error, 1 - fnr.value, fnr.error)
        for arm in arms
        for accuracy, fnr in [(grid.mean(arm, "accuracy"), grid.mean(arm, "max_fnr"))]
    }
    frame = 100 * pd.DataFrame(points, ["x", "x_error", "y", "y_error"]).T
    return Chart(
        "What steering buys, and what it costs",
        f"From {_name(grid, arms[0])}. Bars, where there are several seeds, are standard errors.",
        lambda: charts.path(frame, "Accuracy (%)", "The worst group's recall (%)"),
    )
