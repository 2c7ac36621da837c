"""RHO-Loss's reference: each training row's loss under a model fitted on the holdout."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from holdfair.core.settings import Settings
from holdfair.guides.batch import Batch
from holdfair.guides.losses import LossFn, row_losses
from holdfair.guides.uniform import Uniform
from holdfair.training import loop
from holdfair.training.feeds import Feed
from holdfair.training.inference import map_rows
from holdfair.training.randomness import Stream, derive, probe_rows, seeded

_CHECKPOINTS = 12
_NOISE_RATES = np.array([0.001, 0.01, 0.03, 0.1, 0.2, 0.3, 0.4, 0.5])[:, None]


def irreducible_losses(
    make_model: Callable[[], nn.Module],
    train: Feed,
    holdout: Feed,
    loss_fn: LossFn,
    settings: Settings,
) -> tuple[NDArray[np.float32], dict[str, Any]]:
    """Fit on the holdout, and score with the checkpoint whose loss on training rows is lowest.

    The model never trains on those rows, so they are a fair test of it, and no test row is spent.
    """
    seed = derive(settings.seed, Stream.REFERENCE)
    settings = replace(settings, seed=seed, steps=settings.reference_steps or settings.steps)
    model = loop.initialise(make_model, seed, holdout.device)

    def losses(rows: NDArray[np.int64] | None) -> NDArray[np.float32]:
        def of_batch(batch: Batch) -> Tensor:
            return row_losses(loss_fn, model, batch)

        with seeded(seed, train.device):  # a user's loss or data set may be random
            return map_rows(of_batch, model, train, rows, "Scoring")

    # A small holdout is overfitted early, so early checkpoints lie closer together.
    steps = set(np.geomspace(settings.steps / 40, settings.steps, _CHECKPOINTS).round().tolist())
    probe = probe_rows(len(train), seed)
    chance = float(losses(probe).mean())
    best: dict[str, Any] = {}
    guide = Uniform(loss_fn=loss_fn)
    for step, _ in loop.train(model, guide, holdout, settings, pause_at=steps, title="Reference"):
        seen = losses(probe)
        loss = float(seen.mean()) if settings.checkpoint == "loss" else _robust(seen, chance)
        if not best or loss < best["loss"]:
            best, weights = {"step": step, "loss": loss}, copy.deepcopy(model.state_dict())
    model.load_state_dict(weights)
    return losses(None), best


def _robust(losses: NDArray[np.float32], chance: float) -> float:
    """The mean loss, if some best-fitting share of labels were random and had the loss `chance`.

    Wrong labels punish confidence, so on noisy rows the plain mean prefers a model that has barely
    begun to learn, and RHO-Loss then holds the learner down to its level.
    """
    losses = np.nan_to_num(losses, nan=np.inf)
    mixed = np.logaddexp(np.log1p(-_NOISE_RATES) - losses, np.log(_NOISE_RATES) - chance)
    return float(-mixed.mean(axis=1).max())
