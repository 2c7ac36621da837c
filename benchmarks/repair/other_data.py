"""`auto` against `none` and the baselines, with one set of defaults, on four data sets.

Usage: python -m benchmarks.repair.other_data DATA OUT

DATA holds `adult/adult.data` and `adult.test`, `bank/bank-full.csv` and `fairface32/`. Each study
goes in a folder under OUT, where a rerun finds it.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import pandas as pd

from holdfair.core.settings import Settings
from holdfair.guides.rho_loss import RhoLoss
from holdfair.metrics.wording import number, with_error
from holdfair.results.grid import Grid
from holdfair.results.recipe import Data, Experiment, Recipe, Variant
from holdfair.results.study import Arm
from holdfair.study.recipes import load_recipe
from holdfair.study.runner import run_recipe

NOISES = (0.0, 0.2, 0.4)
ADULT_COLUMNS = [
    *("age", "workclass", "fnlwgt", "education", "education_num", "marital", "occupation"),
    *("relationship", "race", "sex", "capital_gain", "capital_loss", "hours", "country", "income"),
]


def digits(data, folder):
    demo = load_recipe("demo")
    experiment = replace(demo.experiments["digits"], variants={})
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
    holdouts = {"representative": "pool", "skewed": skewed}
    guides = ("uniform", "rho-loss")
    return Experiment(
        skew, skew, {"all": "pool"}, holdouts, guides, label, positive, target="train"
    )


def study_of(name, data, out, noise, workers):
    (folder := out / name).mkdir(parents=True, exist_ok=True)
    rows, experiment, settings = DATA_SETS[name](data, folder)
    steps = round(RhoLoss.cost(Settings.resolve(settings, images=False)))
    variants = {
        "auto": Variant("rho-loss", {"repair": "auto"}),
        "holdout added": Variant("pooled", holdouts=("skewed",)),
        "equal compute": Variant("uniform", {"steps": steps}),
    }
    experiments = {name: replace(experiment, variants=variants, audited_seeds=2)}
    rows, settings = (
        replace(rows, label_noise=noise),
        settings | {"repair": "none", "scoring": "exact"},
    )
    recipe = Recipe(1, name, (0, 1, 2, 3, 4), rows, experiments, settings=settings)
    return run_recipe(
        recipe, folder, folder / f"noise-{noise}", __doc__.splitlines()[2], workers=workers
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--only", nargs="+", choices=DATA_SETS, default=list(DATA_SETS))
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    for name in options.only:
        for noise in NOISES:
            grid = Grid.of(study_of(name, options.data, options.out, noise, options.workers), name)
            for arm in grid.runs:
                print(name, noise, *figures(grid, arm), sep=" | ", flush=True)


def figures(grid: Grid, arm: Arm):
    yield from (arm.holdout or "none", arm.variant or arm.guide)
    yield from (with_error(grid.mean(arm, metric)) for metric in ("accuracy", "max_fnr"))
    if arm.variant == "auto":
        for metric in ("accuracy", "max_fnr"):
            change = grid.change(grid.unvaried(arm), arm, metric)
            ends = (number(end, sign="+") for end in (change.value, change.low, change.high))
            yield "{} ({} to {})".format(*ends)


DATA_SETS = {each.__name__: each for each in (digits, adult, bank, fairface)}

if __name__ == "__main__":
    main()
