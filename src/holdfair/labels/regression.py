"""Multinomial regression on a few rows, which learns how far to shrink each block of terms."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import log_softmax, softmax

from holdfair.metrics.estimates import Floats, Floats32, Integers
from holdfair.model.calibration import Loss, minimise

_MOST_CLASSES_MEASURED = 8
_TIED_SPREAD = 0.5
_PRIOR_WEIGHT = 1.0  # the weight of a block's `usual` spread, in well-determined parameters
_TUNING_ROUNDS = 4
_INPUT_SPREADS = 0.02, 0.5, 1.0, 2.0, 4.0, 8.0


@dataclass(frozen=True)
class Design:
    """The regression's design matrices. With every weight at 0, the logits are the `offset`."""

    offset: Floats32  # by row and class
    tied: Floats32  # by row, class and term: one weight serves every class
    own: Floats32  # by row, class and term: each class has a weight for its own value
    common: Floats32  # by row and term: each class has a weight for the one value

    def take(self, rows: Integers) -> Self:
        return type(self)(*(each[rows] for each in vars(self).values()))


@dataclass(frozen=True)
class Evidence:
    """Rows whose true class is known."""

    design: Design
    labels: Integers
    weights: Floats

    def take(self, rows: Integers) -> Self:
        return type(self)(self.design.take(rows), self.labels[rows], self.weights[rows])

    def loss(self, logits: Floats) -> tuple[float, Floats32]:
        """The weighted cross-entropy, and its gradient with respect to the logits."""
        fitted = log_softmax(logits, axis=1)
        own = (range(len(logits)), self.labels)
        errors = np.exp(fitted)
        errors[own] -= 1
        return -self.weights @ fitted[own], (self.weights[:, None] * errors).astype(np.float32)

    def curvature(self, logits: Floats) -> Floats32:
        probabilities = softmax(logits, axis=1)
        return (self.weights[:, None] * probabilities * (1 - probabilities)).astype(np.float32)


@dataclass(frozen=True)
class Regression:
    """Each weight has a normal prior, whose scale (`spreads`) is shared by its block of terms."""

    blocks: Integers  # the block that each term belongs to
    usual: Floats  # each block's spread, before any row is seen
    spreads: Floats
    tied: Floats
    weights: Floats  # by term and class

    @classmethod
    def of_no_effect(cls, design: Design, blocks: Integers, usual: Floats) -> Self:
        _, classes, tied = design.tied.shape
        return cls(blocks, usual, usual, np.zeros(tied), np.zeros((len(blocks), classes)))

    def logits(self, design: Design) -> Floats:
        own, common = np.split(self.weights.astype(np.float32), [design.own.shape[2]])
        varying = np.einsum("rct,tc->rc", design.own, own) + design.common @ common
        return (design.offset + varying).astype(float) + design.tied @ self.tied.astype(np.float32)

    def fitted(self, evidence: Evidence) -> Self:
        """The posterior's mode."""
        design, spread = evidence.design, self.spreads[self.blocks, None]
        squares = Design(*(np.square(each) for each in vars(design).values()))
        by_tied, by_term = _gradients(squares, evidence.curvature(self.logits(design)))
        # In these units the loss curves about equally in every direction, which L-BFGS needs.
        tied_unit, unit = (_TIED_SPREAD**-2 + by_tied) ** -0.5, (spread**-2 + by_term) ** -0.5

        def loss(tied: Floats, weights: Floats) -> Loss:
            tied, weights = tied * tied_unit, weights * unit
            value, errors = evidence.loss(replace(self, tied=tied, weights=weights).logits(design))
            by_tied, by_term = _gradients(design, errors)
            penalty = np.sum(np.square(tied / _TIED_SPREAD)) + np.sum(np.square(weights / spread))
            return value + penalty / 2, [
                (by_tied + tied / _TIED_SPREAD**2) * tied_unit,
                (by_term + weights / spread**2) * unit,
            ]

        start = [self.tied / tied_unit, self.weights / unit]
        tied, weights = minimise(loss, start, 1, maxiter=25, maxcor=8, ftol=1e-5)
        return replace(self, tied=tied * tied_unit, weights=weights * unit)

    def retuned(self, evidence: Evidence) -> Self:
        """One step of the spreads toward the highest marginal likelihood (MacKay, 1992)."""
        design, classes = evidence.design, evidence.design.offset.shape[1]
        free = (classes - 1) / classes  # adding a number to every logit changes nothing
        curvature = evidence.curvature(self.logits(design)) / free
        spread = self.spreads[self.blocks]
        size = min(classes, _MOST_CLASSES_MEASURED)
        ranks = (2 * np.arange(size) + 1) * classes // (2 * size)
        determined = np.zeros(len(spread))
        for each in np.argsort(curvature.sum(axis=0))[ranks]:
            terms = np.hstack([design.own[:, each], design.common]) * spread
            precision = (terms.T * curvature[:, each]) @ terms + np.eye(len(spread))
            determined += (1 - np.linalg.inv(precision).diagonal()) * free * classes / size
        squares = np.bincount(self.blocks, np.square(self.weights).sum(axis=1), len(self.usual))
        counts = np.bincount(self.blocks, determined, len(self.usual)) + _PRIOR_WEIGHT
        return replace(self, spreads=np.sqrt((squares + _PRIOR_WEIGHT * self.usual**2) / counts))


def _gradients(design: Design, by_logit: Floats32) -> tuple[Floats, Floats]:
    """Gradients with respect to the tied weights and to the per-class weights."""
    own = np.einsum("rct,rc->tc", design.own, by_logit)
    return np.tensordot(by_logit, design.tied), np.vstack([own, design.common.T @ by_logit])


@dataclass(frozen=True)
class CrossFitted:
    """A `model` of all the rows, and for each of their `folds`, one of the other folds."""

    model: Regression
    folds: Integers
    others: dict[int, Regression]

    def unseen(self, design: Design) -> Floats:
        """The logits of the rows that it was fitted on, each from a model that did not see it."""
        logits = np.empty(design.offset.shape)
        for fold, model in self.others.items():
            rows = np.flatnonzero(self.folds == fold)
            logits[rows] = model.logits(design.take(rows))
        return logits


def tuned(blank: Regression, evidence: Evidence, folds: Integers) -> CrossFitted:
    """Choose each block's prior scale by marginal likelihood, and the inputs' by cross-validation.

    The inputs are the last block, whose many weak features mislead the marginal likelihood.
    """
    model = blank
    for _ in range(_TUNING_ROUNDS):
        model = _with_last(model, _INPUT_SPREADS[0]).fitted(evidence).retuned(evidence)
    start = replace(blank, spreads=model.spreads)
    best = CrossFitted(model, folds, dict.fromkeys(np.unique(folds), start))
    has_inputs, lowest = blank.blocks.max() == len(blank.usual) - 1, np.inf
    for spread in _INPUT_SPREADS[: None if has_inputs else 1]:
        others = {
            fold: _with_last(last, spread).fitted(evidence.take(np.flatnonzero(folds != fold)))
            for fold, last in best.others.items()
        }
        tried = CrossFitted(_with_last(model, spread), folds, others)
        if (loss := evidence.loss(tried.unseen(evidence.design))[0]) > lowest:
            break
        lowest, best = loss, tried
    return replace(best, model=best.model.fitted(evidence))


def _with_last(model: Regression, spread: float) -> Regression:
    return replace(model, spreads=np.append(model.spreads[:-1], spread))
