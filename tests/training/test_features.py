import json

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import save_file

from holdfair.models.resnet import ResNet18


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
    monkeypatch.setattr(ResNet18, "stages", lambda *_: pytest.fail("features were computed again"))
    cli("predict", tmp_path / "run", tmp_path / "holdout.parquet", "--out", tmp_path / "p.csv")
    truth = pd.read_parquet(tmp_path / "holdout.parquet")["bar"]
    assert np.mean(pd.read_csv(tmp_path / "p.csv")["prediction"] == truth) > 0.95


def test_missing_weights_say_how_to_supply_them(cli, data, tmp_path):
    (tmp_path / "empty").mkdir()
    result = cli(
        "train", *data, "--encoder", tmp_path / "empty", "--out", tmp_path / "run", status=2
    )
    assert "hf download" in result.stderr
