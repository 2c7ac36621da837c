"""The checked rows' correction of the given labels, in two steps.

The first turns the out-of-fold predictions of the given labels into probabilities of the true
class, from a row's inputs and group alone. The second adds what the row's own label says.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd
from scipy.special import softmax

from holdfair.core.draws import Positions, resampled
from holdfair.core.seeds import Stream, derive, probe_rows
from holdfair.labels.data import LabelledData
from holdfair.labels.design import FEWEST_CHECKS, Draw, SamplingDesign, class_shares
from holdfair.labels.drift import compared_rows, within_groups
from holdfair.labels.out_of_fold import OutOfFold
from holdfair.labels.regression import CrossFitted, Design, Evidence, Regression, tuned
from holdfair.labels.terms import Terms, blank_with_given_label, with_given_label, with_sources
from holdfair.metrics.estimates import Floats, Floats32, Integers
from holdfair.model.folds import dealt

_FOLDS, _ROWS_AT_ONCE, _MOST_FITTED = 5, 10_000, 20_000
_FEW_CLASSES = 4
_ROUNDS = 10  # iterations of EM, and of iterative proportional fitting
_NEVER = -30.0  # logit offset for a class that the holdout lacks, so its weights stay at 0


@dataclass(frozen=True)
class Correction:
    """Each step is cross-fitted, so a checked row's probabilities come from the other folds."""

    data: LabelledData
    given: OutOfFold
    design: SamplingDesign

    @cached_property
    def from_inputs(self) -> Floats32:
        """The probabilities of each row's true class, in both sets."""
        scores, groups, trained = self.given.scores, self.given.groups, self.trained
        terms = Terms.of(scores[trained], groups[trained])

        def design(rows: Positions) -> Design:
            return terms.design(scores[rows], groups[rows], self.given.components(rows))

        draws = self.design.draws
        weights = np.concatenate([self.fitting_weights(each) for each in draws])
        # Logit adjustment takes a draw by class out of the fit (Menon et al., 2021).
        by_draw = [np.tile(-np.log(self.class_weights(d)), (len(d.rows), 1)) for d in draws]
        shifts = np.vstack(by_draw)
        some = probe_rows(len(weights), self.given.seed, _MOST_FITTED)
        rows = self.design.rows[some]
        fit = self._fitted(terms.blank, seen := design(rows), rows, weights[some], shifts[some])
        found = _over(len(scores), lambda rows: softmax(fit.model.logits(design(rows)), axis=1))
        found[rows] = unseen = softmax(fit.unseen(seen), axis=1)
        originals = self.data.originals[rows - len(self.data.train)]
        found[originals[originals >= 0]] = unseen[originals >= 0]
        return self._aligned(found.clip(1e-12))

    @cached_property
    def probabilities(self) -> Floats32:
        """Each training row's true-class probabilities, from its inputs and its given label."""
        return _over(len(self.data.train), lambda rows: self._given(rows, self.data.labels[rows]))

    def withheld(self) -> Floats32:
        """The training rows' probabilities if the given labels err only at random."""
        rows, labels = self.trained[self.data.has_vote[self.trained]], self.data.labels
        expected = np.exp(self.given.scores[: len(self.data.train)].astype(float))
        matrix = transition_matrix(expected[rows], labels[rows])
        found = posteriors(expected, expected, matrix, labels[: len(expected)])
        return np.where(self.data.has_vote[:, None], found, expected).astype(np.float32)

    def for_new_rows(self, rows: Positions) -> Floats:
        """What a model of the corrected labels would predict, for some rows of either set.

        Rows with both labels show the mistakes directly. With few classes, it is then more
        exact to weigh each label that a row might have been given by what that label would mean.
        """
        expected = np.exp(self.given.scores[rows].astype(float))
        if not self._second_step or self.data.consensus or expected.shape[1] > _FEW_CLASSES:
            return self.from_inputs[rows].astype(float)
        parts = [self._given(rows, 0 * rows + c) * p[:, None] for c, p in enumerate(expected.T)]
        return np.sum(parts, axis=0)

    def _given(self, rows: Positions, labels: Integers) -> Floats:
        """The true classes' probabilities, had these rows been given these labels."""
        if not self._second_step and self.data.consensus:
            return softmax(self._with_label(rows, labels).offset, axis=1)
        if not self._second_step:
            return self._posteriors(rows, labels)
        (fit, fitted), design = self._second_step, self._with_label(rows, labels)
        logits, places = fit.model.logits(design), pd.Index(fitted).get_indexer(rows)
        seen = np.flatnonzero(places >= 0)
        logits[seen] = replace(fit, folds=fit.folds[places[seen]]).unseen(design.take(seen))
        return softmax(logits, axis=1)

    @cached_property
    def _second_step(self) -> tuple[CrossFitted, Positions] | None:
        """The regression and the training rows that it was fitted on, if enough were rechecked."""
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
        """The weight of each class that undoes any draw by class."""
        classes = self.given.scores.shape[1]
        counts = np.bincount(self.data.labels[draw.rows], minlength=classes) + 0.5
        return draw.by_class.shares * counts.sum() / counts if draw.by_class else np.ones(classes)

    def fitting_weights(self, draw: Draw) -> Floats:
        """Sample weights with a mean of 1 in each group, as each group has its own terms."""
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
        # The weights add up to Kish's effective size: the geometric mean of rows' and families'.
        squares = np.square(weights).sum() * np.square(np.bincount(families, weights)).sum()
        worth = weights * weights.sum() / np.sqrt(squares)
        folds = dealt(families, _FOLDS, derive(self.given.seed, Stream.FOLDS), labels)
        evidence = Evidence(replace(design, offset=offset), labels, worth)
        return tuned(blank(design), evidence, folds)

    def _aligned(self, found: Floats32) -> Floats32:
        """Rescale the probabilities toward the estimated class shares, which shrinkage biases."""
        draw = max(self.design.draws, key=lambda each: (not each.by_class, len(each.rows)))
        if draw.is_raked:  # the share estimate assumes label shift, and raked rows differ in more
            return found
        if not (estimate := draw.by_class):
            weights = self.fitting_weights(draw)
            size = round(weights.sum() ** 2 / np.square(weights).sum())
            fair = draw.rows[resampled(weights, size, self.given.seed)]
            counts = np.bincount(self.data.labels[fair], minlength=found.shape[1])
            people = len(set(self.data.families[fair]))
            estimate = class_shares(self.data, self.given, fair, counts * people / size)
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
            found[ours] = posteriors(true[ours], expected[ours], matrix, labels[ours])
        if not self.data.consensus:
            return found
        return np.where(self.data.has_vote[rows, None], found, true)

    @cached_property
    def _matrices(self) -> list[Floats]:
        groups, true, given = self.given.groups[self.trained], self.from_inputs, self.data.labels
        has_vote = self.data.has_vote[self.trained]
        sides = (self.trained[has_vote & (groups == each)] for each in range(groups.max() + 1))
        return [transition_matrix(true[r].astype(float), given[r]) for r in sides]

    @cached_property
    def trained(self) -> Positions:
        return compared_rows(self.data, self.given)


def _over(rows: int, function: Callable[[Positions], Floats]) -> Floats32:
    parts = np.array_split(np.arange(rows), rows // _ROWS_AT_ONCE + 1)
    return np.concatenate([function(part).astype(np.float32) for part in parts])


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
