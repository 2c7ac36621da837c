"""Who was harmed in a classification experiment, and by how much, in plain words."""

import pandas as pd

from holdfair.core.errors import counted
from holdfair.report.arms import swap
from holdfair.report.changes import overall_change
from holdfair.report.wording import MOST_NAMED, moved, named, number, quoted
from holdfair.results.grid import Grid, mean_over_seeds
from holdfair.results.study import Arm


def harm_findings(grid: Grid) -> list[str]:
    """The cost of each skewed holdout, then what the first holdout does for each training set."""
    first_train = next(iter(grid.experiment.train))
    pairs = [(before, arm) for arm in grid.runs if (before := grid.baseline(arm))]
    skewed = [(b, a) for b, a in reversed(pairs) if b.holdout and a.train == first_train]
    guided = [(b, a) for b, a in pairs if not b.holdout]
    return [
        *(f"{_who(grid, *pair)} Overall, {overall_change(grid, *pair)}" for pair in skewed),
        *(f"{swap(grid, *pair)}, {overall_change(grid, *pair)}" for pair in guided),
    ]


def starved_names(grid: Grid, starved: pd.DataFrame) -> str:
    """By name, if they are few and the same in every seed."""
    names = starved.index.unique("group")
    each_seed = round(len(starved) / len(starved.index.unique("seed")))
    if len(names) == each_seed <= MOST_NAMED:
        return named(grid.experiment.skew, list(names))
    return f"the {counted(each_seed, 'group')} left with under half as many holdout rows"


def success_change(whom: str, changes: pd.DataFrame) -> str:
    change = moved(f"the success rate for {whom}", mean_over_seeds(changes["change"]))
    before, after = (number(mean_over_seeds(changes[side]).value) for side in ("before", "after"))
    return f"{change}, from {before}% to {after}%"


def _who(grid: Grid, before: Arm, after: Arm) -> str:
    changes = grid.group_changes(before, after, "tpr")
    starved, others = changes[changes["starved"]], changes[~changes["starved"]]
    opening = f"{swap(grid, before, after)},"
    if starved.empty:
        return f"{opening} every group keeps at least half of its holdout rows."
    change = mean_over_seeds(starved["change"])
    text = (
        f"{opening} {success_change(starved_names(grid, starved), starved)}. "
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
