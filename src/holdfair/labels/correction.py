"""The checked rows' correction of the given labels, in two steps.

The first turns the out-of-fold predictions of the given labels into probabilities of the true
class, from a row's inputs and group alone. The second adds what the row's own label says.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import softmax

from holdfair.core.draws import Positions, resampled
from holdfair.core.seeds import Stream, derive, probe_rows
from holdfair.labels import transitions
from holdfair.labels.data import LabelledData
from holdfair.labels.design import FEWEST_CHECKS, Draw, SamplingDesign, class_shares
from holdfair.labels.drift import compared_rows, within_groups
from holdfair.labels.out_of_fold import OutOfFold
from holdfair.labels.regression import CrossFitted, Design, Evidence, Regression, tuned
from holdfair.labels.terms import Terms, blank_with_given_label, with_given_label, with_sources
from holdfair.metrics.estimates import Floats, Integers
from holdfair.model.folds import dealt

_FOLDS, _ROWS_AT_ONCE, _MOST_FITTED = 5, 10_000, 20_000
_FEW_CLASSES = 4
_NEVER = -30.0  # the adjustment of a class that the holdout lacks, which leaves its terms at 0

Array = NDArray[np.float32]


@dataclass(frozen=True)
class Correction:
    """Each step is worked out when first asked for. A row's own check never reaches it."""

    data: LabelledData
    given: OutOfFold
    design: SamplingDesign

    @cached_property
    def from_inputs(self) -> Array:
        """The probabilities of each row's true class, in both sets."""
        scores, groups, trained = self.given.scores, self.given.groups, self.trained
        terms = Terms.of(scores[trained], groups[trained])

        def design(rows: Positions) -> Design:
            return terms.design(scores[rows], groups[rows], self.given.components(rows))

        draws = self.design.draws
        weights = np.concatenate([self.fitting_weights(each) for each in draws])
        # Logit adjustment takes a draw by class out of the fit (Menon et al., 2021).
        shifts = np.vstack(
            [np.tile(-np.log(self.class_weights(d)), (len(d.rows), 1)) for d in draws]
        )
        some = probe_rows(len(weights), self.given.seed, _MOST_FITTED)
        rows = self.design.rows[some]
        fit = self._fitted(terms.blank, seen := design(rows), rows, weights[some], shifts[some])
        found = _over(len(scores), lambda rows: softmax(fit.model.logits(design(rows)), axis=1))
        found[rows] = unseen = softmax(fit.unseen(seen), axis=1)
        originals = self.data.originals[rows - len(self.data.train)]
        found[originals[originals >= 0]] = unseen[originals >= 0]
        return self._aligned(found.clip(1e-12))

    @cached_property
    def probabilities(self) -> Array:
        """The same for the training rows, from their given labels too."""
        return _over(len(self.data.train), lambda rows: self._given(rows, self.data.labels[rows]))

    @property
    def has_second_step(self) -> bool:
        return self._second_step is not None

    def withheld(self) -> Array:
        """The training rows' probabilities if the given labels err only at random."""
        rows, labels = self.trained[self.data.has_vote[self.trained]], self.data.labels
        expected = np.exp(self.given.scores[: len(self.data.train)].astype(float))
        matrix = transitions.transition_matrix(expected[rows], labels[rows])
        found = transitions.posteriors(expected, expected, matrix, labels[: len(expected)])
        return np.where(self.data.has_vote[:, None], found, expected).astype(np.float32)

    def for_new_rows(self, rows: Positions) -> Floats:
        """What a model of the corrected labels would predict, for some rows of either set.

        Rows with both labels show the mistakes directly. With few classes, it is then more
        exact to weigh each label that a row might have been given by what that label would mean.
        """
        expected = np.exp(self.given.scores[rows].astype(float))
        if not self._second_step or self.data.consensus or expected.shape[1] > _FEW_CLASSES:
            return self.from_inputs[rows].astype(float)
        parts = (
            self._given(rows, 0 * rows + label) * each[:, None]
            for label, each in enumerate(expected.T)
        )
        return np.sum(list(parts), axis=0)

    def _given(self, rows: Positions, labels: Integers) -> Floats:
        """The true classes' probabilities, had these rows been given these labels."""
        if not self._second_step:
            return (
                softmax(self._with_label(rows, labels).offset, axis=1)
                if self.data.consensus
                else self._posteriors(rows, labels)
            )
        (fit, fitted), design = self._second_step, self._with_label(rows, labels)
        logits, places = fit.model.logits(design), pd.Index(fitted).get_indexer(rows)
        seen = np.flatnonzero(places >= 0)
        logits[seen] = replace(fit, folds=fit.folds[places[seen]]).unseen(design.take(seen))
        return softmax(logits, axis=1)

    @cached_property
    def _second_step(self) -> tuple[CrossFitted, Positions] | None:
        """Beside the training rows that it was fitted on, if enough were checked again."""
        data, draw = self.data, self.design.rechecked
        if not draw or len(set(data.families[draw.rows])) < FEWEST_CHECKS:
            return None
        some = probe_rows(len(draw.rows), self.given.seed, _MOST_FITTED)
        first = data.originals[draw.rows[some] - len(data.train)]
        # A choice by the given label or the inputs leaves this step unbiased without weights.
        weights = np.ones(len(some)) if draw.chance is None else draw.chance[some]
        design = self._with_label(first, data.labels[first])
        inputs = self.given.components(first[:1]).shape[1] if data.consensus else 0
        blank = partial(blank_with_given_label, inputs=inputs)
        return self._fitted(blank, design, draw.rows[some], weights), first

    def _with_label(self, rows: Positions, labels: Integers) -> Design:
        groups, count = self.given.groups[rows], len(self._matrices)
        design = with_given_label(self._posteriors(rows, labels), labels, groups, count)
        if not (consensus := self.data.consensus):
            return design
        inputs = np.log(self.from_inputs[rows] + 1e-3), self.given.components(rows)
        return with_sources(design, consensus, rows, self.data.has_vote[rows], *inputs)

    def class_weights(self, draw: Draw) -> Floats:
        """Which undo any draw by class."""
        counts = (
            np.bincount(self.data.labels[draw.rows], minlength=self.given.scores.shape[1]) + 0.5
        )
        return (
            draw.by_class.shares * counts.sum() / counts if draw.by_class else np.ones(len(counts))
        )

    def fitting_weights(self, draw: Draw) -> Floats:
        """Groups have terms of their own, so a group's rows count as many as they are."""
        if draw.by_class:
            return np.ones(len(draw.rows))
        return within_groups(draw.weights, self.given.groups[draw.rows])

    def _fitted(
        self,
        blank: Callable[[Design], Regression],
        design: Design,
        rows: Positions,
        weights: Floats,
        shifts: Floats | float = 0.0,
    ) -> CrossFitted:
        labels, families = self.data.labels[rows], self.data.families[rows]
        is_present = np.bincount(labels, minlength=design.offset.shape[1]) > 0
        offset = (design.offset + np.where(is_present, shifts, _NEVER)).astype(np.float32)
        # They add up to Kish's size, halfway between that of the rows and that of their families.
        squares = np.square(weights).sum() * np.square(np.bincount(families, weights)).sum()
        worth = weights * weights.sum() / np.sqrt(squares)
        folds = dealt(families, _FOLDS, derive(self.given.seed, Stream.FOLDS), labels)
        evidence = Evidence(replace(design, offset=offset), labels, worth)
        return tuned(blank(design), evidence, folds)

    def _aligned(self, found: Array) -> Array:
        """Shrunk terms leave the classes' shares short of the estimated ones, so move them on."""
        draw = max(self.design.draws, key=lambda each: (not each.by_class, len(each.rows)))
        if draw.is_raked:  # shares are estimated on the premise that only the classes shifted
            return found
        if not (estimate := draw.by_class):
            weights = self.fitting_weights(draw)
            size = round(weights.sum() ** 2 / np.square(weights).sum())
            fair = draw.rows[resampled(weights, size, self.given.seed)]
            counts = np.bincount(self.data.labels[fair], minlength=found.shape[1])
            estimate = class_shares(
                self.data, self.given, fair, counts * len(set(self.data.families[fair])) / size
            )
        ours, theirs = self.given.groups[self.trained], self.given.groups[draw.rows]
        weights = np.bincount(theirs, minlength=ours.max() + 1)[ours] / np.bincount(ours)[ours]
        for _ in range(5):
            found *= np.sqrt(estimate.shares / np.average(found[self.trained], 0, weights))
            found /= found.sum(axis=1, keepdims=True)
        return found

    def _posteriors(self, rows: Positions, labels: Integers) -> Floats:
        true, expected = self.from_inputs[rows].astype(float), np.exp(self.given.scores[rows])
        found = np.empty_like(true)
        for group, matrix in enumerate(self._matrices):
            ours = self.given.groups[rows] == group
            found[ours] = transitions.posteriors(true[ours], expected[ours], matrix, labels[ours])
        return (
            found
            if not self.data.consensus
            else np.where(self.data.has_vote[rows, None], found, true)
        )

    @cached_property
    def _matrices(self) -> list[Floats]:
        groups, true, given = self.given.groups[self.trained], self.from_inputs, self.data.labels
        has_vote = self.data.has_vote[self.trained]
        sides = (self.trained[has_vote & (groups == each)] for each in range(groups.max() + 1))
        return [transitions.transition_matrix(true[r].astype(float), given[r]) for r in sides]

    @cached_property
    def trained(self) -> Positions:
        return compared_rows(self.data, self.given)


def _over(rows: int, function: Callable[[Positions], Floats]) -> Array:
    parts = np.array_split(np.arange(rows), rows // _ROWS_AT_ONCE + 1)
    return np.concatenate([function(part).astype(np.float32) for part in parts])
