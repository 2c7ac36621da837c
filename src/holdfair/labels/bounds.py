"""How many labels are wrong, where no row has both a given label and a true one.

The two sets then show only how each kind of label goes with the inputs, which leaves a range.

- At least: pick out rows by their inputs alone. If more of them are labelled a class than truly are
  of it, the excess is wrong. That needs no assumption.
- At most: a score of the inputs goes with the given labels less closely than with the true ones, by
  the share of labels that are right. That holds if mistakes strike at random. Real ones favour hard
  rows, and a rule's depend on the inputs alone, so only part of the agreement that it implies is
  believed, beyond what the inputs explain.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from holdfair.metrics.estimates import Floats, Integers

_IMAGINED_ROWS = 3  # pseudo-rows with random labels, so that chance agreement proves little

Rows = tuple[Any, Any, Any]  # P(given label), P(true class), and the observed label, by row


@dataclass(frozen=True)
class Moments:
    """Shares of the rows, by bootstrap draw and class."""

    given: Floats
    true: Floats
    least: Floats  # lower bound on the rows that were wrongly given the class
    most: Floats  # upper bound on those rows, if mistakes are random
    unrelated: Floats  # upper bound, if label and true class are independent given the inputs

    @classmethod
    def drawn(
        cls,
        trained: Rows,
        held: Rows,
        weights: Floats,
        by_class: Floats,
        seed: int,
        families: Integers,
    ) -> Self:
        """`weights` are the holdout rows', and `by_class` has each draw's weight for each class."""
        rng, (draws, classes) = np.random.default_rng(seed), by_class.shape
        (expected, score, given), eye = trained, np.eye(classes)
        centre = score.mean(axis=0)

        def surprises(expected: Any, score: Any, labels: Any) -> Floats:
            """Label residuals, alone and multiplied by each of three functions of the inputs."""
            functions = [np.ones_like(score), expected > score, expected, score - centre]
            return np.stack(functions, axis=1) * (eye[labels] - expected)[:, None]

        people = np.unique(families, return_inverse=True)[1]  # cluster bootstrap, by family
        resampled = rng.exponential(size=(draws, people.max() + 1))[:, people]
        counts = resampled * weights * by_class[:, held[2]]
        imagined = rng.integers(len(given), size=(draws, _IMAGINED_ROWS))
        guesses = rng.integers(classes, size=imagined.size)
        extra = surprises(expected[imagined.ravel()], score[imagined.ravel()], guesses)
        extra = extra.reshape(draws, _IMAGINED_ROWS, -1, classes).sum(axis=1)
        each = np.sum(counts**2, axis=1) / counts.sum(axis=1) / 2  # a typical row's weight
        theirs = np.tensordot(counts, surprises(*held), 1) + each[:, None, None] * extra
        theirs /= (counts.sum(axis=1) + _IMAGINED_ROWS * each)[:, None, None]
        ours = surprises(*trained)
        noise = rng.normal(size=theirs.shape) * ours.std(axis=0) / len(given) ** 0.5
        ours = ours.mean(axis=0) + noise

        shares = np.broadcast_to(eye[given].mean(axis=0), by_class.shape).clip(1e-9)
        true = (expected.mean(axis=0) + theirs[:, 0]).clip(1e-9, 1 - 1e-9)
        unrelated = np.mean(expected**2, axis=0) + theirs[:, 2]  # the agreement that inputs explain
        along = np.mean((score - centre) * expected, axis=0)
        with_given, with_true = along + ours[:, 3], along + theirs[:, 3]
        kept = np.where(with_true > 0, with_given / with_true.clip(1e-12), 0)
        implied = np.minimum(true * shares + kept * true * (1 - true), np.minimum(true, shares))
        wrong = (shares - each.clip(0) for each in (implied, np.minimum(unrelated, implied)))
        return cls(shares, true, ours[:, 1] - theirs[:, 1], *wrong)

    def wrong(self, label: int | None) -> Floats:
        """Each draw's three bounds: among the rows that were given this label, or among all."""
        bounds = np.stack([self.least, self.most, self.unrelated])
        return bounds.sum(axis=2) if label is None else bounds[..., label] / self.given[:, label]

    def of_true_class(self, true: int) -> Floats:
        """Each draw's three bounds among the rows of one true class, in a binary task."""
        return self.wrong(1 - true) * self.given[:, 1 - true] / self.true[:, true]
