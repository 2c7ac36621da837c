import json

import numpy as np
import pandas as pd
import pytest

import holdfair as hf


@pytest.fixture
def regions(tmp_path):
    """A holdout that nearly lacks the south, whose rule may be the north's or its reverse."""

    def table(north, south, seed, reversed_in_south):
        rng = np.random.default_rng(seed)
        is_south = np.arange(north + south) >= north
        score = rng.normal(size=len(is_south))
        return pd.DataFrame(
            {
                "score": score.round(3),
                "latitude": (rng.normal(size=len(score)) * 0.2 - is_south).round(3),
                "region": np.where(is_south, "south", "north"),
                "hired": ((score > 0) ^ (is_south & reversed_in_south)).astype(int),
            }
        )

    def write(reversed_in_south=True, train=600):
        sizes = {"train": (train, train), "holdout": (300, 0), "test": (400, 400)}
        for seed, (name, counts) in enumerate(sizes.items()):
            table(*counts, seed, reversed_in_south).to_csv(tmp_path / f"{name}.csv", index=False)
        files = ["--train", tmp_path / "train.csv", "--holdout", tmp_path / "holdout.csv"]
        return [*files, "--label", "hired", "--group", "region", "--steps", 200]

    return write


def south(document):
    return next(group for group in document["groups"] if group["group"] == "south")


def south_tpr(cli, data, out, *flags):
    cli("train", *data, "--test", out.parent / "test.csv", *flags, "--out", out)
    return south(json.loads((out / "metrics.json").read_text()))["tpr"]["value"]


@pytest.mark.slow
def test_the_forecast_foretells_the_harm_and_train_repairs_it_by_default(cli, regions, tmp_path):
    data = regions()
    forecast = south(json.loads(cli("audit", *data, "--forecast", "--json").stdout))["forecast"]
    harmed = south_tpr(cli, data, tmp_path / "none", "--repair", "none")
    repaired = south_tpr(cli, data, tmp_path / "auto")
    assert repaired > 0.9
    assert forecast["high"] < -0.1
    assert forecast["low"] <= harmed - repaired <= forecast["high"]


@pytest.mark.slow
def test_the_same_counts_get_no_forecast_of_harm_where_one_rule_holds_for_all(cli, regions):
    data = regions(reversed_in_south=False)
    group = south(json.loads(cli("audit", *data, "--forecast", "--json").stdout))
    assert group["status"] == "absent"
    assert abs(group["forecast"]["value"]) < 0.05


def test_too_few_rows_get_a_reason_in_place_of_a_forecast(cli, regions):
    data = regions(train=50)
    assert south(json.loads(cli("audit", *data, "--forecast", "--json").stdout))["forecast"] is None
    assert "No forecast" in cli("audit", *data, "--forecast").stdout


def test_a_stored_repair_trains_as_a_fresh_one_does_and_changes_no_file(cli, regions, tmp_path):
    data, stored = regions(), tmp_path / "repaired"
    before = {path: path.read_bytes() for path in tmp_path.glob("*.csv")}
    told = json.loads(cli("repair", *data, "--out", stored, "--json").stdout)
    assert {path: path.read_bytes() for path in before} == before
    assert hf.Reference.load(stored).repair == told["repair"]
    assert south(told["repair"])["borrowed_rows"] > 500

    runs = tmp_path / "reused", tmp_path / "fresh"
    south_tpr(cli, data, runs[0], "--reference", stored)
    south_tpr(cli, data, runs[1])
    pd.testing.assert_frame_equal(*(pd.read_parquet(run / "predictions.parquet") for run in runs))
    assert "already" in cli("repair", *data, "--out", stored, status=2).stderr


def test_the_pooled_guide_learns_what_only_the_holdout_shows(cli, regions, tmp_path):
    data = regions()
    train, holdout = tmp_path / "train.csv", tmp_path / "holdout.csv"
    data[1], data[3] = holdout, train  # now the training rows lack the south
    assert south_tpr(cli, data, tmp_path / "uniform", "--guide", "uniform") < 0.2
    assert south_tpr(cli, data, tmp_path / "pooled", "--guide", "pooled") > 0.8
