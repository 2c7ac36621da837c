"""`trees` against three libraries, each as it comes, on whole tables and on 200 of their rows.

python -m benchmarks.learners.tables DATA_FOLDER CACHE_FOLDER validation|test
"""

import logging
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from skrub import tabular_pipeline

import holdfair
from benchmarks.learners.libraries import adult, ours
from benchmarks.tables import publish

FEW_ROWS, SAMPLES = 200, 5
MOST_CATEGORIES = 255  # that scikit-learn's boosting takes


def tables(data):
    """Each with the column that names a row's person, if any."""
    stays = pd.read_parquet(data / "more/readmission.parquet").drop(columns="encounter_id")
    counts = list(stays.filter(regex="^num|^time_in"))
    stays = stays.astype(dict.fromkeys(counts, int))
    stays["y"] = (stays.pop("readmitted") == "<30").astype(int)
    yield "Readmissions", stays, "patient_nbr"
    yield "Adult", pd.concat(adult(data, 0), ignore_index=True), None
    bank = pd.read_csv(data / "bank/bank-full.csv", sep=";")
    yield "Bank Marketing", bank.assign(y=(bank["y"] == "yes").astype(int)), None


def problems(data):
    """Half of the people train, a fifth validate, and the rest test."""
    for title, table, entity in tables(data):
        people = pd.factorize(table[entity])[0] if entity else np.arange(len(table))
        draw = np.random.default_rng(0).random(len(table))[people]
        train, later = table[draw < 0.5], table[draw >= 0.5]
        is_test = draw[draw >= 0.5] >= 0.7
        for seed in range(SAMPLES):
            yield (
                f"{title}, 200 rows",
                seed,
                train.sample(FEW_ROWS, random_state=seed),
                later,
                is_test,
                entity,
            )
        yield title, 0, train, later, is_test, entity


def rivals(train, later, seed, entity):
    inputs, scored = (t.drop(columns=["y", *filter(None, [entity])]) for t in (train, later))
    words = list(inputs.select_dtypes(exclude="number"))
    inputs, scored = (t.fillna(dict.fromkeys(words, "?")) for t in (inputs, scored))
    common = {c: inputs[c].value_counts().index[:MOST_CATEGORIES] for c in words}

    def coded(table):
        return table.assign(
            **{c: pd.Categorical(table[c].where(table[c].isin(v)), v) for c, v in common.items()}
        )

    boosting = HistGradientBoostingClassifier(random_state=seed).fit(coded(inputs), train["y"])
    np.random.seed(seed)  # skrub's pipeline takes no seed
    pipeline = tabular_pipeline("classifier").fit(inputs, train["y"])
    quiet = {"verbose": False, "allow_writing_files": False, "thread_count": 1}
    cat = CatBoostClassifier(cat_features=words, random_seed=seed, **quiet).fit(inputs, train["y"])
    return pd.DataFrame(
        {
            "scikit-learn's boosting": boosting.predict_proba(coded(scored))[:, 1],
            "skrub": pipeline.predict_proba(scored)[:, 1],
            "CatBoost": cat.predict_proba(scored)[:, 1],
        }
    )


def main(data, cache, side):
    logging.getLogger("holdfair").setLevel(logging.ERROR)
    rows = []
    for title, seed, train, later, is_test, entity in problems(data):
        if not (path := cache / f"{title} {seed}.parquet").exists():
            rivals(train, later, seed, entity).to_parquet(path)
        kept = is_test == (side == "test")
        scores = pd.read_parquet(path)[kept]
        # The libraries get these codes as categories, though they look like numbers.
        codes = dict.fromkeys(train.filter(regex="^diag_|_id$"), "category")
        options = {"model": "trees", "entity": entity, "types": codes}
        scores["`trees`"] = ours(train, later[kept], seed, **options).to_numpy()
        with TemporaryDirectory() as out:
            flags = {"label": "y", "entity": entity, "types": codes, "seed": seed}
            run = holdfair.fit_model(train, quality="best", out=out, **flags)
            scores["`best`"] = holdfair.load(run).predict_proba(later[kept])[:, 1]
        aucs = {name: roc_auc_score(later["y"][kept], each) for name, each in scores.items()}
        rows.append({"data": title, **aucs})
    results = pd.DataFrame(rows).set_index("data")
    means = results.groupby("data", sort=False).mean()
    best = means.drop(columns=["`trees`", "`best`"]).idxmax(axis=1)
    leads = {t: results.loc[[t], "`trees`"] - results.loc[[t], best[t]] for t in means.index}
    cells = means.map("{:.3f}".format)
    cells["`trees`' lead over the best rival"] = [f"{lead.mean():+.3f}" for lead in leads.values()]
    cells["in the worst sample"] = [f"{x.min():+.3f}" if len(x) > 1 else "" for x in leads.values()]
    if side == "test":
        publish("tables", cells.reset_index())
    else:
        print(cells.to_string())


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3])
