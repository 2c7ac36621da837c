"""Who was harmed in a classification experiment, and by how much, in plain words."""

from holdfair.core.errors import counted
from holdfair.report.arms import arm_name
from holdfair.report.changes import overall_change
from holdfair.report.wording import moved, number, series
from holdfair.results.grid import Grid, mean_over_seeds
from holdfair.results.study import Arm

_MOST_NAMED = 6


def harm_findings(grid: Grid) -> list[str]:
    """The cost of each skewed holdout, then what the first holdout does for each training set."""
    first_train, first_holdout = (
        next(iter(grid.experiment.train)),
        next(iter(grid.experiment.holdout)),
    )
    pairs = [(before, arm) for arm in grid.runs if (before := grid.baseline(arm))]
    skewed = [(b, a) for b, a in pairs if a.train == first_train and a.holdout != first_holdout]
    guided = [(b, a) for b, a in pairs if a.holdout == first_holdout]
    return [
        *(
            f"{_who(grid, *pair)} Overall, {overall_change(grid, *pair)}"
            for pair in reversed(skewed)
        ),
        *(
            f"On {arm.train} training rows, with the {arm_name(grid, arm)} rather than none, "
            f"{overall_change(grid, before, arm)}"
            for before, arm in guided
        ),
    ]


def _who(grid: Grid, before: Arm, after: Arm) -> str:
    changes = grid.group_changes(before, after, "tpr")
    starved, others = changes[changes["starved"]], changes[~changes["starved"]]
    opening = f"With the {arm_name(grid, after)} in place of the {before.holdout} one,"
    if starved.empty:
        return f"{opening} every group keeps at least half of its holdout rows."
    names = starved.index.unique("group")
    each_seed = round(len(starved) / len(changes.index.unique("seed")))
    if len(names) == each_seed <= _MOST_NAMED:
        who = f"{grid.experiment.skew} {series([repr(name) for name in names])}"
    else:
        who = f"the {counted(each_seed, 'group')} left with under half as many holdout rows"
    change = mean_over_seeds(starved["change"])
    text = (
        f"{opening} {moved(f'the TPR of {who}', change)}, from {number(starved['before'].mean())}% "
        f"to {number(starved['after'].mean())}%. "
        f"{moved('That of the rest', mean_over_seeds(others['change']))}."
    )
    if change.is_resolved and change.value < 0 and each_seed > 1:
        seed, group = starved["change"].idxmin()
        worst = starved.loc[seed, group]
        text += (
            f" The worst case was {group!r} in seed {seed}: with "
            f"{counted(worst['holdout_rows'], 'holdout row')}, it fell from "
            f"{number(worst['before'], digits=0)}% to {number(worst['after'], digits=0)}%."
        )
    return text
