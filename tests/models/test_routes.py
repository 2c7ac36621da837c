"""Each fast route gives float32's features, and a run does not depend on the machine's routes."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import save_file
from torch import nn

import holdfair as hf
from holdfair.core.settings import Settings
from holdfair.io.layout import Layout
from holdfair.io.reading import as_rows
from holdfair.model.encoders import features
from holdfair.model.encoders.hub import pinned
from holdfair.model.encoders.resnet import ResNet18, Winograd, fuse
from holdfair.model.encoders.sentences import SentenceEncoder
from holdfair.model.encoding import Encoding


@pytest.fixture
def machine(monkeypatch):
    """Pretend that the processor is fast at one route."""

    def become(route):
        kind = "AVX2" if route == "winograd" else "DEFAULT"
        monkeypatch.setenv("HOLDFAIR_DEVICE", "cpu")
        monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: kind)
        monkeypatch.setattr(features, "has_bfloat16", lambda _: route == "bfloat16")

    return become


@pytest.fixture
def resnet():
    """With BatchNorm's statistics away from their start, where folding would change nothing."""
    torch.manual_seed(0)
    network = ResNet18(3, 10, small_images=False)
    for norm in (each for each in network.modules() if isinstance(each, nn.BatchNorm2d)):
        for values in norm.weight, norm.bias, norm.running_mean, norm.running_var:
            values.data += torch.rand_like(values) / 2
    return network.eval()


@pytest.mark.parametrize("shape", [(2, 2), (4, 4), (7, 7), (5, 14)])
@torch.no_grad()
def test_winograds_convolution_is_the_direct_one(shape):
    torch.manual_seed(0)
    direct, x = nn.Conv2d(3, 5, 3, padding=1), torch.randn(2, 3, *shape)
    torch.testing.assert_close(Winograd(direct)(x), direct(x), atol=1e-4, rtol=0)


@pytest.mark.parametrize("winograd", [False, True])
@torch.no_grad()
def test_a_fused_network_is_the_same_function(resnet, winograd):
    expected = resnet(images := torch.randn(2, 3, 100, 100))
    fuse(resnet, winograd=winograd)
    kinds = [type(each) for each in resnet.modules()]
    assert nn.BatchNorm2d not in kinds and kinds.count(Winograd) == 9 * winograd
    torch.testing.assert_close(resnet(images), expected, atol=1e-4, rtol=0)


def assert_alike_elsewhere(machine, route, rows, tolerance, **options):
    machine(route)
    run = hf.fit_model(rows, test=rows, label="y", **options)
    assert run.record.encoder_recipe.route == route
    here = hf.predict(run, rows)["confidence"]
    machine("float32")
    assert 0 < (hf.predict(run, rows)["confidence"] - here).abs().max() < tolerance


@pytest.mark.parametrize(("route", "tolerance"), [("winograd", 1e-4), ("bfloat16", 0.05)])
def test_a_run_on_images_predicts_alike_without_its_route(
    machine, resnet, make_bars, write_images, tmp_path, route, tolerance
):
    (folder := tmp_path / "encoder").mkdir()
    save_file(resnet.state_dict(), folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps({"architecture": "resnet18"}), encoding="utf-8")
    images, bars = make_bars(10, 10, 0)
    rows = write_images(tmp_path / "rows.parquet", images, y=bars)
    options = {"encoder": str(folder), "encoder_size": 32, "out": tmp_path / "run"}
    assert_alike_elsewhere(machine, route, rows, tolerance, **options)


def test_a_run_on_text_predicts_alike_without_its_route(machine, bert, tmp_path):
    words = np.random.default_rng(0).choice(["dull", "awful", "superb", "clever"], (60, 3))
    rows = pd.DataFrame({"review": map(" ".join, words), "y": words[:, 0] > "dull"})
    options = {"text": "review", "encoder": str(bert), "out": tmp_path / "run"}
    assert_alike_elsewhere(machine, "bfloat16", rows, 0.05, **options)


def test_texts_keep_their_places_and_an_earlier_runs_stay_in_float32(machine, bert, monkeypatch):
    machine("bfloat16")
    monkeypatch.setattr(features, "_TEXTS_SORTED_TOGETHER", 7)
    rng, name = np.random.default_rng(0), str(bert)
    texts = [" ".join(rng.choice(["dull", "superb"], n)) for n in rng.integers(1, 600, 20)]
    rows = as_rows(pd.DataFrame({"text": texts}), "train", layout=Layout(text="text"))
    split = Encoding.fit(rows, None, (), Settings(encoder=name)).apply(rows)
    recipe = replace(features.own_recipe(split, name), route=None)
    encoder = SentenceEncoder(pinned(name), recipe)
    one_by_one = torch.cat([encoder([text])[0] for text in texts])
    np.testing.assert_allclose(
        features.embedded(split, name, recipe).inputs(), one_by_one, atol=1e-5
    )
