"""Checked on a mixture of two Gaussians, whose noised densities and scores have closed forms."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.distributions import Normal
from torch.utils.data import TensorDataset

from holdfair.core.settings import Settings
from holdfair.generation.tiw import TimeWeighting, fit_noised_classifier
from holdfair.generation.unet import Denoising, Noised, build_scheduler
from holdfair.guided.feeds import DatasetFeed
from holdfair.guided.network_learner import fit_best

CENTRE, SPREAD = 0.6, 0.15
TRAIN, HOLDOUT = 0.1, 0.5  # the share of the right-hand component


def log_density(x, signal, right):
    scale = (signal**2 * SPREAD**2 + 1 - signal**2).sqrt()
    sides = [Normal(sign * CENTRE * signal, scale).log_prob(x) for sign in (-1, 1)]
    return torch.logaddexp(np.log(1 - right) + sides[0], np.log(right) + sides[1]).flatten()


def true_logit(x, signal, labels=None):
    return log_density(x, signal, HOLDOUT) - log_density(x, signal, TRAIN)


def draw(rows, right):
    sign = torch.where(torch.arange(rows) < right * rows, 1.0, -1.0)
    return (sign * CENTRE + SPREAD * torch.randn(rows)).view(-1, 1, 1, 1)


def learned_velocity_error(classifier, signal):
    """How far the best denoiser under the guide's loss is from the holdout's own."""
    torch.manual_seed(0)
    clean = torch.cat([draw(200_000, TRAIN), draw(200_000, HOLDOUT)])
    signal, noise = torch.full_like(clean, signal), torch.randn_like(clean)
    spread = (1 - signal**2).sqrt()
    noisy = signal * clean + spread * noise
    noised = Noised(noisy, None, signal, spread, signal * noise - spread * clean, None)
    weights, target = TimeWeighting(classifier, None, None).weights_and_target(noised)

    x = noisy.clone().requires_grad_()
    (score,) = torch.autograd.grad(log_density(x, signal, HOLDOUT).sum(), x)
    ideal = -spread / signal * (score + noisy)
    bins = torch.bucketize(noisy.flatten(), torch.linspace(-1, 1, 9))
    error = torch.bincount(bins, weights * (target - ideal).flatten()) / torch.bincount(
        bins, weights
    )
    right = (weights * (noisy.flatten() > 0)).sum() / weights.sum()
    return error.abs().max().item(), right.item()


@pytest.mark.parametrize("signal", [0.3, 0.7, 0.9])
def test_with_the_true_classifier_the_loss_is_least_at_the_holdouts_score(signal):
    error, right = learned_velocity_error(true_logit, signal)
    assert error < 0.02
    assert right == pytest.approx(HOLDOUT, abs=0.005)
    unguided, _ = learned_velocity_error(lambda x, *_: 0 * x.flatten(), signal)
    assert unguided > 0.15


@pytest.mark.slow
def test_the_fitted_classifier_is_near_the_true_one():
    torch.manual_seed(0)
    cpu = torch.device("cpu")
    feeds = [DatasetFeed(TensorDataset(draw(3000, share)), cpu) for share in (TRAIN, HOLDOUT)]
    settings = Settings(reference_steps=600)
    fitted = fit_noised_classifier(
        *feeds, Denoising(build_scheduler(settings).alphas_cumprod), 0, settings
    )
    x = torch.tensor([-0.6, -0.4, 0.4, 0.6]).view(-1, 1, 1, 1)
    for level in (0.05, 0.6, 0.95):
        signal = torch.full_like(x, level)
        truth = true_logit(x, signal).sigmoid()
        torch.testing.assert_close(fitted(x, signal, None).sigmoid(), truth, atol=0.06, rtol=0)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_under_heavy_noise_it_finds_a_ratio_that_is_far_from_linear(make_bars, seed):
    """Bars are a mixture of 12 images. A classifier that stays linear has slopes near 0.6."""
    torch.manual_seed(seed)
    bars = torch.full((12, 8, 8), 9.5 / 127.5 - 1)
    for place in range(6):
        bars[place, place + 1] = bars[6 + place, :, place + 1] = 1
    images = make_bars(1000, 1000, 2 * seed)[0], make_bars(800, 200, 2 * seed + 1)[0]
    sets = (TensorDataset(torch.tensor(each)[:, None] / 127.5 - 1) for each in images)
    feeds = [DatasetFeed(each, torch.device("cpu")) for each in sets]
    denoising = Denoising(build_scheduler(Settings()).alphas_cumprod)
    fitted = fit_noised_classifier(*feeds, denoising, 0, Settings(seed=seed))
    for signal in 0.2, 0.3, 0.4:
        spread = (1 - signal**2) ** 0.5
        x = signal * bars[torch.randint(12, (2000,))] + spread * torch.randn(2000, 8, 8)
        fit = Normal(signal * bars, spread).log_prob(x[:, None]).sum(dim=(2, 3))
        truth = (0.4 + 1.2 * fit.softmax(dim=1)[:, :6].sum(dim=1)).log()
        logits = fitted(x[:, None], torch.full((2000, 1, 1, 1), signal), None)
        slope = torch.stack([truth, logits]).cov()[0, 1] / truth.var()
        assert slope.item() == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("tolerance", [0, 0.1, 1])
def test_the_last_checkpoint_within_the_tolerance_is_kept(tolerance):
    """A bias climbs from 0 to 1 at 0.01 a step, and the checked loss is its distance from 0.2."""

    def make_model():
        nn.init.zeros_((model := nn.Linear(1, 1)).bias)
        return model

    def distance(model, data):
        return (model.bias - data[0]).abs()

    cpu = torch.device("cpu")
    feeds = [DatasetFeed(TensorDataset(torch.full((2,), aim)), cpu) for aim in (9.0, 0.2)]
    steady = {"learning_rate": 0.01, "learning_rate_decay": "none", "weight_decay": 0}
    settings = Settings(steps=100, reference_criterion="loss", **steady)
    model, chosen = fit_best(make_model, *feeds, distance, settings, tolerance=tolerance)
    assert chosen["step"] == {0: 19, 0.1: 26, 1: 100}[tolerance]  # of 13, 19, 26, 37 and so on
    assert model.bias.item() == pytest.approx(chosen["step"] / 100, abs=1e-4)
