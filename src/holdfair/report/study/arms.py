"""Naming a study's arms, and the cells that every table of arms has."""

from collections.abc import Iterable

from holdfair.metrics.seeds import Mean
from holdfair.metrics.wording import number, with_error
from holdfair.results.grid import Grid
from holdfair.results.run import Run
from holdfair.results.study import Arm


def first_run(grid: Grid, arm: Arm) -> Run:
    return next(iter(grid.runs[arm].values()))


def baseline_pairs(grid: Grid) -> list[tuple[Arm, Arm]]:
    """Each arm that has a baseline, after that baseline."""
    return [(before, arm) for arm in grid.runs if (before := grid.baseline(arm))]


def variant_pairs(grid: Grid) -> list[tuple[Arm, Arm]]:
    """Each variant, after the arm that it varies."""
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
