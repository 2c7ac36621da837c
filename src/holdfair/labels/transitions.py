"""What a row's given label adds to what its inputs say."""

import numpy as np

from holdfair.metrics.estimates import Floats, Integers

_ROUNDS = 10


def transition_matrix(true: Floats, given: Integers) -> Floats:
    """Each given label's probability by true class, by EM from the true classes' probabilities."""
    eye = np.eye(classes := true.shape[1])
    table = 0.8 * eye + 0.2 / classes
    for _ in range(_ROUNDS):
        counts = _normalised(true * table.T[given]).T @ eye[given]
        right = (counts.trace() + 1e-9) / (counts.sum() + 1e-9)
        table = _normalised(counts + classes * right * eye + (1 - right) + 1e-6)
    return table


def posteriors(true: Floats, expected: Floats, table: Floats, given: Integers) -> Floats:
    """Each row's true class, given its label too.

    Bayes' rule with the table is right if mistakes strike at random, but counts a label twice if a
    rule made it from the inputs. For that case, each row's joint distribution keeps the table's
    odds ratios, and is scaled until its margins are the probabilities of the `true` class and of
    the `expected` label. Real mistakes are of both kinds, so the two answers are averaged.
    """
    scaled = true
    for _ in range(_ROUNDS):
        scaled = true / ((expected / (scaled @ table)) @ table.T)
    return (_normalised(true * table.T[given]) + _normalised(scaled * table.T[given])) / 2


def _normalised(rows: Floats) -> Floats:
    return rows / rows.sum(axis=1, keepdims=True)
