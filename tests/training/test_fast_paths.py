"""Each fast path against the plain one."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F

import holdfair as hf
from holdfair.core.devices import autocast
from holdfair.core.settings import Settings
from holdfair.core.split import Split
from holdfair.guided import loop
from holdfair.guided.descriptors import PatchEncoder
from holdfair.guided.feeds import SplitFeed
from holdfair.guided.losses import cross_entropy, losses_without_gradient
from holdfair.guided.network_learner import Network
from holdfair.guided.networks import build_classifier

CPU = torch.device("cpu")


@pytest.fixture
def split(make_bars):
    images, bars = make_bars(160, 160, seed=0)
    ids, labels = np.arange(320), (bars == "down").astype(np.int64)
    return Split(images[..., None], ids, ids.astype("u8"), labels, ("a", "d"), pd.DataFrame())


def trained(split, device=CPU, guide=None, **changes):
    feed = SplitFeed(split, device)
    model = loop.initialise(lambda: build_classifier("cnn", feed.sample(), 2), 0, device)
    list(loop.train(model, guide or hf.Uniform(), feed, replace(Settings(steps=3), **changes)))
    return model


def lazy_guide():
    values = np.random.default_rng(0).random(320, np.float32)
    return hf.RhoLoss(hf.Reference("irreducible_loss", values, "", ""), scoring="lazy")


def test_chunks_and_bfloat16_barely_move_the_scores_under_batch_norm(split):
    model, batch = trained(split), SplitFeed(split, CPU).batch(np.arange(320))
    plain = losses_without_gradient(cross_entropy, model, batch)
    with autocast(CPU, "bfloat16"):
        fast = losses_without_gradient(cross_entropy, model, batch, chunk=64)
    assert fast.dtype == torch.float32
    assert np.corrcoef(plain, fast)[0, 1] > 0.9


@pytest.mark.parametrize("stride", [1, 2])
def test_patch_features_by_convolution_equal_those_from_patches(stride):
    torch.manual_seed(0)
    images = torch.rand(6, 3, 13, 13) * 2 - 1
    encoder = PatchEncoder(images, atoms=4, grid=2, stride=stride)
    filters = encoder.filters[:4].flatten(1)

    def plain(images):
        patches = encoder._patches(images)[:, ::stride, ::stride]
        responses = (patches @ torch.cat([filters, -filters]).T - 1).relu().permute(0, 3, 1, 2)
        return F.adaptive_avg_pool2d(responses, 2).flatten(1).sqrt()

    expected = plain(images) + plain(images.flip(3))
    assert expected.mean() > 0.1
    torch.testing.assert_close(encoder(images)[:, :32], expected, atol=2e-3, rtol=0)


def test_training_goes_on_where_compilation_fails(split, monkeypatch):
    attempts = []

    def broken(graph, inputs):
        attempts.append(graph)
        raise RuntimeError("no compiler")

    real = torch.compile
    monkeypatch.setattr(torch, "compile", lambda model, **_: real(model, backend=broken))
    ours, plain = (trained(split, compile=choice).state_dict() for choice in (True, False))
    assert attempts
    torch.testing.assert_close(ours, plain)


def test_training_goes_on_as_it_would_have_where_the_backward_graph_fails(
    split, monkeypatch, caplog
):
    from torch._dynamo.backends.common import aot_autograd

    def broken(graph, inputs):
        raise RuntimeError("no compiler")

    torch.compiler.reset()  # or code that failed to compile before is not tried again
    backend = aot_autograd(fw_compiler=lambda graph, inputs: graph, bw_compiler=broken)
    real, guides = torch.compile, {True: lazy_guide(), False: lazy_guide()}
    monkeypatch.setattr(torch, "compile", lambda model, **_: real(model, backend=backend))
    ours, plain = (trained(split, guide=guides[c], compile=c).state_dict() for c in guides)
    assert "Compiling failed" in caplog.text
    torch.testing.assert_close(ours, plain)
    assert guides[True].tally.by_row().tolist() == guides[False].tally.by_row().tolist()


def test_only_our_own_models_are_compiled_unasked(split, monkeypatch):
    asked = []
    monkeypatch.setattr(loop, "compiled", lambda net, _, settings: asked.append(settings) or net)
    rows = torch.zeros(4, 2), torch.tensor([0, 1, 0, 1])
    hf.fit_reference(lambda: torch.nn.Linear(2, 2), rows, rows, steps=1)
    Network.for_run(Settings(steps=1), split).fit(split)
    assert [settings.compile for settings in asked] == [False, None]


@pytest.mark.slow
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_compiled_model_learns_what_a_plain_one_does(split, device):
    device = torch.device(device)
    inputs = SplitFeed(split, device).batch(np.arange(64)).data[0]
    fast, plain = (trained(split, device, lazy_guide(), compile=c)(inputs) for c in (True, False))
    torch.testing.assert_close(fast, plain, atol=0.05, rtol=0)


@pytest.mark.gpu
def test_rows_held_on_the_gpu_equal_rows_read_on_the_host(split):
    rows = np.array([5, 300, 5, 17])
    resident, read = (SplitFeed(split, torch.device(name)).batch(rows) for name in ("cuda", "cpu"))
    torch.testing.assert_close(resident.to("cpu").data, read.data)


@pytest.mark.gpu
def test_a_lazy_step_never_waits_for_the_gpu(split):
    device, guide = torch.device("cuda"), lazy_guide()
    model, feed = trained(split, device, guide, steps=25), SplitFeed(split, device, augment=True)
    batch = feed.batch(torch.arange(320, device=device))
    torch.cuda.set_sync_debug_mode("error")
    try:
        guide.loss(model, batch).backward()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert guide.tally.by_row().sum() == 26 * 32


def test_a_reference_on_patches_finds_wrong_labels(cli, tmp_path, make_bars, write_images):
    (images, bars), (held, held_bars) = make_bars(100, 100, 0), make_bars(30, 30, 1)
    bars[:20] = np.where(bars[:20] == "down", "across", "down")
    train = write_images(tmp_path / "train.parquet", images, bar=bars)
    holdout = write_images(tmp_path / "holdout.parquet", held, bar=held_bars)
    flags = ["--label", "bar", "--reference-model", "patches", "--reference-steps", 40]
    cli("score", "--train", train, "--holdout", holdout, *flags, "--out", tmp_path / "scores.csv")
    losses = pd.read_csv(tmp_path / "scores.csv")["irreducible_loss"]
    assert set(losses.nlargest(20).index) == set(range(20))
