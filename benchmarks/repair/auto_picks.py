"""Each group's share of RHO-Loss's selected rows under `--repair auto`, and why it fails on TREC.

python -m benchmarks.repair.auto_picks DATA
"""

import logging
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import holdfair as hf
from benchmarks.repair.other_data import ADULT_COLUMNS

SEEDS = range(3)
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


def tables(data):
    """Each with its options, and the group, half of whose positives the biased copy hides."""
    adult = pd.read_csv(data / "adult/adult.data", names=ADULT_COLUMNS, skipinitialspace=True)
    yield "Adult", adult, {"label": "income", "positive": ">50K", "group": "sex"}, "Female"
    bank = pd.read_csv(data / "bank/bank-full.csv", sep=";")
    yield "Bank Marketing", bank, {"label": "y", "positive": "yes", "group": "marital"}, "single"
    cases = pd.read_csv(data / "hatecheck/test_suite_cases.csv")
    options = {"label": "label_gold", "positive": "hateful", "group": "target_ident"}
    yield (
        "HateCheck",
        cases,
        options | {"text": "test_case", "inputs": "test_case", "steps": 300},
        "women",
    )


def trained(train, holdout, test=None, **options):
    with TemporaryDirectory() as folder:
        run = hf.train_model(train, holdout, test, out=Path(folder) / "run", **options)
        picks = pd.read_parquet(run.file("picks.parquet"))["picks"].to_numpy()
        return picks / picks.sum(), run.metrics["accuracy"]["value"], run.record.reference


def least_served(table, options, wronged, hidden, seed):
    """The least of the groups' shares of the selected rows, over their shares of the rows."""
    table, label = table.sample(frac=1, random_state=seed), options["label"]
    holdout, train = table[: len(table) // 10], table[len(table) // 10 :].copy()
    negative = next(each for each in table[label] if each != options["positive"])
    is_hidden = np.random.default_rng(seed).random(len(train)) < hidden
    train.loc[is_hidden & (train[options["group"]] == wronged), label] = negative
    picks, _, _ = trained(train, holdout, seed=seed, **options)
    groups = train[options["group"]].fillna("none").to_numpy()
    return len(train) * pd.Series(picks).groupby(groups).mean().min()


def on_trec(data, repair, seed):
    """The accuracy, and the share of the selected rows whose label is wrong."""
    rows, test = (pd.read_parquet(data / f"trec/{role}.parquet") for role in ("train", "test"))
    holdout = pd.read_parquet(data / "trec/dev.parquet").sample(150, random_state=seed)
    options = {
        "label": "clean",
        "text": "text",
        "inputs": "text",
        "encoder": ENCODER,
        "seed": seed,
        "repair": repair,
    }
    picks, accuracy, reference = trained(rows.assign(clean=rows["noisy"]), holdout, test, **options)
    print(*reference.get("repair", {}).get("reasons", [])[1:2], file=sys.stderr)
    return accuracy, picks @ (rows["noisy"] != rows["clean"])


if __name__ == "__main__":
    logging.getLogger("holdfair").setLevel(logging.ERROR)
    folder = Path(sys.argv[1])
    for name, *case in tables(folder):
        for hidden in 0, 0.5:
            least = min(least_served(*case, hidden, seed) for seed in SEEDS)
            print(f"{name}, {hidden:.0%} hidden: every group gets {least:.2f} of its due or more")
    for repair in "none", "auto":
        accuracy, wrong = np.mean([on_trec(folder, repair, seed) for seed in SEEDS], axis=0)
        print(f"TREC, {repair}: accuracy {accuracy:.1%}; {wrong:.0%} of selected labels are wrong")
