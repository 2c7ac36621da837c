"""Thresholds for equal TPR, from a holdout with 100 rows of one group, against two libraries.

python -m benchmarks.learners.thresholds DATA [SEEDS]

Every method gets the scores of the same `fit`. It needs error-parity, which would bring an old
NumPy with it: `pip install cvxpy ecos && pip install --no-deps error-parity`.
"""

import logging
import sys
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from error_parity import RelaxedThresholdOptimizer
from fairlearn.postprocessing import ThresholdOptimizer
from sklearn.base import BaseEstimator

import holdfair as hf
from benchmarks.tables import publish

SCARCE, OTHERS, TESTED = 100, 1900, 0.3


class Scores(BaseEstimator):
    """A fitted model whose one input is its score."""

    def fit(self, *_):
        self.is_fitted_ = True
        return self

    def predict(self, rows):
        return np.asarray(rows)[:, 0]


def tables(data):
    parts = [("adult.data", 0), ("adult.test", 1)]
    adult = pd.concat(
        pd.read_csv(data / "adult" / name, header=None, skiprows=skip, skipinitialspace=True)
        for name, skip in parts
    )
    adult["y"] = adult.pop(14).str.startswith(">") * 1
    yield "Adult", adult.rename(columns={9: "group"}).rename(columns=str), "Female"
    bank = pd.read_csv(data / "bank/bank-full.csv", sep=";").rename(columns={"marital": "group"})
    yield "Bank Marketing", bank.assign(y=(bank["y"] == "yes") * 1), "single"


def drawn(table, scarce, labels, seed):
    rows = table.sample(frac=1, random_state=seed).reset_index(drop=True)
    test, rest = rows[: (cut := int(TESTED * len(rows)))], rows[cut:]
    is_scarce = rest["group"] == scarce
    holdout = pd.concat([rest[is_scarce][:SCARCE], rest[~is_scarce][:OTHERS]])
    train, (given, share) = rest.drop(holdout.index), labels
    is_changed = (train["group"] == scarce) & (
        np.random.default_rng(seed).random(len(train)) < share
    )
    return train.assign(y=train["y"].mask(is_changed, given)), holdout, test


def rivals(fitted, test, seed):
    """Each set has the columns `score`, `y` and `group`."""
    fairlearn = ThresholdOptimizer(
        estimator=Scores().fit(),
        constraints="true_positive_rate_parity",
        prefit=True,
        predict_method="predict",
    ).fit(fitted[["score"]], fitted["y"], sensitive_features=fitted["group"])
    yield (
        "Fairlearn",
        fairlearn.predict(test[["score"]], sensitive_features=test["group"], random_state=seed),
    )
    names = sorted(set(fitted["group"]))
    ours, theirs = (pd.Index(names).get_indexer(rows["group"]) for rows in (fitted, test))
    parity = RelaxedThresholdOptimizer(
        predictor=Scores().predict, constraint="true_positive_rate_parity", tolerance=0.0, seed=seed
    )
    parity.fit(fitted[["score"]].to_numpy(), fitted["y"].to_numpy(), group=ours)
    yield "error-parity", parity.predict(test[["score"]].to_numpy(), group=theirs)


def predictions(train, holdout, test, seed):
    with TemporaryDirectory() as folder:
        run = hf.fit_model(train, holdout, test, label="y", group="group", seed=seed, out=folder)
        shared = hf.predict(run, test)
        train, holdout, scored = (
            rows.assign(score=hf.predict(run, rows)["probability_of_1"].to_numpy(float))
            for rows in (train, holdout, test)
        )
        yield "one threshold", shared["prediction"].astype(int)
        yield "holdfair", hf.predict(hf.decide(run, equalise="tpr"), test)["prediction"].astype(int)
    for name, rows in ("the holdout", holdout), ("both sets", pd.concat([train, holdout])):
        yield from (
            (f"{rival}, on {name}", guesses) for rival, guesses in rivals(rows, scored, seed)
        )


def main(data, seeds=20):
    kinds, results = {"clean": (0, 0), "missed": (0, 0.5), "invented": (1, 0.2)}, []
    for name, table, scarce in tables(Path(data)):
        for kind, labels in kinds.items():
            for seed in range(int(seeds)):
                *_, test = sets = drawn(table, scarce, labels, seed)
                for method, guesses in predictions(*sets, seed):
                    found = hf.group_metrics(test["y"], guesses, test["group"])
                    figures = found.tprd.value, found.accuracy.value, found.tprd.floor
                    results.append((name, kind, method, *(100 * np.array(figures))))
    table = pd.DataFrame(results, columns=["data", "labels", "method", "gap", "accuracy", "floor"])
    cases = table.groupby(["data", "labels", "method"], sort=False)
    means = cases.mean().map("{:.1f}".format)
    cells = (means["gap"] + " / " + means["accuracy"]).unstack(sort=False)
    publish("thresholds", cells.reset_index())
    print(f"Chance alone gives gaps of:\n{table.groupby('data')['floor'].mean()}")
    print(f"The gaps' standard errors: {cases['gap'].sem().agg(['min', 'max']).round(1).tolist()}")


if __name__ == "__main__":
    logging.getLogger("holdfair").setLevel(logging.ERROR)
    warnings.simplefilter("ignore", FutureWarning)
    main(*sys.argv[1:])
