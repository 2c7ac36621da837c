"""Fitting an auxiliary model, and keeping the checkpoint that does best on other rows."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import nn

from holdfair.core.settings import Settings
from holdfair.guides.losses import LossFn
from holdfair.guides.uniform import Uniform
from holdfair.parallel import process_group
from holdfair.training import loop
from holdfair.training.device import autocast
from holdfair.training.feeds import Feed
from holdfair.training.inference import losses_of
from holdfair.training.randomness import probe_rows
from holdfair.training.resuming import Checkpoint

_CANDIDATES = 12
_NOISE_RATES = np.array([0.001, 0.01, 0.03, 0.1, 0.2, 0.3, 0.4, 0.5])[:, None]


def fit_best(
    make_model: Callable[[], nn.Module],
    fitted: Feed,
    checked: Feed,
    loss_fn: LossFn,
    settings: Settings,
    checkpoint: Checkpoint | None = None,
) -> tuple[nn.Module, dict[str, Any]]:
    """The model, with the `step` at which it was chosen."""
    model = loop.initialise(make_model, settings.seed, fitted.device)
    probe, guide = probe_rows(len(checked), settings.seed), Uniform(loss_fn=loss_fn)
    # A small set is overfitted early, so early candidates lie closer together. No set is
    # overfitted before its rows come round again, so those candidates are not worth scoring.
    spaced = np.geomspace(settings.steps / 40, settings.steps, _CANDIDATES).round()
    steps = {*spaced[spaced * settings.batch_size > len(fitted)], settings.steps}
    training = loop.train(
        model, guide, fitted, settings, pause_at=steps, checkpoint=checkpoint, title="Reference"
    )
    if len(steps) == 1:
        list(training)
        return model, {"step": settings.steps}

    def probed() -> NDArray[np.float32]:
        # Alone, so that a random loss draws what it would in one process.
        with autocast(fitted.device, settings.precision), process_group.alone():
            return losses_of(model, loss_fn, checked, probe)

    chance = float(probed().mean())
    best, weights = (checkpoint.notes, checkpoint.kept) if checkpoint else ({}, {})
    for step, _ in training:
        seen = probed()
        loss = (
            float(seen.mean())
            if settings.reference_criterion == "loss"
            else robust_loss(seen, chance)
        )
        if not best or loss < best["loss"]:
            best.update(loss=loss, step=step)
            weights.update(copy.deepcopy(model.state_dict()))
    model.load_state_dict(weights)
    return model, {"step": best["step"]}


def robust_loss(losses: NDArray[np.float32], chance: float) -> float:
    """The mean loss, if some best-fitting share of labels were random and had the loss `chance`.

    Wrong labels punish confidence, so on noisy rows the plain mean prefers a model that has barely
    begun to learn, and RHO-Loss then holds the learner down to its level.
    """
    losses = np.nan_to_num(losses, nan=np.inf)
    mixed = np.logaddexp(np.log1p(-_NOISE_RATES) - losses, np.log(_NOISE_RATES) - chance)
    return float(-mixed.mean(axis=1).max())
