"""Recipes whose training labels are real or biased, and whose holdouts are drawn by odds."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

import holdfair as hf
from holdfair.study.plan import plan, read_source
from holdfair.study.recipe import load_recipe

RECIPE = """
format = 1
name = "doubtful"
seeds = [0]
settings = { model = "linear" }

[data]
source = "files"
train = "rows.csv"
test_share = 0.2
inputs = ["x"]
groups = ["town"]
holdout_rows = 100

[experiments.towns]
title = "Towns"
label = "y"
positive = "yes"
skew = "town"
guides = ["uniform", "relabel"]
train = { crowd = "pool", biased = "pool", clean = "pool" }
labels.crowd = { file = "crowd.csv", column = "said" }
labels.biased = { group = "b", true = "yes", given = "no", share = 0.5 }
odds = true
holdout = { even = 1, skewed = { a = 30, b = 1 } }
holdout_rows = { skewed = 200 }
"""


@pytest.fixture
def folder(tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.normal(size=3000), "town": rng.choice(["a", "b"], 3000)})
    rows.assign(y=np.where(rows["x"] > 0, "yes", "no")).to_csv(tmp_path / "rows.csv", index=False)
    pd.DataFrame({"said": 1 * (rows["x"] > 0.5)}).to_csv(tmp_path / "crowd.csv", index=False)
    (tmp_path / "recipe.toml").write_text(RECIPE)
    return tmp_path


def planned(folder, *changes):
    recipe = load_recipe(str(folder / "recipe.toml"), changes)
    jobs, _ = plan(recipe, partial(read_source, place=folder))
    return {(trial.arm.train, trial.arm.holdout): job for trial, job in jobs.items()}


def test_only_the_training_rows_get_the_doubtful_labels(folder):
    jobs = planned(folder)
    crowd, biased, clean = (jobs[name, "skewed"] for name in ("crowd", "biased", "clean"))
    table = pd.read_csv(folder / "rows.csv")
    for split, edge in (crowd.train, 0.5), (crowd.holdout, 0), (crowd.test, 0), (clean.train, 0):
        np.testing.assert_array_equal(split.labels, table["x"][split.names["row"]] > edge)
    hidden = pd.Series(biased.train.labels != clean.train.labels)
    rates = hidden.groupby([clean.train.groups["town"], clean.train.labels], observed=True).mean()
    assert rates.tolist() == pytest.approx([0, 0, 0, 0.5], abs=0.08)
    assert (len(crowd.holdout), len(jobs["crowd", "even"].holdout)) == (200, 100)
    assert 0 < (crowd.holdout.groups["town"] == "b").sum() < 20


def test_labels_in_another_order_are_refused(folder):
    pd.read_csv(folder / "crowd.csv")[::-1].to_csv(folder / "crowd.csv", index=False)
    with pytest.raises(hf.HoldfairError, match="as if by chance"):
        planned(folder)


def test_the_study_runs_and_reports(folder):
    runs = hf.run_study(folder / "recipe.toml", data=folder, out=folder / "study", workers=1)
    assert len(runs) == 9
    assert "Every arm" in hf.write_report(folder / "study").read_text()
