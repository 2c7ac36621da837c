"""Several guides side by side, and what repairs and steering changed."""

from dataclasses import replace

import pandas as pd

from holdfair.metrics.wording import METRIC_NAMES, RATE_HEADINGS, number, quoted, signed, with_error
from holdfair.report import charts
from holdfair.report.page import Chart, Evidence, Section, Table
from holdfair.study.grid import Arm, Grid
from holdfair.study.recipe import REPAIRED
from holdfair.study.report.arms import (
    first_run,
    folder_name,
    is_levelled_down,
    mean_seconds,
    means_note,
    means_of,
    measured_metrics,
    overall_change,
    skew_rank,
    variant_pairs,
)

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
    return [(sound, arm) for arm in arms if (sound := _sound(grid, arm))]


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


def variants_section(grid: Grid, title: str) -> Section:
    pairs = sorted(variant_pairs(grid), key=lambda pair: -skew_rank(grid, pair[0]))
    repairs = [(before, arm) for before, arm in pairs if arm.holdout and not _steer(grid, arm)]
    evidence: list[Evidence] = [_every_arm(grid)]
    if repairs and (seeds := set(grid.runs[repairs[0][0]]) & set(grid.runs[repairs[0][1]])):
        evidence += _each_group(grid, *repairs[0], min(seeds))
    alike = [(before, arm) for before, arm in repairs if arm.variant == repairs[0][1].variant]
    findings = [  # what each variant changed, and how near it comes to a sound holdout
        f"From {_called(grid, arm)} to {_called(grid, after)}, {overall_change(grid, arm, after)}"
        for before, after in alike
        for arm in filter(None, [before, _sound(grid, before)])
    ]
    if curve := _steered_arms(grid):
        evidence.append(_steering_curve(grid, curve))
        findings.append(
            f"Steering at {_steer(grid, curve[-1]):g} rather than {_steer(grid, curve[0]):g}, "
            f"{overall_change(grid, curve[0], curve[-1])}"
        )
    return Section(title, findings, evidence)


def _is_study(grid: Grid) -> bool:
    """False for a folder of separate runs, whose arms have no experiment name."""
    return bool(next(iter(grid.runs)).experiment)


def _called(grid: Grid, arm: Arm) -> str:
    if not _is_study(grid):
        return quoted(folder_name(grid, arm))
    if arm.variant == REPAIRED:
        return "the repaired one"
    return quoted(arm.variant) if arm.variant else f"the {arm.holdout} holdout"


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
    """The arms that differ from the most steered one in steering alone, from least to most."""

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
        f"From {_called(grid, arms[0])}. With several seeds, bars are standard errors.",
        lambda: charts.path(frame, "Accuracy (%)", "The worst group's recall (%)"),
    )
