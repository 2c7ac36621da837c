"""`auto` against `none` under a skewed holdout, with one set of defaults, on four data sets.

Usage: python -m benchmarks.repair.other_data DATA OUT

DATA holds `adult/adult.data` and `adult.test`, `bank/bank-full.csv` and `fairface32/`. Each study
goes in a folder under OUT, where a rerun finds it.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import pandas as pd

from benchmarks.tables import publish, with_ends
from holdfair.study.grid import Grid
from holdfair.study.recipe import Data, Experiment, Recipe, Variant, load_recipe
from holdfair.study.report.arms import variant_pairs
from holdfair.study.runner import run_recipe

NOISE, SEEDS = 0.2, (0, 1, 2, 3, 4)
ADULT_COLUMNS = [
    *("age", "workclass", "fnlwgt", "education", "education_num", "marital", "occupation"),
    *("relationship", "race", "sex", "capital_gain", "capital_loss", "hours", "country", "income"),
]


def digits(data, folder):
    demo = load_recipe("demo")
    experiment = demo.experiments["digits"]
    skewed = dict([*experiment.holdout.items()][-1:])
    experiment = replace(experiment, guides=("rho-loss",), holdout=skewed, audited_seeds=0)
    return demo.data, experiment, {"model": "mlp", "steps": 300}


def adult(data, folder):
    for name, junk in ("data", 0), ("test", 1):
        table = pd.read_csv(
            data / f"adult/adult.{name}", names=ADULT_COLUMNS, skiprows=junk, skipinitialspace=True
        )
        table["income"] = table["income"].str.removesuffix(".")
        table.to_csv(folder / f"{name}.csv", index=False)
    skewed = {"Male": 49, "Female": 1}
    return files("sex"), experiment_on("income", ">50K", "sex", skewed), {"model": "mlp"}


def bank(data, folder):
    table = pd.read_csv(data / "bank/bank-full.csv", sep=";").sample(frac=1, random_state=0)
    table[15_000:].to_csv(folder / "data.csv", index=False)
    table[:15_000].to_csv(folder / "test.csv", index=False)
    skewed = {"married": 98, "single": 1, "divorced": 1}
    return files("marital"), experiment_on("y", "yes", "marital", skewed), {"model": "mlp"}


def fairface(data, folder):
    source = data / "fairface32"
    for name, split in ("data", "train"), ("test", "val"):
        table = pd.read_csv(source / f"fairface_label_{split}.csv")[:24_000]
        table.to_csv(folder / f"{name}.csv", index=False)
    if not (archive := folder / "images.tar.gz").exists():
        archive.symlink_to((source / archive.name).resolve())
    skewed = dict.fromkeys(sorted(set(table["race"])), 1) | {"White": 94}
    return files("race"), experiment_on("gender", "Female", "race", skewed), {"model": "head"}


def files(group):
    return Data("files", (group,), holdout_rows=2000, train="data.csv", test="test.csv")


def experiment_on(label, positive, skew, skewed):
    holdouts, guides = {"skewed": skewed}, ("rho-loss",)
    return Experiment(
        skew, skew, {"all": "pool"}, holdouts, guides, label, positive, target="train"
    )


def change_by_repair(read, data, out, workers):
    (folder := out / read.__name__).mkdir(parents=True, exist_ok=True)
    rows, experiment, settings = read(data, folder)
    experiment = replace(experiment, variants={"auto": Variant("rho-loss", {"repair": "auto"})})
    settings |= {"repair": "none", "scoring": "exact"}
    rows = replace(rows, label_noise=NOISE)
    recipe = Recipe(1, folder.name, SEEDS, rows, {"skewed": experiment}, settings=settings)
    study = run_recipe(recipe, folder, folder / "study", __doc__.splitlines()[2], workers=workers)
    grid = Grid.of(study, "skewed")
    ((before, after),) = variant_pairs(grid)
    return {
        title: with_ends(grid.change(before, after, metric))
        for title, metric in (("accuracy", "accuracy"), ("maxFNR", "max_fnr"))
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    rows = [
        {"data": name} | change_by_repair(read, options.data, options.out, options.workers)
        for name, read in DATA_SETS.items()
    ]
    publish("repair-other-data", pd.DataFrame(rows))


DATA_SETS = {"digits": digits, "Adult": adult, "Bank Marketing": bank, "FairFace": fairface}

if __name__ == "__main__":
    main()
