"""Reweighting and FORML against finite differences, in double precision."""

import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import holdfair as hf
from holdfair.guided import derivatives
from holdfair.guided.guides import forml
from holdfair.guided.networks import build_classifier

EPSILON = 1e-6


def loss_fn(model, data):
    return F.cross_entropy(model(data[0]), data[1], reduction="none")


@pytest.fixture(autouse=True)
def without_the_cast_to_float32(monkeypatch):
    monkeypatch.setattr(derivatives, "row_losses", lambda fn, model, batch: fn(model, batch.data))


@pytest.fixture(params=["mlp", "cnn", "attention"])
def problem(request):
    torch.manual_seed(0)
    x, y = torch.randn(12, 2, 4, 4).double(), torch.arange(12) % 3
    if request.param == "attention":
        block = nn.TransformerEncoderLayer(16, 2, 8, dropout=0, batch_first=True)
        model = nn.Sequential(nn.Flatten(2), block, nn.Flatten(), nn.Linear(32, 3))
    else:
        model = build_classifier(request.param, x, 3)
    rows = torch.arange(6)
    return model.double(), hf.Batch(rows, (x[:6], y[:6])), hf.Batch(rows, (x[6:], y[6:]))


def after_step(model, batch, row_weights, rate):
    model = copy.deepcopy(model)
    (row_weights * loss_fn(model, batch.data)).sum().backward()
    torch.optim.SGD(model.parameters(), rate).step()
    return model


def differences(function, at):
    steps = EPSILON * torch.eye(len(at)).double()
    return torch.stack(
        [(function(at + d) - function(at - d)).detach() / 2 / EPSILON for d in steps]
    )


def test_reweighting_follows_the_holdout_loss_after_a_step(problem):
    model, batch, held = problem
    expected = differences(
        lambda weights: loss_fn(after_step(model, batch, weights, 1.0), held.data).mean(),
        torch.zeros(6).double(),
    )
    _, products = hf.Reweight(held.data, loss_fn=loss_fn)._products(model, batch, held)
    torch.testing.assert_close(products, -expected, rtol=1e-4, atol=1e-7)


def test_forml_follows_the_gap_after_a_step(problem):
    model, batch, held = problem
    logits = torch.randn(6).double()

    def gap(losses):
        return losses[:3].mean() - losses[3:].mean()

    expected = differences(
        lambda at: gap(
            loss_fn(after_step(model, batch, at.softmax(0), forml.LOOK_AHEAD), held.data)
        ),
        logits,
    )
    groups = np.repeat(["a", "b"], 3)
    guide = hf.Forml(hf.Holdout.of(held.data, groups), groups, loss_fn=loss_fn)
    _, meta = guide._meta_gradient(model, batch, logits, held, gap)
    torch.testing.assert_close(meta, expected, rtol=1e-4, atol=1e-8)


@pytest.mark.parametrize("problem", ["cnn"], indirect=True)
def test_batch_norm_learns_from_the_training_rows_alone(problem):
    model, batch, held = problem
    plain = copy.deepcopy(model)
    plain(batch.data[0])
    hf.Reweight(held.data, loss_fn=loss_fn)._products(model, batch, held)
    torch.testing.assert_close(model.state_dict(), plain.state_dict())


def test_a_layer_without_forward_derivatives_is_named():
    class Opaque(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x.clone())
        backward = staticmethod(lambda ctx, slope: slope)

    rows = torch.randn(4, 2), torch.tensor([0, 1, 0, 1])
    guide = hf.Reweight(rows, loss_fn=lambda model, data: Opaque.apply(loss_fn(model, data)))
    with pytest.raises(hf.HoldfairError, match="forward-mode"):
        guide.loss(nn.Linear(2, 2), hf.Batch(torch.arange(4), rows))
