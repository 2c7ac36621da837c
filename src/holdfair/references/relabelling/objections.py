"""Holdouts that cannot correct labels."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from holdfair.core.errors import HoldfairError, counted, listing
from holdfair.data.draws import Positions
from holdfair.references.problem import Problem
from holdfair.references.relabelling.second_checks import LEVELS, doubt_levels

FEWEST_HOLDOUT_ROWS, FEWEST_TRAINING_ROWS = 20, 40


def too_few(problem: Problem, rows: Positions) -> str | None:
    """Why these holdout rows can teach nothing about the labels, if that is so."""
    held, trained = (len(np.unique(problem.families[each])) for each in (rows, problem.train_rows))
    if held < FEWEST_HOLDOUT_ROWS and len(rows) < len(problem.holdout):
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
    if len(present := np.unique(problem.labels[rows])) == 1:
        return (
            f"Every holdout row has the class {problem.train.classes[present[0]]!r}, so it cannot "
            "show how classes are confused. Add rows of the other classes."
        )
    return None


def require_same_coding(problem: Problem, scores: NDArray[np.float32]) -> None:
    """Refuse classes whose holdout rows look like each other's training rows, and not their own."""
    first = problem.labels[problem.originals]
    # A row that was checked because its label looked wrong may well look like another class.
    were_doubted = doubt_levels(scores[problem.holdout_rows], first) >= LEVELS // 2
    if not len(rows := problem.holdout_rows[(problem.originals < 0) | ~were_doubted]):
        return
    held, labels = scores[rows], problem.labels[rows]
    present, places = np.unique(labels, return_inverse=True)
    # Each class counts alike, so that the holdout's mix of them moves nothing.
    members, held = np.eye(len(present))[places], held[:, present]
    lifts = (members / members.sum(axis=0)).T @ held
    held = (held - lifts.mean(axis=0)) / (held.std(axis=0) + 1e-6)
    lifts = (members / members.sum(axis=0)).T @ held
    likest = linear_sum_assignment(lifts, maximize=True)[1]
    odd = np.flatnonzero((likest != range(len(likest))) & (lifts.diagonal() < 0))
    if len(odd) < 2:
        return
    error = np.sqrt(np.sum(held.var(axis=0)[odd] / members.sum(axis=0)[odd]))
    gain = np.sum(lifts[odd, likest[odd]] - lifts[odd, odd]) / (2 * error)
    if gain > 2.5 + np.log(len(present) - 1):
        names = np.array(problem.train.classes)[present]
        raise HoldfairError(
            f"The holdout's classes {listing(names[odd], most=5)} seem to be coded the other way "
            f"round: its rows of {str(names[odd[0]])!r} look like the training rows labelled "
            f"{str(names[likest[odd[0]]])!r}. Code the classes alike in both sets."
        )
