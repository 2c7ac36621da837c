import json

import numpy as np
import pandas as pd
import pytest

QUICK = ["--steps", 20]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("guide", ["uniform", "rho-loss"])
def test_defaults_learn_a_small_table(cli, tables, tmp_path, guide):
    run, test = tmp_path / "run", tmp_path / "test.csv"
    cli(
        "train",
        *tables,
        "--test",
        test,
        "--guide",
        guide,
        "--steps",
        300,
        "--scoring",
        "exact",
        "--repair",
        "none",
        "--out",
        run,
    )
    metrics, record = (
        json.loads((run / name).read_text()) for name in ("metrics.json", "run.json")
    )
    assert metrics["accuracy"]["value"] > 0.96
    assert [group["group"] for group in metrics["groups"]] == ["north", "south"]
    assert {"format", "settings", "versions", "fingerprints"} <= set(record)
    assert (record["seconds"]["reference"] > 0) == (guide == "rho-loss")
    assert pd.read_parquet(run / "picks.parquet")["picks"].sum() == 300 * 32
    assert "north" in (run / "report.html").read_text()

    flags = ["--label", "label", "--prediction", "prediction", "--group", "region", "--json"]
    again = cli("metrics", run / "predictions.parquet", *flags, "--score", "probability_of_1")
    unworded = {"verdict": None, "threshold": None}
    assert json.loads(again.stdout) | unworded == metrics | unworded

    pd.read_csv(test).drop(columns=["hired", "region"]).to_parquet(tmp_path / "new.parquet")
    cli("predict", run, tmp_path / "new.parquet", "--out", tmp_path / "out.csv")
    stored = pd.read_parquet(run / "predictions.parquet")["prediction"].astype(int)
    assert pd.read_csv(tmp_path / "out.csv")["prediction"].tolist() == stored.tolist()


@pytest.mark.parametrize("model", [pytest.param("cnn", marks=pytest.mark.slow), "mlp"])
def test_images_are_learned(cli, tmp_path, make_bars, write_images, model):
    for seed, name in enumerate(["train", "validation", "test"]):
        images, bars = make_bars(50, 50, seed)
        write_images(tmp_path / "bars" / f"{name}-0.parquet", images, bar=bars)
    data = [
        word for role in ("train", "holdout", "test") for word in (f"--{role}", tmp_path / "bars")
    ]
    cli(
        "train", *data, "--label", "bar", "--model", model, "--steps", 60, "--out", tmp_path / "run"
    )
    cli("predict", tmp_path / "run", tmp_path / "bars", "--out", tmp_path / "out.parquet")
    assert np.mean(pd.read_parquet(tmp_path / "out.parquet")["prediction"] == bars) > 0.95


def test_a_seed_fixes_the_weights(cli, tables, tmp_path):
    for name, seed in {"a": 1, "b": 1, "c": 2}.items():
        cli("train", *tables, *QUICK, "--seed", seed, "--out", tmp_path / name)
    a, b, c = ((tmp_path / name / "model.safetensors").read_bytes() for name in "abc")
    assert a == b != c


def test_a_holdout_that_steered_gives_no_figure_and_one_that_did_not_does(cli, tables, tmp_path):
    assert "nothing shows how well" in cli("train", *tables, *QUICK, "--out", tmp_path / "a").stdout
    cli("decide", tmp_path / "a", "--recall", 0.8)
    steered = json.loads((tmp_path / "a/metrics.json").read_text())
    assert steered["measured_on"] is steered["accuracy"]["value"] is None
    assert {group["tpr"]["low"] for group in steered["groups"]} == {None}
    said = cli("train", *tables, *QUICK, "--guide", "uniform", "--out", tmp_path / "b").stdout
    assert "come from the holdout" in said
    assert "has no figures" in cli("compare", tmp_path / "a", tmp_path / "b", status=2).stderr


