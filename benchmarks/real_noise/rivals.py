"""What a user might do instead, each with holdfair's learner, features and rule for tuning.

Each gives a function from rows to their logits, as `plain` is for plain training.
"""

from dataclasses import replace
from functools import cache

import lightgbm
import numpy as np
from scipy.special import softmax

from holdfair.model.folds import fold_of_each
from holdfair.model.learner import Examples
from holdfair.model.linear import Linear, Scaling, _logits
from holdfair.model.ridge import RidgeSolver
from holdfair.model.target_encoding import encoded, features_of
from holdfair.model.trees import _FEW_ROWS, Forest, _by_class

PENALTIES = np.logspace(2, -3, 11)


def stopped_on_holdout(learner, train, holdout):
    exact = replace(learner, criterion="loss")
    return exact.fit(train, check_on=holdout).log_probabilities


def holdout_only(learner, holdout):
    return learner.fit(holdout).log_probabilities


def pooled(learner, train, holdout):
    return learner.fit(train.joined(holdout)).log_probabilities


def fine_tuned(learner, plain, holdout):
    """More trees, or a step away from the plain weights, as far as the holdout supports."""
    (change,) = _fitted(
        learner, holdout, np.eye(len(holdout.classes))[holdout.labels], plain(holdout)
    )
    return lambda rows: plain(rows) + change(rows)


def gold_loss_correction(learner, plain, train, holdout):
    """Hendrycks et al., 2018. A class that the holdout lacks is taken to be labelled right.

    It gives two models: one tuned on rows of both sets, and one on the holdout's alone.
    """
    eye, seen = np.eye(len(train.classes)), np.exp(plain(holdout))
    table = eye[holdout.labels].T @ seen + 1e-6 * eye
    table /= table.sum(axis=1, keepdims=True)
    likelihoods = np.vstack([table.T[train.labels], eye[holdout.labels]])
    return _fitted(learner, train.joined(holdout), likelihoods, 0 * likelihoods, (0, len(train)))


def cleanlab(learner, train, probabilities):
    """Drop the rows that the package flags, given out-of-fold probabilities, and fit again."""
    from cleanlab.filter import find_label_issues

    is_flagged = find_label_issues(train.labels, probabilities, n_jobs=1)
    return learner.fit(train.take(np.flatnonzero(~is_flagged))).log_probabilities


def _fitted(learner, rows, likelihoods, offset, checked_from=(0,)):
    """Maximise each row's `likelihoods @ softmax(offset + logits)`.

    As in the learners, a fifth of the rows choose the penalty or the rounds, and all are refitted.
    There is a model for each of `checked_from`, which is the first row that may take part in that.
    """

    likelihoods, offset = likelihoods.astype(np.float32), offset.astype(np.float32)

    def loss(logits, part):
        probabilities = softmax(logits + offset[part], axis=1)
        joint = probabilities * likelihoods[part] + 1e-30
        seen = joint.sum(axis=1, keepdims=True)
        return -np.log(seen).sum(dtype=float), probabilities - joint / seen, probabilities

    is_aside = fold_of_each(rows, 5, learner.seed) == 0
    rest, aside = np.flatnonzero(~is_aside), np.flatnonzero(is_aside)
    checks = [aside[aside >= first] for first in checked_from]
    if isinstance(learner, Linear):
        return _linear(rows, loss, rest, checks)
    return [_trees(learner, rows, loss, rest, each) for each in checks]


def _linear(rows, loss, rest, checks):
    scaling = Scaling.fit(inputs := rows.inputs())
    features, every = scaling(inputs), np.arange(len(rows))
    part, whole = RidgeSolver.of(features[rest]), RidgeSolver.of(features)

    @cache
    def on_path(step):
        zeros = np.zeros((features.shape[1] + 1, len(rows.classes)), np.float32)
        start = on_path(step - 1) if step else zeros
        return part.solved(lambda logits: loss(logits, rest)[:2], PENALTIES[step], start)

    @cache
    def refitted(step):
        weights = whole.solved(lambda z: loss(z, every)[:2], PENALTIES[step], on_path(step))
        return lambda rows: _logits(scaling(rows.inputs()), weights)

    def best_step(aside):
        losses = []
        for step, penalty in enumerate(PENALTIES):
            losses.append(loss(_logits(features[aside], on_path(step)), aside)[0])
            if losses[-1] > min(losses) and penalty < 10:
                break
        return int(np.argmin(losses))

    return [refitted(best_step(each)) for each in checks]


def _trees(learner, rows, loss, rest, aside):
    """For two classes, with the learner's encoding of categories and its parameters."""

    def boosted(part, rounds, is_checked):
        def objective(scores, _):
            _, errors, probabilities = loss(_by_class(scores), part)
            return errors[:, 1], probabilities.prod(axis=1)

        examples, stopping = Examples.of(rows.take(part), None, None), {}
        effects, own = encoded(examples, learner.seed)
        features = features_of(examples.inputs, effects, own)
        parameters = learner._parameters(*features.shape, len(rest) < _FEW_ROWS)
        data = lightgbm.Dataset(features, examples.labels, params=parameters)
        if is_checked:
            checked = features_of(rows.inputs(aside), effects)
            stopping = {
                "valid_sets": [data.create_valid(checked, rows.labels[aside])],
                "feval": lambda scores, _: ("loss", loss(_by_class(scores), aside)[0], False),
                "callbacks": [lightgbm.early_stopping(20, verbose=False)],
            }
        parameters = parameters | {"objective": objective}
        return Forest(lightgbm.train(parameters, data, rounds, **stopping), effects)

    rounds = boosted(rest, 1000, is_checked=True).details["rounds"]
    forest = boosted(np.arange(len(rows)), rounds, is_checked=False)
    return lambda rows: forest.logits(rows.inputs())
