"""Every guide and learner on a pretend CUDA and a pretend MPS device."""

import json
import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import holdfair as hf
from holdfair.commands.train import trainer_type
from holdfair.core.devices import Table, best_device
from holdfair.core.settings import MODELS, Settings
from holdfair.core.split import Split
from holdfair.guided import loop
from holdfair.guided.guides import shipped_guides
from holdfair.guided.job import Job
from holdfair.guided.networks import pooled
from holdfair.io.pixels import ImageShape
from holdfair.model.encoding import Encoding

pretend = runpy.run_path(Path(__file__).parents[1] / "pretend_device.py")["pretend"]
KINDS = pytest.mark.parametrize("kind", ["cuda", "mps"])
GUIDES = {name: {"guide": name} for name in shipped_guides()} | {
    "steered quotas": {"scoring": "exact", "steer": 0.5, "repair": "quotas"},
    "lazy floors": {"repair": "auto"},
    "repaired holdout": {"guide": "forml", "repair": "auto"},
    "tiw": {"guide": "tiw", "model": "unet", "width": 8},
}


@pytest.fixture(autouse=True)
def no_device_is_named(monkeypatch):
    monkeypatch.delenv("HOLDFAIR_DEVICE", raising=False)


@pytest.fixture
def prepare(make_bars):
    def split(rows, seed):
        images, bars = make_bars(rows // 2, rows // 2, seed)
        ids, labels = np.arange(rows), (bars == "down").astype(np.int64)
        groups = pd.DataFrame({"g": pd.Categorical.from_codes(ids % 3, ["a", "b", "c"])})
        digests = (ids + 1000 * seed).astype("u8")
        return Split(images[..., None], ids, digests, labels, ("0", "1"), groups)

    def prepare(**changes):
        usual = Settings(augment=True, steps=3, batch_size=6, keep=0.5, repair="none")
        settings = replace(usual, reference_steps=1, **changes)
        encoding = Encoding("y", ("0", "1"), image=ImageShape(8, 1))
        bench = trainer_type(settings)(Job(settings, encoding, split(48, 0), split(24, 1)))
        return *bench.guide_and_model(), bench.feed(bench.job.train, training=True), settings

    return prepare


@pytest.mark.parametrize("name", GUIDES)
def test_a_guide_trains_as_on_the_cpu_and_a_steady_step_never_waits(prepare, name, monkeypatch):
    monkeypatch.setattr("holdfair.guided.guides.base._CHECKED_BATCHES", 1)
    monkeypatch.setattr("holdfair.guided.guides.reducr._STEPS_APART", 1)

    def trained(device=None):
        guide, model, feed, settings = prepare(**GUIDES[name])
        for step, _ in loop.train(model, guide, feed, settings, pause_at={1}):
            if step == 1 and device:
                device.waits.clear()
        waits = dict(device.waits) if device else {}
        guide.load_state_dict(guide.state_dict())
        assert next(guide.finished(model).parameters()).shape
        return guide.tally.by_row(), next(model.parameters()).device.type, waits

    expected = trained()[0]
    for kind in "cuda", "mps":
        with pretend(kind) as device:
            picks, trained_on, waits = trained(device)
        assert trained_on == kind
        np.testing.assert_allclose(picks, expected, atol=1e-5)
        # The last step reads the loss. MPS is not trusted with a copy that does not block.
        unavoidable = ("loop.py", "upload") if kind == "mps" else ("loop.py",)
        assert sum(count for where, count in waits.items() if "loop.py" in where) == 2
        assert not [where for where in waits if not any(each in where for each in unavoidable)]


@pytest.mark.parametrize(("guide", "waits"), [("uniform", 0), ("balanced", 0), ("rho-loss", 3)])
def test_rows_too_large_for_the_device_wait_only_for_a_lazy_selection(prepare, guide, waits):
    with pretend("cuda", free_bytes=0) as device:
        guide, model, feed, settings = prepare(guide=guide)
        device.waits.clear()
        list(loop.train(model, guide, feed, settings))
    assert (
        sum(n for where, n in device.waits.items() if "feeds" in where and "down" in where) == waits
    )


def tiny_encoder(folder):
    from transformers import ResNetConfig, ResNetModel

    ResNetModel(ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1])).save_pretrained(
        folder
    )
    scaling = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    (folder / "preprocessor_config.json").write_text(json.dumps(scaling))
    return str(folder)


