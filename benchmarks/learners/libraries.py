"""The models `trees`, `mlp` and `linear` against the libraries that a user would call instead.

python -m benchmarks.learners.libraries DATA_FOLDER
"""

import logging
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, early_stopping
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, GroupKFold, GroupShuffleSplit, train_test_split
from sklearn.pipeline import make_pipeline, make_union

import holdfair as hf
from benchmarks.tables import publish

SEEDS = range(5)
ADULT_COLUMNS = [
    *("age", "workclass", "fnlwgt", "education", "education_num", "marital", "occupation"),
    *("relationship", "race", "sex", "capital_gain", "capital_loss", "hours", "country", "income"),
]


def adult(data, seed):
    reading = {"names": ADULT_COLUMNS, "skipinitialspace": True, "na_values": "?"}
    train = pd.read_csv(data / "adult/adult.data", **reading)
    test = pd.read_csv(data / "adult/adult.test", skiprows=1, **reading)
    return [t.assign(y=t.pop("income").str.startswith(">").astype(int)) for t in (train, test)]


def bank(data, seed):
    table = pd.read_csv(data / "bank/bank-full.csv", sep=";")
    table["y"] = (table["y"] == "yes").astype(int)
    return train_test_split(table, test_size=15_000, random_state=seed)


def hatecheck(data, seed):
    (file,) = (data / "hatecheck").glob("*.csv")
    table = pd.read_csv(file)
    table["y"] = (table["label_gold"] == "hateful").astype(int)
    splitter = GroupShuffleSplit(1, test_size=0.25, random_state=seed)
    return [table.iloc[rows] for rows in next(splitter.split(table, groups=table["templ_id"]))]


def ours(train, test, seed, **options):
    with TemporaryDirectory() as folder:
        options |= {"guide": "uniform", "label": "y", "seed": seed}
        run = hf.train_model(train, test=test, out=Path(folder, "run"), **options)
        return hf.predict(run, test)["probability_of_1"]


def on_table(train, test, seed):
    both = pd.concat([train, test]).drop(columns="y")
    both = both.astype(dict.fromkeys(both.select_dtypes(exclude="number"), "category"))
    inputs, tested = both[: len(train)], both[len(train) :]
    fitted, checked, labels, truth = train_test_split(
        inputs, train["y"], test_size=0.1, random_state=seed
    )
    stopped = LGBMClassifier(n_estimators=1000, random_state=seed, verbose=-1)
    stopped.fit(
        fitted, labels, eval_set=(checked, truth), callbacks=[early_stopping(20, verbose=0)]
    )
    models = {
        "LightGBM, defaults": LGBMClassifier(random_state=seed, verbose=-1).fit(inputs, train["y"]),
        "LightGBM, stopped early": stopped,
        "scikit-learn's boosting": HistGradientBoostingClassifier(random_state=seed).fit(
            inputs, train["y"]
        ),
    }
    scores = {name: model.predict_proba(tested)[:, 1] for name, model in models.items()}
    return scores | {
        f"`{model}`": ours(train, test, seed, model=model) for model in ("trees", "mlp")
    }


def on_text(train, test, seed):
    terms = make_union(
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True),
    )
    grid = {"logisticregression__C": [0.1, 1, 10, 100]}
    both = make_pipeline(terms, LogisticRegression(max_iter=1000))
    tuned = GridSearchCV(both, grid, cv=GroupKFold(3), scoring="neg_log_loss")
    texts = train["test_case"], train["y"]
    models = {
        "TF-IDF, defaults": make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(*texts),
        "TF-IDF of words and letters, tuned": tuned.fit(*texts, groups=train["templ_id"]),
    }
    scores = {name: model.predict_proba(test["test_case"])[:, 1] for name, model in models.items()}
    options = {"model": "linear", "text": "test_case", "inputs": "test_case", "entity": "templ_id"}
    return scores | {"`linear`": ours(train, test, seed, **options)}


def main(data):
    logging.getLogger("holdfair").setLevel(logging.ERROR)
    rows = []
    for title, read, compared in (
        ("Adult", adult, on_table),
        ("Bank Marketing", bank, on_table),
        ("HateCheck, split by template", hatecheck, on_text),
    ):
        for seed in SEEDS:
            train, test = read(data, seed)
            for name, scores in compared(train, test, seed).items():
                accuracy = np.mean((np.asarray(scores) > 0.5) == test["y"])
                rows.append((title, name, 100 * accuracy, roc_auc_score(test["y"], scores)))
    results = pd.DataFrame(rows, columns=["data", "model", "accuracy (%)", "AUC"])
    means = results.groupby(["data", "model"], sort=False).mean()
    cells = means.map("{:.2f}".format).assign(AUC=means["AUC"].map("{:.3f}".format))
    publish("libraries", cells.reset_index())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
