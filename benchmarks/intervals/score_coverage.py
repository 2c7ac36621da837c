"""How often each figure's interval covers its true value, with and without repeated entities.

python -m benchmarks.intervals.score_coverage [TRIALS]

Each trial is one group of a call. Rows' risks are normal, and part of each belongs to its entity.
"""

import sys
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.metrics import brier_score_loss, roc_auc_score

from benchmarks.tables import publish
from holdfair import group_metrics

FIGURES = "tpr", "fpr", "precision", "flagged", "auc", "brier", "observed", "calibration"
ENTITIES = {  # each one's rows, and the share of a row's risk and of its luck that is its entity's
    "independent": (lambda rng, count: np.ones(count, int), 0),
    "4 rows, half alike": (lambda rng, count: np.full(count, 4), 0.5),
    "4 rows, copies": (lambda rng, count: np.full(count, 4), 1),
    "1 to 40 rows, much alike": (lambda rng, count: rng.zipf(2, count).clip(max=40), 0.8),
}


def draw(rng, count, sizes, alike, intercept, slope):
    entity = np.repeat(np.arange(count), sizes(rng, count))
    risk, luck = (
        alike**0.5 * rng.normal(size=count)[entity]
        + (1 - alike) ** 0.5 * rng.normal(size=len(entity))
        for _ in range(2)
    )
    logits = intercept + slope * risk
    score = expit(1.2 * logits)  # which is not calibrated
    return pd.DataFrame({"entity": entity, "y": logits > 1.7 * luck, "score": score})


def truth(rows, threshold):
    y, score, flagged = rows["y"], rows["score"], rows["score"] >= threshold
    rates = flagged[y].mean(), flagged[~y].mean(), y[flagged].mean(), flagged.mean()
    of_scores = (
        roc_auc_score(y, score),
        brier_score_loss(y, score),
        y.mean(),
        y.mean() / score.mean(),
    )
    return dict(zip(FIGURES, rates + of_scores, strict=True))


def coverage(rng, trials, count, kind, intercept, slope):
    threshold = expit(1.2 * (intercept + slope / 2))
    true = truth(draw(rng, 500_000, *ENTITIES["independent"], intercept, slope), threshold)
    rows = draw(rng, trials * count, *ENTITIES[kind], intercept, slope)
    rows["trial"] = rows["entity"] // count
    entity = None if kind == "independent" else "entity"
    # Ten to a call, as a group may learn from the others how alike an entity's rows are.
    found = pd.concat(
        group_metrics(
            "y", "score", "trial", data=part, threshold=threshold, entity=entity
        ).to_frame()
        for _, part in rows.groupby(rows["trial"] // 10)
    )
    for name in FIGURES:
        low, high = found[[f"{name}_low", f"{name}_high"]].dropna().to_numpy().T
        yield kind, name, np.mean((low <= true[name]) & (true[name] <= high))


def main(trials=1000):
    rng = np.random.default_rng(0)
    settings = product((30, 100, 1000), ENTITIES, [(0, 1), (-2.3, 0.7), (-2, 3)])
    rows = [row for n, kind, task in settings for row in coverage(rng, trials, n, kind, *task)]
    table = pd.DataFrame(rows, columns=["entities", "figure", "covered"])
    lowest = table.pivot_table("covered", "entities", "figure", "min", sort=False)
    publish("coverage-scores", lowest.map("{:.1%}".format).reset_index())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