@KINDS
@pytest.mark.parametrize("model", MODELS)
def test_a_learner_makes_a_whole_run_and_uses_it(
    kind, model, tmp_path, make_table, make_bars, write_images
):
    options = {"label": "hired", "group": "region", "guide": "relabel"}
    rows = make_table(150, seed=0)
    generates = Settings(model=model).generates
    if model != "mlp" and MODELS[model].in_steps:
        images, bars = make_bars(25, 25, seed=0)
        side = 8 if generates else 20  # which does not pool evenly
        rows = write_images(tmp_path / "bars.parquet", images, bar=bars)
        options = {"label": "bar", "guide": "uniform", "image_size": side, "batch_size": 4}
    if model == "head":
        options["encoder"] = tiny_encoder(tmp_path / "encoder")
    if generates:
        options |= {"width": 8, "samples": 16, "sampling_steps": 1, "attribute_steps": 1}
    if MODELS[model].in_steps:
        options["steps"] = 1
    with pretend(kind) as device:
        run = hf.train_model(rows, split=(0.3, 0.3), model=model, out=tmp_path / "run", **options)
        if generates:
            hf.sample_images(run, count=2, out=tmp_path / "samples")
            assert len(list(tmp_path.glob("samples/**/*.png"))) >= 2
        else:
            assert hf.predict(run, rows)["confidence"].between(0.5, 1).all()
    assert bool(device.calls) == MODELS[model].in_steps == ("CPU" not in run.record.device)
    modes = {path.stat().st_mode for path in run.folder.rglob("*") if path.is_file()}
    assert len(modes) == 1  # whoever may read one file may read the weights


@KINDS
@pytest.mark.parametrize("scoring", ["exact", "lazy"])
def test_a_users_loop_loads_on_the_host_and_trains_on_the_device(kind, scoring):
    x = torch.randn(48, 3, generator=torch.Generator().manual_seed(0))
    rows, groups = (x, (x[:, 0] > 0).long()), ["a", "b"] * 24
    with pretend(kind):
        both = {"groups": groups, "holdout_groups": groups}
        reference = hf.fit_reference(
            lambda: nn.Linear(3, 2), rows, rows, steps=2, repair="quotas", **both
        )
        guide = hf.RhoLoss(reference, 0.25, scoring=scoring, groups=groups)
        model = nn.Linear(3, 2).to(best_device())
        for batch in guide.loader(rows, 16):
            guide.loss(model, batch).backward()
        assert guide.tally.by_group()["picks"].tolist() == [6, 6]


@KINDS
def test_the_pretend_device_objects_to_what_a_real_one_does(kind):
    with pretend(kind) as device:
        here, away = torch.arange(3), torch.arange(3, device=kind)
        for mistake in lambda: here + away, lambda: here[away], away[1:].numpy:
            with pytest.raises((RuntimeError, TypeError), match=f"device|{kind}"):
                mistake()
        Table(here)(away > 0)
        assert [where for where in device.waits if "index" in where]
        if kind == "mps":
            with pytest.raises(TypeError, match="float64"):
                away.double()


@pytest.mark.parametrize("sides", [(1, 1), (3, 7), (28, 5)])
def test_pooling_for_mps_equals_torchs(sides):
    images = torch.randn(2, 3, *sides, generator=torch.Generator().manual_seed(0))
    with pretend("mps"):
        found = pooled(images.to("mps"), 3).cpu()
    torch.testing.assert_close(found, F.adaptive_avg_pool2d(images, 3))


def test_a_named_device_is_used_or_refused(monkeypatch):
    with pretend("mps"):
        monkeypatch.setenv("HOLDFAIR_DEVICE", "cpu")
        assert best_device().type == "cpu"
        monkeypatch.setenv("HOLDFAIR_DEVICE", "cuda")
        with pytest.raises(hf.HoldfairError, match="can be mps or cpu"):
            best_device()
