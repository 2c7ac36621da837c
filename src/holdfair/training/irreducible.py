"""RHO-Loss's reference: each training row's loss under a model fitted on the holdout."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import nn

from holdfair.core.settings import Settings
from holdfair.guides.losses import LossFn
from holdfair.training.checkpoints import fit_best
from holdfair.training.feeds import Feed
from holdfair.training.inference import losses_of
from holdfair.training.randomness import Stream, derive


def irreducible_losses(
    make_model: Callable[[], nn.Module],
    train: Feed,
    holdout: Feed,
    loss_fn: LossFn,
    settings: Settings,
) -> tuple[NDArray[np.float32], dict[str, Any]]:
    """The checkpoint is chosen on training rows, which it has not seen. No test row is spent."""
    model, chosen = fit_best(make_model, holdout, train, loss_fn, reference_settings(settings))
    return losses_of(model, loss_fn, train), chosen


def reference_settings(settings: Settings) -> Settings:
    seed = derive(settings.seed, Stream.REFERENCE)
    return replace(settings, seed=seed, steps=settings.reference_steps or settings.steps)
