"""Trees and linear models, in every command."""

import json
import subprocess
import sys
from dataclasses import fields

import lightgbm
import numpy as np
import pandas as pd
import pytest

import holdfair as hf
from holdfair.core.options import TrainOptions
from holdfair.core.settings import Settings

RECIPE = """
format = 1
name = "learners"
seeds = [0]
data = { source = "digits", groups = ["digit"], holdout_rows = 100, train_rows = 300 }
settings = { model = "trees", rounds = 3 }

[experiments.digits]
title = "Three learners"
label = "digit"
skew = "digit"
guides = ["uniform", "pooled"]
train.balanced = 1
holdout.balanced = 1
variants.linear = { guide = "pooled", settings = { model = "linear" } }
variants.mlp = { guide = "uniform", settings = { model = "mlp", steps = 5 } }
"""


@pytest.fixture
def table():
    """The label turns on a missing value, and on one of 300 towns."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"town": rng.integers(300, size=9000), "pay": rng.normal(size=9000)})
    rows["y"] = 1 * ((rows["town"] % 2 == 0) | (absent := rng.random(9000) < 0.2))
    rows["joined"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(999, size=9000), "D")
    rows = rows.assign(town="t" + rows["town"].astype("str"), pay=rows["pay"].mask(absent))
    return rows.rename(columns={"pay": 'pay {"€": [net]}'})


@pytest.mark.parametrize("model", ["trees", "linear"])
def test_a_stored_model_reads_categories_and_gaps_as_in_training(model, table, tmp_path):
    run = hf.train_model(table[1000:], test=table[:1000], label="y", model=model, out=tmp_path)
    assert run.metrics["accuracy"]["value"] > 0.95
    stored = pd.read_parquet(run.file("predictions.parquet"))
    again = hf.predict(tmp_path, table[:1000].iloc[::-1, ::-1])
    np.testing.assert_allclose(again["probability_of_1"][::-1], stored["probability_of_1"], 1e-5)
    assert len(hf.predict(tmp_path, table[:1].assign(town="elsewhere"))) == 1


def test_trees_are_lightgbms_own_file_and_load_no_torch(tables, tmp_path):
    script = "import sys, holdfair.cli as c; c.main(standalone_mode=False); "
    script += "sys.exit('torch' in sys.modules)"
    words = ["train", *tables, "--model", "trees", "--out", tmp_path / "run"]
    subprocess.run([sys.executable, "-c", script, *words], check=True)
    booster = lightgbm.Booster(model_file=tmp_path / "run/model.txt")
    assert booster.feature_name() == ["0_income", "1_noise", "2_sector~0"]
    assert hf.Run.open(tmp_path / "run").history["fit"]["rounds"] == [booster.num_trees()]


def test_linear_reads_words_and_their_misspellings(tmp_path):
    rng = np.random.default_rng(0)
    moods = rng.choice(["wonderful", "dreadful"], 200)
    rows = pd.DataFrame({"note": [f"day {i} was {m}" for i, m in enumerate(moods)], "y": moods})
    options = {"label": "y", "text": "note", "split": True}
    run = hf.train_model(rows, model="linear", out=tmp_path / "run", **options)
    typed = pd.DataFrame({"note": ["so wonderfull", "dreadfull!", ""]})
    assert hf.predict(run, typed)["prediction"][:2].tolist() == ["wonderful", "dreadful"]
    with pytest.raises(hf.HoldfairError, match="Use --model linear, or add an --encoder"):
        hf.train_model(rows, model="trees", out=tmp_path / "trees", **options)


@pytest.mark.parametrize(
    ("guide", "north"), [("uniform", 0.2), ("pooled", 0.2), ("balanced", 0.5), ("fairgen", 0.8)]
)
def test_each_weighting_gives_the_groups_their_shares(guide, north, make_table, tmp_path):
    train = make_table(500, 0).assign(region=["north"] * 100 + ["south"] * 400)
    holdout = make_table(100, 1).assign(region=["north"] * 80 + ["south"] * 20)
    options = {"label": "hired", "group": "region", "repair": "none"}
    run = hf.train_model(train, holdout, model="trees", guide=guide, out=tmp_path, **options)
    weights = pd.read_parquet(run.file("picks.parquet"))["picks"]
    assert weights[:100].sum() / weights.sum() == pytest.approx(north)
    assert run.history["picks"]["pick_share"] == pytest.approx([north, 1 - north])


def test_pooling_learns_what_only_the_holdout_shows(make_table, tmp_path):
    train, holdout, test = (make_table(300, seed) for seed in range(3))
    sets, options = (train[train.sector == "farm"], holdout, test), {"model": "trees"}
    options |= {"label": "hired", "inputs": ["income", "noise"]}
    for each in sets[1:]:
        each["noise"] += 100 * (each.sector == "mill")
    alone, pooled = (
        hf.train_model(*sets, guide=guide, out=tmp_path / guide, **options).metrics["accuracy"]
        for guide in ("uniform", "pooled")
    )
    assert alone["value"] < 0.6 < 0.9 < pooled["value"]


@pytest.mark.parametrize("guide", ["rho-loss", "reweight", "group-dro"])
def test_a_guide_that_needs_steps_is_refused_before_any_work(guide, cli, tables, tmp_path):
    words = "--model", "linear", "--guide", guide, "--out", tmp_path / "run"
    message = cli("train", *tables, *words, status=2).stderr
    assert "Use one of uniform, pooled" in message
    assert "--reference-model linear" in message
    assert not (tmp_path / "run").exists()


def test_an_unused_setting_is_accepted_with_a_warning(cli, tables, tmp_path):
    words = "--model", "trees", "--steps", 5, "--solver", "ddpm", "--rounds", 7
    said = cli("train", *tables, *words, "--out", tmp_path / "run").stderr
    assert "--model trees with --guide uniform has no use for --steps, --solver." in said
    assert hf.Run.open(tmp_path / "run").history["fit"]["rounds"] == [7]
    assert "--rounds 7" in (tmp_path / "run/report.html").read_text().replace("<code>", "")


def test_trees_find_wrong_labels_and_guide_a_network(cli, tables, make_table, tmp_path):
    train = make_table(600, 0)
    train.loc[:59, "hired"] ^= 1
    train.to_csv(tmp_path / "train.csv", index=False)
    cli("repair", *tables, "--model", "trees", "--out", tmp_path / "repair")
    cli("train", *tables, "--reference-model", "trees", "--steps", 40, "--out", tmp_path / "run")
    repaired, used = (hf.Reference.load(tmp_path / name) for name in ("repair", "run"))
    np.testing.assert_array_equal(repaired.values, used.values)
    assert np.mean(used.values.argsort()[-60:] < 60) > 0.85
    picks = pd.read_parquet(tmp_path / "run/picks.parquet")["picks"]
    assert picks[:60].mean() < 0.3 * picks[60:].mean()


@pytest.mark.parametrize(("model", "guide"), [("linear", "rho-loss"), ("trees", "fairgen")])
def test_the_forecast_names_the_class_that_the_holdout_lacks(model, guide):
    rng = np.random.default_rng(0)

    def rows(*counts):
        y = np.repeat(np.arange(3), counts)
        return pd.DataFrame(1.5 * np.eye(3)[y] + rng.normal(size=(len(y), 3))).assign(y=y)

    options = {"label": "y", "model": model, "guide": guide, "target": "equal"}
    audit = hf.forecast_harm(rows(300, 300, 300), rows(140, 140, 3), **options)
    changes = [group.forecast.value for group in audit.groups]
    assert changes[2] < -0.1 < min(changes[:2])


def test_a_study_compares_learners(cli, tmp_path):
    (recipe := tmp_path / "learners.toml").write_text(RECIPE)
    runs = hf.run_study(recipe, out=tmp_path / "study", workers=1)
    settings = [hf.Run.open(folder).record.settings for folder in runs["folder"]]
    rates = {each.model: each.learning_rate for each in settings}
    assert rates == {"trees": 0.1, "linear": Settings.learning_rate, "mlp": 2e-3}
    assert "Every arm" in hf.write_report(tmp_path / "study").read_text()


def test_a_run_stores_a_newer_setting_only_where_it_is_set(cli, tables, tmp_path):
    cli("train", *tables, "--model", "linear", "--penalty", 2, "--out", tmp_path / "run")
    stored = json.loads((tmp_path / "run/run.json").read_text())["settings"]
    assert stored["penalty"] == 2
    assert "rounds" not in stored


def test_every_setting_is_a_typed_keyword():
    assert {each.name for each in fields(Settings)} <= set(TrainOptions.__annotations__)
