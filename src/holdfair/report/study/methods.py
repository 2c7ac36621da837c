"""Several guides side by side: how far each depends on its holdout, and what repair restores."""

from dataclasses import replace

import pandas as pd

from holdfair.metrics.wording import METRIC_NAMES, signed, with_error
from holdfair.report import charts
from holdfair.report.page import Chart, Evidence, Section, Table
from holdfair.report.study.arms import mean_seconds, means_note, means_of, skew_rank
from holdfair.results.grid import Grid
from holdfair.results.recipe import REPAIRED
from holdfair.results.study import Arm

_METRICS = ("accuracy", "tprd", "max_fnr")


def compares_methods(grid: Grid) -> bool:
    return len({arm.guide for arm in grid.without_variants.runs if arm.holdout}) > 1


def methods_section(grid: Grid) -> Section:
    arms = ordered_arms(grid)
    axes = {"Accuracy (%)": "accuracy", "Worst miss rate (%)": "max_fnr"}
    chart = Chart(
        "Each guide under each holdout",
        "Means over seeds, with one standard error either side.",
        lambda: charts.dots({axis: by_holdout(grid, arms, axes[axis]) for axis in axes}),
    )
    costs = [_costs(grid, pairs)] if (pairs := most_skewed(grid)) else []
    evidence: list[Evidence] = [*costs, chart, _table(grid, arms)]
    return Section(grid.experiment.title, [_winners(grid, arms)], evidence)


def most_skewed(grid: Grid) -> list[tuple[Arm, Arm]]:
    """For each guide, its arm with the first holdout and its arm with the last."""
    last = list(grid.experiment.holdout)[-1]
    arms = [arm for arm in ordered_arms(grid) if arm.holdout == last and not arm.variant]
    return [(sound, arm) for arm in arms if (sound := grid.baseline(arm)) and sound.holdout]


def ordered_arms(grid: Grid) -> list[Arm]:
    """By guide, then unrepaired and repaired, then by holdout."""
    arms = [arm for arm in grid.arms(next(iter(grid.runs)).train) if arm.variant in ("", REPAIRED)]
    place = grid.experiment.guides.index
    return sorted(arms, key=lambda arm: (place(arm.guide), arm.variant, skew_rank(grid, arm)))


def by_holdout(grid: Grid, arms: list[Arm], metric: str) -> dict[str, pd.DataFrame]:
    """For `charts.dots`: a line for each guide, and a series for each holdout."""
    points: dict[str, dict[str, list[float]]] = {}
    for arm in arms:
        mean = grid.mean(arm, metric)
        ends = [mean.value, mean.value - mean.error, mean.value + mean.error]
        label = f"{arm.holdout} holdout" if arm.holdout else "no holdout"
        points.setdefault(label, {})[_name(arm)] = ends
    names = list(dict.fromkeys(map(_name, arms)))
    return {
        label: 100 * pd.DataFrame(each, ["value", "low", "high"]).T.reindex(names)
        for label, each in points.items()
    }


def _name(arm: Arm) -> str:
    return f"{arm.guide}, {arm.variant}" if arm.variant else arm.guide


def _winners(grid: Grid, arms: list[Arm]) -> str:
    def told(arm: Arm, metric: str) -> str:
        where = f"with the {arm.holdout} holdout" if arm.holdout else "which needs no holdout"
        return f"{_name(arm)}, {where} ({with_error(grid.mean(arm, metric))}%)"

    accurate = max(arms, key=lambda arm: grid.mean(arm, "accuracy").value)
    fair = min(arms, key=lambda arm: grid.mean(arm, "max_fnr").value)
    return (
        f"The highest accuracy is that of {told(accurate, 'accuracy')}. "
        f"The lowest miss rate for the worst group is that of {told(fair, 'max_fnr')}. "
        "These are the best averages: a close second may be as good."
    )


def _costs(grid: Grid, pairs: list[tuple[Arm, Arm]]) -> Table:
    rows = []
    for sound, skewed in pairs:
        for arm in skewed, replace(skewed, variant=REPAIRED):
            if arm in grid.runs:
                changes = (grid.change(sound, arm, metric) for metric in ("accuracy", "max_fnr"))
                rows.append([_name(arm), *map(signed, changes)])
    sound, skewed = pairs[0]
    return Table(
        f"From the {sound.holdout} holdout to the {skewed.holdout} one",
        ["Guide", "Change in accuracy", "Change in the worst miss rate"],
        rows,
        "In points. Where a range includes 0, chance could explain the change.",
    )


def _table(grid: Grid, arms: list[Arm]) -> Table:
    rows = [
        [_name(arm), arm.holdout or "none", *means_of(grid, arm, _METRICS), mean_seconds(grid, arm)]
        for arm in arms
    ]
    note = f"{means_note(grid)} Every run keeps its last checkpoint. Seconds include the reference."
    header = ["Guide", "Holdout", *(METRIC_NAMES[metric] for metric in _METRICS), "Seconds"]
    return Table("Every arm", header, rows, note, text_columns=2)
