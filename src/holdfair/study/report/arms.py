"""Naming a study's arms, the cells that its tables share, and what changed between two arms."""

from collections.abc import Iterable

import pandas as pd

from holdfair.core.errors import counted
from holdfair.metrics.estimates import Mean
from holdfair.metrics.wording import MOST_NAMED, moved, named, number, quoted, series, with_error
from holdfair.runs.run import Run
from holdfair.study.grid import Arm, Grid, mean_over_seeds

_SUBJECTS = {
    "accuracy": "accuracy",
    "tprd": "the gap between groups",
    "max_fnr": "the worst group's miss rate",
}


def first_run(grid: Grid, arm: Arm) -> Run:
    return next(iter(grid.runs[arm].values()))


def baseline_pairs(grid: Grid) -> list[tuple[Arm, Arm]]:
    """Each arm that has a baseline, as the pair (baseline, arm)."""
    return [(before, arm) for arm in grid.runs if (before := grid.baseline(arm))]


def variant_pairs(grid: Grid) -> list[tuple[Arm, Arm]]:
    """Each variant, as the pair (the arm that it varies, the variant)."""
    return [(before, arm) for arm in grid.runs if (before := grid.unvaried(arm))]


def skew_rank(grid: Grid, arm: Arm) -> int:
    """A recipe lists its holdouts from the soundest to the most skewed."""
    return list(grid.experiment.holdout).index(arm.holdout) if arm.holdout else 0


def holdout_name(grid: Grid, arm: Arm) -> str:
    """For a table's holdout column. The guide is named only to tell arms apart."""
    peers = {other.guide for other in grid.runs if (other.holdout is None) == (arm.holdout is None)}
    detail = arm.variant or (arm.guide if len(peers) > 1 else "")
    return (arm.holdout or "none") + (f", {detail}" if detail else "")


def arm_name(grid: Grid, arm: Arm) -> str:
    name = holdout_name(grid, arm)
    return name.replace("none", "no holdout", 1) if arm.holdout is None else f"{name} holdout"


def folder_name(grid: Grid, arm: Arm) -> str:
    first, *others = grid.runs[arm].values()
    return first.folder.name + (f" and {len(others)} more" if others else "")


def swap(grid: Grid, before: Arm, after: Arm) -> str:
    """Opens a sentence on what an arm changed from its baseline."""
    if before.holdout:
        return f"With the {arm_name(grid, after)} in place of the {before.holdout} one"
    return f"On {after.train} training rows, with the {arm_name(grid, after)} rather than none"


def measured_metrics(grid: Grid) -> list[str]:
    has_fpr = any(grid.mean(arm, "fpr_gap").seeds for arm in grid.runs)
    return ["accuracy", "tprd", "max_fnr", *(["fpr_gap"] if has_fpr else [])]


def means_of(grid: Grid, arm: Arm, metrics: Iterable[str]) -> list[str]:
    return [with_error(grid.mean(arm, metric)) for metric in metrics]


def mean_seconds(grid: Grid, arm: Arm) -> str:
    return number(Mean.of(run.seconds for run in grid.runs[arm].values()).value, 1)


def means_note(grid: Grid) -> str:
    is_repeated = any(len(runs) > 1 for runs in grid.runs.values())
    spread = "mean ± standard error over seeds" if is_repeated else "one seed each"
    return f"In percent, with groups by {grid.experiment.skew}: {spread}."


def changes_in(grid: Grid, before: Arm, after: Arm, *metrics: str) -> str:
    return series([moved(_SUBJECTS[key], grid.change(before, after, key)) for key in metrics])


def overall_change(grid: Grid, before: Arm, after: Arm) -> str:
    tprd, max_fnr = (grid.change(before, after, metric) for metric in ("tprd", "max_fnr"))
    text = changes_in(grid, before, after, "accuracy", "tprd", "max_fnr")
    if not is_levelled_down(grid, before, after):
        return f"{text}."
    return (
        f"{text}. Take care: the gap closed only because the best group fell, by "
        f"{number(max_fnr.value - tprd.value)} points."
    )


def is_levelled_down(grid: Grid, before: Arm, after: Arm) -> bool:
    """Whether the gap narrowed with no gain for the worst group."""
    tprd, max_fnr = (grid.change(before, after, metric) for metric in ("tprd", "max_fnr"))
    has_closed = tprd.value < 0 and (tprd.is_resolved or tprd.seeds == 1)
    return has_closed and max_fnr.value >= 0


def harm_findings(grid: Grid) -> list[str]:
    """The cost of each skewed holdout, then what the first holdout does for each training set."""
    first_train = next(iter(grid.experiment.train))
    pairs = baseline_pairs(grid)
    skewed = [(b, a) for b, a in reversed(pairs) if b.holdout and a.train == first_train]
    guided = [(b, a) for b, a in pairs if not b.holdout]
    findings = []
    for pair in skewed:
        findings += [_who(grid, *pair), f"Overall, {overall_change(grid, *pair)}"]
    return findings + [f"{swap(grid, *pair)}, {overall_change(grid, *pair)}" for pair in guided]


def starved_names(grid: Grid, starved: pd.DataFrame) -> str:
    """The starved groups: by name if they are few and the same in every seed, or else counted."""
    names = starved.index.unique("group")
    each_seed = round(len(starved) / len(starved.index.unique("seed")))
    if len(names) == each_seed <= MOST_NAMED:
        return named(grid.experiment.skew, list(names))
    return f"the {counted(each_seed, 'group')} left with under half as many holdout rows"


def success_change(changes: pd.DataFrame, subject: str = "their recall") -> str:
    change = moved(subject, mean_over_seeds(changes["change"]))
    before, after = (number(mean_over_seeds(changes[side]).value) for side in ("before", "after"))
    return f"{change}, from {before}% to {after}%"


def _who(grid: Grid, before: Arm, after: Arm) -> str:
    changes = grid.group_changes(before, after, "tpr")
    starved, others = changes[changes["starved"]], changes[~changes["starved"]]
    opening = f"{swap(grid, before, after)},"
    if starved.empty:
        return f"{opening} every group keeps at least half of its holdout rows."
    change = mean_over_seeds(starved["change"])
    subject = f"the recall for {starved_names(grid, starved)}"
    text = (
        f"{opening} {success_change(starved, subject)}. "
        f"{moved('That of the rest', mean_over_seeds(others['change']))}."
    )
    if change.high < 0 and len(starved) > change.seeds:
        seed, group = starved["change"].idxmin()
        worst = starved.loc[seed, group]
        text += (
            f" The worst case was {quoted(group)} in seed {seed}: with "
            f"{counted(worst['holdout_rows'], 'holdout row')}, it fell from "
            f"{number(worst['before'], digits=0)}% to {number(worst['after'], digits=0)}%."
        )
    return text
