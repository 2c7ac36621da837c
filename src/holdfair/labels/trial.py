"""Plain training against relabelling, on holdout rows that neither was fitted on."""

from typing import Any

import numpy as np

from holdfair.io.targets import Target, target_shares
from holdfair.labels.correction import Correction
from holdfair.metrics.estimates import Floats

_MARGIN = 0.5  # standard errors; a correction is shrunk already, so a needless one costs little


def trial(correction: Correction, target: Target) -> dict[str, Any]:
    """Each one's accuracy and log loss. The loss decides, since accuracy needs far more rows."""
    rows, weights = correction.sample.held, _to_target(correction, target)
    labels = correction.data.labels[rows]
    scores = {
        "plain": correction.given.scores[rows],
        "relabel": np.log(correction.probabilities[rows]),
    }
    losses = {name: -each[np.arange(len(rows)), labels] for name, each in scores.items()}
    gains = losses["plain"] - losses["relabel"]
    gain = float(weights @ gains)
    error = float(np.sqrt(weights**2 @ (gains - gain) ** 2))
    tried = {
        name: {
            "accuracy": float(weights @ (each.argmax(axis=1) == labels)),
            "loss": float(weights @ losses[name]),
        }
        for name, each in scores.items()
    }
    better = "relabel" if gain > _MARGIN * error else "plain"
    return {"tried": tried, "gain": gain, "error": error, "better": better}


def _to_target(correction: Correction, target: Target) -> Floats:
    data, sample = correction.data, correction.sample
    weights = sample.weights * sample.class_weights[data.labels[sample.held]]
    # The rules read shares off the given labels, which the class weights already improve on.
    if not (data.groups_are_labels and target in ("auto", "train")):
        sides = (data.attributes.iloc[rows] for rows in (data.train_rows, sample.held))
        shares, groups = target_shares(target, *sides), data.groups[sample.held]
        wanted = np.array([shares.get(name, 0.0) for name in groups.categories])[groups.codes]
        weights *= (wanted + 1e-12) / np.bincount(groups.codes, weights)[groups.codes]
    return weights / weights.sum()
