"""Each training row's probability of truly being positive, from its score.

Thresholds are fitted on these. A scarce group's few holdout rows would put its threshold almost
anywhere. Its training rows are many, but a model has seen their labels, so counting those would
overstate its recall. Their scores, once calibrated, give the recall without either fault.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from holdfair.metrics.estimates import Floats, Integers

# The prior's standard deviations, in logits: for the scores' slope, and for one group's level.
_SLOPE, _GROUP = 0.3, 0.2
_FREE, _FIXED = 5.0, 1e-4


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
    """The training labels set each group's level. The holdout sets the slope, and moves the levels.

    It moves them only against one another, since it may have been drawn by class.
    """
    count = 1 + max(each.groups.max() for each in (train, holdout) if each)

    def levels(slope: float) -> Floats:
        _, shared, own = _fitted(train, slope * train.logits, count, _FIXED, _FREE)
        return shared + own

    if holdout is None:
        return expit(train.logits + levels(1)[train.groups])
    held = holdout.groups
    steeper, *_ = _fitted(holdout, holdout.logits + levels(1)[held], count, _SLOPE, _GROUP)
    # Rows that a model saw make its scores look too timid.
    slope = float(np.clip(1 + steeper, 0.05, 1 if saw_holdout else np.inf))
    level = levels(slope)
    *_, moves = _fitted(holdout, slope * holdout.logits + level[held], count, _FIXED, _GROUP)
    level += moves - moves[held].mean()
    return expit(slope * train.logits + level[train.groups])


def _fitted(
    rows: Scored, offset: Floats, groups: int, slope_prior: float, group_prior: float
) -> tuple[float, float, Floats]:
    """Ridge logistic regression of the labels: a slope, an intercept, and one for each group."""
    from scipy.optimize import minimize

    scales, logits = np.array([slope_prior, _FREE, *[group_prior] * groups]), rows.logits

    def objective(standard: Floats) -> tuple[float, Floats]:
        weights = scales * standard
        fitted = offset + weights[0] * logits + weights[1] + weights[2:][rows.groups]
        errors = expit(fitted) - rows.labels
        gradient = np.append(
            [errors @ logits, errors.sum()], np.bincount(rows.groups, errors, groups)
        )
        loss = np.sum(np.logaddexp(0, fitted) - rows.labels * fitted)
        return loss + standard @ standard / 2, scales * gradient + standard

    weights = scales * minimize(objective, np.zeros(len(scales)), jac=True, method="L-BFGS-B").x
    return weights[0], weights[1], weights[2:]
