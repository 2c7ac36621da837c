"""The holdout's correction of the training labels."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from holdfair.core.draws import Positions
from holdfair.core.seeds import Stream, derive
from holdfair.labels import transitions
from holdfair.labels.data import LabelledData
from holdfair.labels.design import Sample
from holdfair.labels.objections import FEWEST_HOLDOUT_ROWS
from holdfair.labels.out_of_fold import OutOfFold
from holdfair.labels.regression import Design, Evidence, Regression, tuned
from holdfair.labels.terms import Terms, blank_with_given_label, with_given_label
from holdfair.metrics.estimates import Floats, Integers
from holdfair.model.folds import dealt

_FOLDS, _ROWS_AT_ONCE = 5, 10_000
_NEVER = -30.0  # the adjustment of a class that the holdout lacks, which leaves its terms at 0

Array = NDArray[np.float32]


@dataclass(frozen=True)
class Correction:
    """Each step is worked out when first asked for. Rows are numbered as the data's are."""

    data: LabelledData
    given: OutOfFold
    sample: Sample

    @cached_property
    def probabilities(self) -> Array:
        """Of the true class, from a row's inputs and group. A holdout row's own label is unseen."""
        scores, groups, sample = self.given.scores, self.given.groups, self.sample
        terms = Terms.of(scores[sample.trained], groups[sample.trained])

        def design(rows: Positions) -> Design:
            return terms.design(scores[rows], groups[rows], sample.inputs(rows))

        model, unseen = self._fitted(terms.blank, design(sample.held), sample.held, sample.weights)
        found = _over(len(scores), lambda rows: softmax(model.logits(design(rows)), axis=1))
        found[sample.held] = unseen
        return self._aligned(found.clip(1e-12))

    @cached_property
    def soft_labels(self) -> Array:
        """Of each training row's true class, from its given label too, and any second label."""
        data, held = self.data, self.sample.held
        found = _over(len(data.train), lambda rows: self._posteriors(rows, data.labels[rows]))
        originals = data.originals[held - len(found)]
        twice, originals = held[originals >= 0], originals[originals >= 0]
        if len(set(data.families[twice])) >= FEWEST_HOLDOUT_ROWS:
            found = self._with_both_labels(found, twice, data.labels[originals])
        return data.with_second_labels(found)

    def _with_both_labels(self, found: Array, twice: Positions, first: Integers) -> Array:
        """Rows that were checked again show directly how far a given label can be trusted."""
        groups, labels, count = self.given.groups, self.data.labels, len(self._tables)
        seen = with_given_label(self._posteriors(twice, first), first, groups[twice], count)
        model, _ = self._fitted(blank_with_given_label, seen, twice, np.ones(len(twice)))

        def again(rows: Positions) -> Floats:
            design = with_given_label(found[rows].astype(float), labels[rows], groups[rows], count)
            return softmax(model.logits(design), axis=1)

        return _over(len(found), again)

    def _fitted(
        self,
        blank: Callable[[Design], Regression],
        design: Design,
        rows: Positions,
        weights: Floats,
    ) -> tuple[Regression, Floats]:
        labels, seed = self.data.labels[rows], derive(self.given.seed, Stream.FOLDS)
        is_present = np.bincount(labels, minlength=len(self.sample.class_weights)) > 0
        adjustment = np.where(is_present, -np.log(self.sample.class_weights), _NEVER)
        worth = weights * weights.sum() / np.square(weights).sum()  # they add up to Kish's size
        folds = dealt(self.data.families[rows], _FOLDS, seed, labels)
        return tuned(blank(design), Evidence(design, labels, worth, adjustment), folds)

    def _aligned(self, found: Array) -> Array:
        """Shrunk terms leave the classes' shares short of the estimated ones, so move them on."""
        shift = self.sample.shift
        ours, theirs = (self.given.groups[rows] for rows in (self.sample.trained, self.sample.held))
        weights = np.bincount(theirs, minlength=ours.max() + 1)[ours] / np.bincount(ours)[ours]
        for _ in range(5):
            found *= np.sqrt(shift.shares / np.average(found[self.sample.trained], 0, weights))
            found /= found.sum(axis=1, keepdims=True)
        return found

    def _posteriors(self, rows: Positions, labels: Integers) -> Floats:
        true, expected = self.probabilities[rows].astype(float), np.exp(self.given.scores[rows])
        found = np.empty_like(true)
        for group, table in enumerate(self._tables):
            ours = self.given.groups[rows] == group
            found[ours] = transitions.posteriors(true[ours], expected[ours], table, labels[ours])
        return found

    @cached_property
    def _tables(self) -> list[Floats]:
        groups, true = self.given.groups[self.sample.trained], self.probabilities
        sides = (self.sample.trained[groups == each] for each in range(groups.max() + 1))
        given = self.data.labels
        return [
            transitions.table_of_mistakes(true[rows].astype(float), given[rows]) for rows in sides
        ]


def _over(rows: int, function: Callable[[Positions], Floats]) -> Array:
    parts = np.array_split(np.arange(rows), rows // _ROWS_AT_ONCE + 1)
    return np.concatenate([function(part).astype(np.float32) for part in parts])
