"""Holdouts that cannot correct labels."""

import numpy as np

from holdfair.audit.agreement import contradiction_in, swapped_classes
from holdfair.core.draws import Positions
from holdfair.core.errors import HoldfairError, counted
from holdfair.labels.data import LabelledData
from holdfair.labels.out_of_fold import OutOfFold
from holdfair.labels.second_checks import LEVELS, doubt_levels

FEWEST_HOLDOUT_ROWS, FEWEST_TRAINING_ROWS = 20, 40


def too_few(data: LabelledData, rows: Positions) -> str | None:
    """Why these holdout rows can teach nothing about the labels, if that is so."""
    held, trained = (len(np.unique(data.families[each])) for each in (rows, data.train_rows))
    if held < FEWEST_HOLDOUT_ROWS and len(rows) < len(data.holdout):
        return (
            "Only doubtful rows were checked again, and they show nothing about the others. "
            "Check some of every kind, as `holdfair plan --recheck` chooses them."
        )
    if held < FEWEST_HOLDOUT_ROWS:
        return (
            f"The holdout has {counted(held, 'independent row')}, too few to judge the training "
            f"labels by. Give it {FEWEST_HOLDOUT_ROWS} at the least, and better 25 for each class."
        )
    if trained < FEWEST_TRAINING_ROWS:
        return (
            f"There are {counted(trained, 'independent training row')}, and judging their labels "
            f"takes {FEWEST_TRAINING_ROWS} or more."
        )
    if len(present := np.unique(data.labels[rows])) == 1:
        return (
            f"Every holdout row has the class {data.train.classes[present[0]]!r}, so it cannot "
            "show how classes are confused. Add rows of the other classes."
        )
    return None


def require_same_coding(data: LabelledData, given: OutOfFold) -> None:
    """Refuse classes whose holdout rows look like each other's training rows, and not their own."""
    scores, first = given.scores, data.labels[data.originals]
    # A row that was checked because its label looked wrong may well look like another class.
    were_doubted = doubt_levels(scores[data.holdout_rows], first) >= LEVELS // 2
    rows = data.holdout_rows[(data.originals < 0) | ~were_doubted]

    def require(trained: Positions, held: Positions, where: str = "", tries: int = 1) -> None:
        found = contradiction_in(scores[held], data.labels[held], data.train.classes, tries)
        # A model that is barely trained, or blind to groups, may be backward in both sets.
        if found and not swapped_classes(scores[trained], data.labels[trained]):
            raise HoldfairError(f"{where}{found.message} {found.remedy}")

    require(data.train_rows, rows)
    groups = np.flatnonzero(np.bincount(given.groups[rows]) >= FEWEST_HOLDOUT_ROWS)
    for group in groups if given.groups.any() else ():
        trained, held = (each[given.groups[each] == group] for each in (data.train_rows, rows))
        name = data.groups_beside_classes[held[0]]
        require(trained, held, f"In the group {name!r} alone: ", len(groups))