def test_scores_are_in_input_order_and_single_out_wrong_labels(cli, tables, tmp_path):
    train = pd.read_csv(tmp_path / "train.csv")
    wrong = train.index[(train.income - 50_000).abs() > 5000][::40]
    train.loc[wrong, "hired"] ^= 1
    train.to_csv(tmp_path / "train.csv", index=False)
    cli("score", *tables, "--guide", "rho-loss", "--steps", 200, "--out", tmp_path / "scores.csv")
    scores = pd.read_csv(tmp_path / "scores.csv")["irreducible_loss"]
    assert len(scores) == len(train)
    assert set(scores.nlargest(len(wrong)).index) == set(wrong)


def test_a_scored_reference_is_reused_but_not_for_other_rows(cli, tables, tmp_path, make_table):
    reference = tmp_path / "reference.parquet"
    cli("score", *tables, *QUICK, "--out", reference)
    cli("train", *tables, *QUICK, "--reference", reference, "--out", tmp_path / "reused")
    cli("train", *tables, *QUICK, "--repair", "none", "--out", tmp_path / "fitted")
    reused, fitted = (tmp_path / name / "model.safetensors" for name in ("reused", "fitted"))
    assert reused.read_bytes() == fitted.read_bytes()
    assert json.loads((tmp_path / "reused/run.json").read_text())["seconds"]["reference"] == 0

    make_table(600, seed=9).to_csv(tmp_path / "train.csv", index=False)
    result = cli("train", *tables, "--reference", reference, "--out", tmp_path / "other", status=2)
    assert "other training rows" in result.stderr


def test_a_folder_keeps_the_run_that_it_holds(cli, tables, tmp_path, make_table):
    out = ["--out", tmp_path / "run"]
    cli("train", *tables, *QUICK, *out)
    before = contents(tmp_path / "run")
    assert "already holds this run" in cli("train", *tables, *QUICK, *out).stderr
    assert "steps is 20, not 21" in cli("train", *tables, "--steps", 21, *out, status=2).stderr
    make_table(200, seed=9).to_csv(tmp_path / "holdout.csv", index=False)
    assert "differs in 'holdout'" in cli("train", *tables, *QUICK, *out, status=2).stderr
    assert contents(tmp_path / "run") == before


def test_no_input_is_overwritten(cli, tables, tmp_path):
    before = contents(tmp_path)
    assert "already holds" in cli("train", *tables, "--out", tmp_path, status=2).stderr
    assert "is an input" in cli("score", *tables, "--out", tmp_path / "train.csv", status=2).stderr
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("flags", "holdout", "cause"),
    [
        (["--group", "regoin"], None, "no column 'regoin'. Did you mean 'region'?"),
        (["--guide", "rho"], None, "Unknown guide 'rho'"),
        (["--model", "cnn"], None, "reads pixels"),
        (["--positive", "2"], None, "'2'"),
        (["--learning-rate", "1e30"], None, "Lower the learning rate"),
        (["--test", "nowhere.csv"], None, "does not exist"),
        ([], "income,noise,sector,region,hired\n", "has no rows"),
        ([], "income,noise,sector,region,hired\n1,1,farm,north,7\n", "the class '7'"),
        ([], "noise,sector,region,hired\n1,farm,north,1\n", "no column 'income'"),
    ],
)
def test_bad_input_names_its_cause_and_leaves_nothing(cli, tables, tmp_path, flags, holdout, cause):
    if holdout:
        (tmp_path / "holdout.csv").write_text(holdout)
    result = cli("train", *tables, *QUICK, *flags, "--out", tmp_path / "run", status=2)
    assert cause in result.stderr
    assert not (tmp_path / "run").exists()


def test_a_holdout_taken_from_the_training_rows_is_pointed_out(cli, tables, tmp_path):
    pd.read_csv(tmp_path / "train.csv")[:100].to_csv(tmp_path / "holdout.csv", index=False)
    result = cli("score", *tables, *QUICK, "--out", tmp_path / "scores.csv")
    assert "100 of the 100 holdout rows" in result.stderr
