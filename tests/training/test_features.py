import json

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import save_file

from holdfair.model.encoders.resnet import ResNet18


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    """A folder laid out like a timm model on the Hub."""
    folder = tmp_path_factory.mktemp("encoder")
    torch.manual_seed(0)
    save_file(ResNet18(3, 10, small_images=False).state_dict(), folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps({"architecture": "resnet18"}))
    return folder


@pytest.fixture
def data(tmp_path, make_bars, write_images):
    words = ["--label", "bar", "--steps", 100]
    for seed, name in enumerate(["train", "holdout"]):
        images, bars = make_bars(30, 30, seed)
        words += [f"--{name}", write_images(tmp_path / f"{name}.parquet", images, bar=bars)]
    return words


def test_a_head_learns_from_features_that_are_computed_once(
    cli, data, encoder, tmp_path, monkeypatch
):
    cli("train", *data, "--encoder", encoder, "--out", tmp_path / "run")
    monkeypatch.setattr("holdfair.model.encoders.features.MOST_UNCACHED", 0)
    monkeypatch.setattr(ResNet18, "stages", lambda *_: pytest.fail("features were computed again"))
    cli("predict", tmp_path / "run", tmp_path / "holdout.parquet", "--out", tmp_path / "p.csv")
    truth = pd.read_parquet(tmp_path / "holdout.parquet")["bar"]
    assert np.mean(pd.read_csv(tmp_path / "p.csv")["prediction"] == truth) > 0.95


@pytest.fixture
def sides_seen(monkeypatch):
    seen, stages = set(), ResNet18.stages
    monkeypatch.setattr(ResNet18, "stages", lambda net, x: seen.add(x.shape[-1]) or stages(net, x))
    return seen


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "side"),
    [(["fit"], 128), (["fit", "--encoder-size=40"], 40), (["train", "--model=linear"], 64)],
)
def test_a_run_predicts_at_the_size_that_it_learned_at(
    cli, data, encoder, sides_seen, tmp_path, monkeypatch, make_bars, write_images, words, side
):
    monkeypatch.setattr("holdfair.core.settings.DEFAULT_ENCODER", str(encoder))
    cli(*words, *data, "--out", tmp_path / "run")
    assert sides_seen == {side}
    sides_seen.clear()
    images, bars = make_bars(3, 3, 7)
    new = write_images(tmp_path / "new.parquet", images, bar=bars)
    cli("predict", tmp_path / "run", new, "--out", tmp_path / "p.csv")
    assert sides_seen == {side}


def test_a_reference_on_features_takes_the_encoders_size(
    cli, data, encoder, sides_seen, tmp_path, monkeypatch
):
    monkeypatch.setattr("holdfair.guided.references.fitting.DEFAULT_ENCODER", str(encoder))
    flags = "--reference-model=linear", "--encoder-size=40"
    cli("score", *data, *flags, "--out", tmp_path / "scores.parquet")
    assert sides_seen == {40}


def test_missing_weights_say_how_to_supply_them(cli, data, tmp_path):
    (tmp_path / "empty").mkdir()
    result = cli(
        "train", *data, "--encoder", tmp_path / "empty", "--out", tmp_path / "run", status=2
    )
    assert "hf download" in result.stderr
