"""A head is only as good as the features that it was trained on, so they must not change."""

import json
import shutil
from pathlib import Path

import huggingface_hub
import numpy as np
import pandas as pd
import pytest
import torch
import transformers

import holdfair as hf
from holdfair.model.encoders import EncoderRecipe, features
from holdfair.model.encoders.hub import pinned
from holdfair.model.encoders.sentences import SentenceEncoder
from holdfair.runs.saving import Outcome

RECIPE = """
format = 1
name = "reviews"
description = "Reviews."
seeds = [0]
[data]
source = "files"
train = "rows.csv"
test_share = 0.3
holdout_rows = 10
text = "review"
groups = ["side"]
[settings]
steps = 5
encoder = {encoder}
[experiments.only]
title = "Reviews"
label = "y"
skew = "side"
guides = ["uniform"]
train = {{ even = 1 }}
holdout = {{ even = 1 }}
"""


@pytest.fixture
def rows():
    words = np.random.default_rng(0).choice(["dull", "awful", "superb", "clever"], (60, 6))
    reviews = [" ".join(each) for each in words]
    return pd.DataFrame({"review": reviews, "y": words[:, 0] > "dull", "side": ["a", "b"] * 30})


@pytest.fixture
def train(rows, tmp_path):
    def run(encoder, out="run", **options):
        options = {"label": "y", "text": "review", "guide": "uniform", "steps": 20} | options
        return hf.train_model(rows, test=rows, out=tmp_path / out, encoder=encoder, **options)

    return run


@pytest.fixture
def as_release_1(monkeypatch):
    """Make something with release 1's features, and take from its record what that lacked."""

    def make(action, record):
        with monkeypatch.context() as patch:
            patch.setattr(features, "own_recipe", lambda *_: EncoderRecipe())
            action()
        stored = json.loads(record.read_text(encoding="utf-8"))
        stored = {key: value for key, value in stored.items() if "encoder_recipe" not in key}
        record.write_text(json.dumps(stored), encoding="utf-8")

    return make


def trained_on(run):
    return pd.read_parquet(run.file("predictions.parquet"))["confidence"]


def test_no_recipe_means_the_mean_of_256_tokens_whatever_the_settings(with_settings):
    name, text = with_settings("cls_token", 128, "query "), "dull film " * 100 + "superb " * 200
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    tokens = tokenizer(text, truncation=True, max_length=256, return_tensors="pt")
    mean = transformers.AutoModel.from_pretrained(name)(**tokens)[0].mean(dim=1)
    vectors, cut = SentenceEncoder(pinned(name), EncoderRecipe())([text])
    torch.testing.assert_close(vectors, mean / mean.norm())
    assert cut == 1


@pytest.mark.parametrize("model", ["head", "linear"])
def test_a_run_outlives_a_change_to_its_encoders_settings(with_settings, train, rows, model):
    run = train(with_settings("cls_token"), model=model)
    other = train(with_settings("max_tokens"), "other", model=model)
    assert not np.allclose(trained_on(run), trained_on(other), atol=1e-3)
    for each in run, other:
        np.testing.assert_allclose(hf.predict(each, rows)["confidence"], trained_on(each), 1e-5)


def test_an_unfinished_run_goes_on_with_its_features(with_settings, train, rows, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Outcome, "save", lambda *_: 1 / 0)
        train(with_settings("cls_token"), guide="rho-loss", holdout=rows[:18], repair="none")
    run = train(with_settings("max_tokens"), guide="rho-loss", holdout=rows[:18], repair="none")
    assert run.record.encoder_recipe.pooling == ("cls",)


@pytest.mark.parametrize("is_old", [False, True])
def test_a_studys_later_seeds_get_the_features_of_its_first(
    with_settings, rows, as_release_1, tmp_path, is_old
):
    rows.to_csv(tmp_path / "rows.csv", index=False)
    text = RECIPE.format(encoder=json.dumps(with_settings("cls_token")))
    (recipe := tmp_path / "recipe.toml").write_text(text, encoding="utf-8")

    def study(*changes):
        return hf.run_study(recipe, out=tmp_path / "s", data=tmp_path, overrides=changes, workers=1)

    as_release_1(study, tmp_path / "s/study.json") if is_old else study()
    shutil.rmtree(tmp_path / "encoder")
    with_settings("max_tokens")
    poolings = [
        hf.Run.open(each).record.encoder_recipe.pooling for each in study("seeds=[0,1]").folder
    ]
    assert poolings == [("mean",) if is_old else ("cls",)] * 2


def with_other_weights(name):
    """As when a model's makers train it again."""
    transformers.BertModel(transformers.AutoConfig.from_pretrained(name)).save_pretrained(name)
    return name


def test_a_run_and_the_cache_outlive_a_move_of_main(hub, with_settings, train, rows):
    first = hub.push(with_settings())
    run = train(hub.name, model="linear")
    second = hub.push(with_other_weights(with_settings()))
    later = train(hub.name, "later", model="linear")
    assert [each.record.encoder_recipe.revision for each in (run, later)] == [first, second]
    assert not np.allclose(trained_on(run), trained_on(later), atol=1e-3)
    hub.new_process()
    predicted = hf.predict(run, rows[::-1].reset_index(drop=True))  # which no cache holds
    np.testing.assert_allclose(predicted["confidence"][::-1], trained_on(run), 1e-4)
    assert hub.requests and all(first in path for path in hub.requests)


def test_a_run_refuses_a_folder_whose_weights_were_replaced(with_settings, train, rows):
    run = train(name := with_settings(), model="linear")
    with_other_weights(name)
    with pytest.raises(hf.HoldfairError, match="not those that this run was made with"):
        hf.predict(run, rows)


@pytest.mark.parametrize("is_offline", [False, True])
def test_a_failed_request_for_the_settings_is_an_error(
    hub, with_settings, train, tmp_path, monkeypatch, is_offline
):
    """Another program has cached the weights, and never asked for the settings."""
    hub.push(with_settings("cls_token"))
    huggingface_hub.hf_hub_download(hub.name, "model.safetensors")
    hub.failing = ["modules.json"]
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", is_offline)
    with pytest.raises(hf.HoldfairError, match="Cannot get"):
        train(hub.name)
    assert not (tmp_path / "run").exists()


def test_an_encoder_with_only_pickled_weights_is_not_sent_to_be_converted(
    hub, with_settings, train
):
    folder = Path(with_settings())
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    hub.push(folder)
    with pytest.raises(hf.HoldfairError, match="Pickled weights"):
        train(hub.name)
    assert hub.requests == [f"/api/models/{hub.name}"]
