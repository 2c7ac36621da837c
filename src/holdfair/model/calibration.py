"""Small models fitted on top of log probabilities, for rows that the learner never saw."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, log_softmax, logit, logsumexp, softmax

from holdfair.core.lbfgs import lbfgs
from holdfair.core.seeds import probe_rows
from holdfair.metrics.estimates import Floats, Floats32, Integers

_MOST_FITTED_VALUES = 500_000
_MOST_CLASSES_TOLD_APART = 200  # with more, every mistake is taken to be as likely as any other
_RIDGE = 2.0  # shrinks the transition matrix toward uniform noise
# The prior's standard deviations, in logits: for the scores' slope, and for one group's level.
_SLOPE, _GROUP = 0.3, 0.2
_FREE, _FIXED = 5.0, 1e-4

Loss = tuple[float, Sequence[Floats]]  # with its gradient by each parameter


def probability_right(
    scores: Floats32, labels: Integers, train_rows: int
) -> tuple[Floats, Integers]:
    """Each training label's probability of being right, and each holdout row's likeliest class.

    Rescaled scores give the probability of each true class. A holdout label is the true class,
    which fixes that scale; a training label is the true class passed through a transition matrix.
    """
    classes = scores.shape[1]
    most, eye = max(2000, _MOST_FITTED_VALUES // classes), np.eye(classes)
    train = probe_rows(train_rows, 0, most)
    held = probe_rows(len(labels) - train_rows, 0, most) + train_rows
    ours, given = scores[train].astype(float), eye[labels[train]]
    theirs, true = scores[held].astype(float), eye[labels[held]]
    side = classes if classes <= _MOST_CLASSES_TOLD_APART else 1

    def mistakes(odds_right: Floats, confusions: Floats) -> Floats:
        return log_softmax(confusions + (odds_right + np.log(classes - 1)) * eye, axis=1)

    def loss(log_scale: Floats, odds: Floats, bias: Floats, own: Floats, mixed: Floats) -> Loss:
        scale, table = np.exp(log_scale), mistakes(odds, mixed)
        truth, anchor = log_softmax(scale * ours + bias, 1), log_softmax(scale * theirs + own, 1)
        seen = logsumexp(joint := truth + table.T[labels[train]], axis=1, keepdims=True)
        posterior = np.exp(joint - seen)
        by_truth, by_anchor = np.exp(truth) - posterior, np.exp(anchor) - true
        by_table = np.exp(table) * posterior.sum(0)[:, None] - posterior.T @ given
        penalty = log_scale**2 + 0.1 * (bias @ bias + own @ own) + _RIDGE * np.sum(mixed**2)
        return penalty - seen.sum() - np.sum(anchor * true), [
            scale * (np.sum(by_truth * ours) + np.sum(by_anchor * theirs)) + 2 * log_scale,
            by_table.trace(),
            by_truth.sum(0) + 0.2 * bias,
            by_anchor.sum(0) + 0.2 * own,
            (by_table if side > 1 else 0) + 2 * _RIDGE * mixed,
        ]

    start = [0.0, 2.0, np.zeros(classes), np.zeros(classes), np.zeros((side, side))]
    log_scale, odds, bias, own, mixed = minimise(loss, start, len(train))
    scale, table, right = np.exp(log_scale), mistakes(odds, mixed), np.empty(train_rows)
    for rows in np.split(np.arange(train_rows), range(most, train_rows, most)):
        posterior = softmax(scale * scores[rows] + bias + table.T[labels[rows]], axis=1)
        right[rows] = posterior[np.arange(len(rows)), labels[rows]]
    return right, (scale * scores[train_rows:] + own).argmax(axis=1)


def calibrated(scores: Floats32, known: Integers, labels: Integers, weights: Floats) -> Floats32:
    """Log probabilities, at the temperature and biases that best fit the weighted rows `known`."""
    classes = scores.shape[1]
    kept = probe_rows(len(known), 0, max(2000, _MOST_FITTED_VALUES // classes))
    seen, weight = scores[known[kept]].astype(float), weights[kept, None]
    wanted = weight * (labels[kept, None] == np.arange(classes))

    def loss(log_scale: Floats, bias: Floats) -> Loss:
        fitted = log_softmax(np.exp(log_scale) * seen + bias, axis=1)
        error = weight * np.exp(fitted) - wanted
        by_scale = np.exp(log_scale) * np.sum(error * seen) + 2 * log_scale
        value = log_scale**2 + bias @ bias - np.sum(wanted * fitted)
        return value, (by_scale, error.sum(0) + 2 * bias)

    log_scale, bias = minimise(loss, [0.0, np.zeros(classes)], max(len(kept), 1))
    return log_softmax(np.float32(np.exp(log_scale)) * scores + bias.astype(np.float32), axis=1)


def minimise(
    loss: Callable[..., Loss], start: Sequence[Any], rows: int, **limits: float
) -> list[Floats]:
    """L-BFGS over several arrays, for a loss that is a sum over this many rows."""
    ends = np.cumsum([np.size(each) for each in start])[:-1]

    def parts(flat: Floats) -> list[Floats]:
        return [p.reshape(np.shape(s)) for p, s in zip(np.split(flat, ends), start, strict=True)]

    def mean_loss(flat: Floats) -> tuple[float, Floats]:
        value, gradients = loss(*parts(flat))
        return value / rows, np.concatenate(gradients, axis=None) / rows

    options = {"maxiter": 60, "maxcor": 60, "gtol": 1e-7} | limits
    flat = np.concatenate(start, axis=None)
    return parts(lbfgs(mean_loss, flat, **options))


@dataclass(frozen=True)
class Scored:
    """`labels` may be soft. `groups` are codes, which both sets share."""

    scores: Floats
    labels: Floats
    groups: Integers

    @property
    def logits(self) -> Floats:
        return logit(self.scores.clip(1e-6, 1 - 1e-6))


def true_probabilities(train: Scored, holdout: Scored | None, saw_holdout: bool) -> Floats:
    """Each training row's probability of truly being positive, which thresholds are fitted on.

    A group's holdout rows are too few for that, and counting its training labels would overstate
    its recall. So the training labels set each group's intercept, and the holdout sets the slope.
    It also moves the intercepts, but only against one another, as it may have been drawn by class.
    """
    count = 1 + max(each.groups.max() for each in (train, holdout) if each)

    def levels(slope: float) -> Floats:
        _, shared, own = _fitted(train, slope * train.logits, count, _FIXED, _FREE)
        return shared + own

    if holdout is None:
        return expit(train.logits + levels(1)[train.groups])
    held = holdout.groups
    steeper, *_ = _fitted(holdout, holdout.logits + levels(1)[held], count, _SLOPE, _GROUP)
    # A model that trained on the holdout looks underconfident on it, so never sharpen it.
    slope = float(np.clip(1 + steeper, 0.05, 1 if saw_holdout else np.inf))
    level = levels(slope)
    *_, moves = _fitted(holdout, slope * holdout.logits + level[held], count, _FIXED, _GROUP)
    level += moves - moves[held].mean()
    return expit(slope * train.logits + level[train.groups])


def _fitted(
    rows: Scored, offset: Floats, groups: int, slope_prior: float, group_prior: float
) -> tuple[float, float, Floats]:
    """Ridge logistic regression of the labels: a slope, an intercept, and one for each group."""
    scales, logits = np.array([slope_prior, _FREE, *[group_prior] * groups]), rows.logits

    def objective(standard: Floats) -> tuple[float, Floats]:
        weights = scales * standard
        fitted = offset + weights[0] * logits + weights[1] + weights[2:][rows.groups]
        errors = expit(fitted) - rows.labels
        by_group = np.bincount(rows.groups, errors, groups)
        gradient = np.append([errors @ logits, errors.sum()], by_group)
        loss = np.sum(np.logaddexp(0, fitted) - rows.labels * fitted)
        return loss + standard @ standard / 2, scales * gradient + standard

    weights = scales * lbfgs(objective, np.zeros(len(scales)))
    return weights[0], weights[1], weights[2:]
