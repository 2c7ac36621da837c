"""The change from one arm of a classification experiment to another, in plain words."""

from holdfair.report.wording import moved, number, series
from holdfair.results.grid import Grid
from holdfair.results.study import Arm

_SUBJECTS = {
    "accuracy": "accuracy",
    "tprd": "the gap between groups",
    "max_fnr": "the worst group's miss rate",
}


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
