"""What holds for every guide."""

import copy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import holdfair as hf
from holdfair.commands.train import trainer_type
from holdfair.core.settings import Settings
from holdfair.core.split import Split
from holdfair.guided import loop
from holdfair.guided.guides import settings_read_by, shipped_guides
from holdfair.guided.job import Job
from holdfair.io.pixels import ImageShape
from holdfair.model.encoding import Encoding

CASES = {name: {"guide": name} for name in shipped_guides()} | {
    "exact": {"guide": "rho-loss", "scoring": "exact", "steer": 0.5, "repair": "quotas"},
    "tiw": {"guide": "tiw", "model": "unet", "width": 8, "reference_model": None},
}
CLASSIFIERS = [name for name, guide in shipped_guides().items() if "classifier" in guide.trains]


@pytest.fixture(scope="module", params=CASES)
def bench(request, make_bars):
    """A small CNN with BatchNorm, on three groups."""

    def split(rows, seed):
        images, bars = make_bars(rows // 2, rows // 2, seed)
        ids, labels = np.arange(rows), (bars == "down").astype(np.int64)
        groups = pd.DataFrame({"g": pd.Categorical.from_codes(ids % 3, ["a", "b", "c"])})
        return Split(images[..., None], ids, ids.astype("u8"), labels, ("0", "1"), groups)

    usual = Settings(
        model="cnn", augment=True, steps=6, batch_size=8, keep=0.5, repair="none", reference_steps=3
    )
    settings, encoding = (
        replace(usual, **CASES[request.param]),
        Encoding("y", ("0", "1"), image=ImageShape(8, 1)),
    )
    return trainer_type(settings)(Job(settings, encoding, split(60, 0), split(30, 1)))


def step(guide, model, bench, rows, seed):
    torch.manual_seed(seed)
    model.zero_grad()
    loss = guide.loss(model, bench.feed(bench.job.train, training=True).batch(rows))
    loss.backward()
    torch.optim.SGD(model.parameters(), 0.05).step()
    return loss


def test_a_seed_fixes_the_weights(bench):
    def weights(seed):
        guide, model = bench.guide_and_model()
        feed = bench.feed(bench.job.train, training=True)
        list(loop.train(model, guide, feed, replace(bench.settings, seed=seed)))
        return nn.utils.parameters_to_vector(each.contiguous() for each in model.parameters())

    first = weights(0)
    assert torch.equal(first, weights(0))
    assert not torch.equal(first, weights(1))


def test_a_setting_that_the_guide_does_not_list_changes_nothing(bench):
    changes = {"keep": 0.25, "scoring": "exact", "scoring_chunk": 2, "steer": 0.9, "strength": 9}
    changes |= {"repair": "resample", "reference_model": "mlp", "reference_criterion": "loss"}
    changes |= {"match_groups": False, "sharpen": True, "flatten": 0.5, "clip": 1.1}
    assert set(changes) == set(settings_read_by("one from another package"))
    for name in settings_read_by(bench.settings.guide):
        del changes[name]

    def weights(bench):
        guide, model = bench.guide_and_model()
        list(loop.train(model, guide, bench.feed(bench.job.train, training=True), bench.settings))
        return model.state_dict()

    changed = type(bench)(replace(bench.job, settings=replace(bench.settings, **changes)))
    torch.testing.assert_close(weights(changed), weights(bench), rtol=0, atol=0)


def test_a_restored_guide_goes_on_as_the_first_does(bench):
    (first, model), (second, _) = bench.guide_and_model(), bench.guide_and_model()
    for turn in range(3):
        step(first, model, bench, first.shortlist(torch.arange(16) + 8 * turn), turn)
    second.load_state_dict(first.state_dict())
    twin = copy.deepcopy(model)
    for guide, net in (first, model), (second, twin):
        step(guide, net, bench, guide.shortlist(torch.arange(32)), 9)
    torch.testing.assert_close(twin.state_dict(), model.state_dict(), rtol=0, atol=0)
    torch.testing.assert_close(
        second.state_dict(), first.state_dict(), rtol=0, atol=0, equal_nan=True
    )
    with pytest.raises(hf.HoldfairError, match="another guide's"):
        second.load_state_dict(hf.Uniform().state_dict())


@pytest.mark.parametrize("reduced", [False, True], ids=["float32", "bfloat16"])
def test_every_parameter_gets_a_gradient(bench, reduced):
    guide, model = bench.guide_and_model()
    with torch.autocast("cpu", enabled=reduced):
        loss = guide.loss(model, bench.feed(bench.job.train).batch(np.arange(16)))
    assert all(each.grad is None for each in model.parameters())
    loss.backward()
    assert all(
        each.grad.isfinite().all() and each.grad.any()
        for each in model.parameters()
        if each.ndim > 1
    )
    assert all(each.grad is not None for each in model.parameters())


def test_a_batch_may_lack_a_group(bench):
    guide, model = bench.guide_and_model()
    without_c = np.flatnonzero(np.arange(30) % 3 < 2)
    assert all(step(guide, model, bench, without_c, turn).isfinite() for turn in range(2))
    shares = guide.tally.by_group().set_index("group")["pick_share"]
    assert (shares["c"], shares.sum()) == (0, pytest.approx(1))


@pytest.mark.parametrize("broken", [0, 1], ids=["first step", "later step"])
def test_a_step_that_overflows_and_is_skipped_does_no_lasting_harm(bench, broken):
    guide, model = bench.guide_and_model()
    for turn in range(3):
        if turn == broken:
            wild = copy.deepcopy(model)
            nn.init.constant_(list(wild.parameters())[-1], torch.nan)
            assert step(guide, wild, bench, guide.shortlist(torch.arange(16)), turn).isnan()
        else:
            assert step(guide, model, bench, guide.shortlist(torch.arange(16)), turn).isfinite()
    state = guide.state_dict()
    state.pop("last.losses", None)  # where NaN stands for an unseen row
    assert [name for name in state if not state[name].isfinite().all()] == []


@pytest.mark.parametrize("guide", CLASSIFIERS)
def test_defaults_learn_an_ordinary_task(make_table, tmp_path, guide):
    run = hf.train_model(
        make_table(900, seed=0),
        out=tmp_path,
        split=(0.2, 0.3),
        label="hired",
        group="region",
        guide=guide,
        steps=120,
    )
    assert run.metrics["accuracy"]["value"] > 0.9
    assert hf.predict(run, make_table(5, seed=1)).shape == (5, 5)


def test_an_installed_guide_runs_in_a_study(cli, tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/reference/guides.md").read_text()
    (tmp_path / "outside.py").write_text(page.split("```python")[1].split("```")[0])
    (info := tmp_path / "outside-1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: outside\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[holdfair.guides]\neasiest = outside:Easiest\n")
    monkeypatch.syspath_prepend(tmp_path)
    changes = [
        "seeds=[0]",
        "settings.steps=10",
        "experiments.digits.guides=['easiest']",
        "experiments.digits.audited_seeds=0",
        "experiments.digits.variants.repaired.guide='uniform'",
    ]
    cli("study", "demo", *(f"--set={each}" for each in changes), "--out", tmp_path / "study")
    runs = [hf.Run.open(path) for path in tmp_path.glob("study/runs/*")]
    (ours,) = (run for run in runs if run.record.settings.guide == "easiest")
    assert pd.read_parquet(ours.folder / "picks.parquet")["picks"].sum() == 10 * 16
