"""Fitting an auxiliary model, and keeping the checkpoint that does best on other rows."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import nn

from holdfair.core.seeds import probe_rows
from holdfair.core.settings import Settings
from holdfair.guides.losses import LossFn, row_losses
from holdfair.guides.uniform import Uniform
from holdfair.learners.base import robust_loss
from holdfair.parallel import process_group
from holdfair.training import loop
from holdfair.training.device import autocast, seeded
from holdfair.training.feeds import Feed
from holdfair.training.inference import map_rows
from holdfair.training.resuming import Checkpoint

_CANDIDATES = 12


def fit_best(
    make_model: Callable[[], nn.Module],
    fitted: Feed,
    checked: Feed | None,
    loss_fn: LossFn,
    settings: Settings,
    checkpoint: Checkpoint | None = None,
) -> tuple[nn.Module, dict[str, Any]]:
    """The model, with the `step` at which it was chosen."""
    device, guide = fitted.device, Uniform(loss_fn=loss_fn)
    model = loop.initialise(make_model, settings.seed, device)
    # A small set is overfitted early, so early candidates lie closer together. No set is
    # overfitted before its rows come round again, so those candidates are not worth scoring.
    spaced = np.geomspace(settings.steps / 40, settings.steps, _CANDIDATES).round()
    steps = {*spaced[spaced * settings.batch_size > len(fitted)], settings.steps}
    training = loop.train(
        model, guide, fitted, settings, pause_at=steps, checkpoint=checkpoint, title="Reference"
    )
    if len(steps) == 1 or checked is None:
        list(training)
        return model, {"step": settings.steps}

    probe, losses = probe_rows(len(checked), settings.seed), partial(row_losses, loss_fn, model)

    def probed() -> NDArray[np.float32]:
        # Alone, so that a random loss draws what it would in one process, at every checkpoint.
        with autocast(device, settings.precision), process_group.alone(), seeded(0, device):
            return map_rows(losses, model, checked, probe, "Scoring")

    chance, is_plain = float(probed().mean()), settings.reference_criterion == "loss"
    best, weights = (checkpoint.notes, checkpoint.kept) if checkpoint else ({}, {})
    for step, _ in training:
        seen = probed()
        loss = float(seen.mean()) if is_plain else robust_loss(seen, chance)
        if not best or loss < best["loss"]:
            best.update(loss=loss, step=step)
            weights.update(copy.deepcopy(model.state_dict()))
    model.load_state_dict(weights)
    return model, {"step": best["step"]}
