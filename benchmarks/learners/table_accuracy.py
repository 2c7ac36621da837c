"""Default runs against gradient boosting: `python -m benchmarks.learners.table_accuracy DATA`.

DATA holds `adult/` and `bank/`. Both models get the same input columns and the same test rows.
Boosting also trains on the holdout.
"""

import logging
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier

import holdfair
from holdfair.metrics.seeds import Mean
from holdfair.metrics.wording import with_error

SEEDS = (0, 1, 2)
ADULT = [
    *("age", "workclass", "fnlwgt", "education", "education_num", "marital", "occupation"),
    *("relationship", "race", "sex", "capital_gain", "capital_loss", "hours", "country", "income"),
]


def adult(data):
    train, test = (
        pd.read_csv(data / f"adult/adult.{name}", names=ADULT, skiprows=junk, skipinitialspace=True)
        for name, junk in (("data", 0), ("test", 1))
    )
    return train, test.assign(income=test["income"].str.rstrip(".")), "income", ">50K", "sex"


def bank(data):
    table = pd.read_csv(data / "bank/bank-full.csv", sep=";").sample(frac=1, random_state=0)
    return table[15_000:], table[:15_000], "y", "yes", "marital"


def boosted(train, test, label, group, seed):
    inputs = pd.concat([train, test]).drop(columns=[label, group])
    inputs = inputs.astype(dict.fromkeys(inputs.select_dtypes(exclude="number"), "category"))
    model = HistGradientBoostingClassifier(random_state=seed).fit(
        inputs[: len(train)], train[label]
    )
    return model.score(inputs[len(train) :], test[label])


def guided(train, test, seed, **options):
    with TemporaryDirectory() as folder:
        run = holdfair.train_model(train, test=test, out=folder, split=0.1, seed=seed, **options)
        return run.metrics["accuracy"]["value"]


def main(data):
    logging.getLogger("holdfair").setLevel(logging.ERROR)
    for read in adult, bank:
        train, test, label, positive, group = read(data)
        ours = Mean.of(
            guided(train, test, s, label=label, positive=positive, group=group) for s in SEEDS
        )
        theirs = Mean.of(boosted(train, test, label, group, seed) for seed in SEEDS)
        print(
            f"{read.__name__}: holdfair {with_error(ours)}, boosting {with_error(theirs)}",
            flush=True,
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
