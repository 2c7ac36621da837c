"""Choosing how far a correction goes, and testing it on holdout rows that it was not fitted on."""

from dataclasses import replace

import numpy as np
from scipy.special import softmax

from holdfair.metrics.estimates import Floats, Integers
from holdfair.references.relabelling.regression import Evidence, Regression

_TUNING_ROUNDS = 4
_INPUT_SPREADS = 0.02, 0.5, 1.0, 2.0, 4.0, 8.0


def tuned(blank: Regression, evidence: Evidence, folds: Integers) -> tuple[Regression, Floats]:
    """The fitted correction, and each row's probabilities from the other folds.

    The last block, of the inputs, has many terms that each say little, and the marginal likelihood
    misjudges it. Cross-validation chooses its spread.
    """
    model = blank
    for _ in range(_TUNING_ROUNDS):
        model = _with_last(model, _INPUT_SPREADS[0]).fitted(evidence).retuned(evidence)
    models = dict.fromkeys(np.unique(folds), replace(blank, spreads=model.spreads))
    has_inputs, lowest = blank.blocks.max() == len(blank.usual) - 1, np.inf
    for spread in _INPUT_SPREADS[: None if has_inputs else 1]:
        logits = np.empty(evidence.design.offset.shape)
        for fold, last in models.items():
            rest, aside = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
            models[fold] = _with_last(last, spread).fitted(evidence.take(rest))
            logits[aside] = models[fold].logits(evidence.design.take(aside))
        if (loss := evidence.loss(logits)[0]) > lowest:
            break
        lowest, model, unseen = loss, _with_last(model, spread), logits
    return model.fitted(evidence), softmax(unseen, axis=1)


def _with_last(model: Regression, spread: float) -> Regression:
    return replace(model, spreads=np.append(model.spreads[:-1], spread))
