"""Fitting the classifier of noised rows that time-dependent weighting needs."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from holdfair.core.errors import HoldfairError
from holdfair.core.settings import Settings
from holdfair.guides.batch import Batch
from holdfair.guides.denoising import Denoising
from holdfair.models.noised_classifier import NoisedClassifier
from holdfair.training.checkpoints import fit_best
from holdfair.training.feeds import Feed
from holdfair.training.randomness import Stream, derive

_CHECKED_SHARE = 0.15
_cross_entropy = partial(F.binary_cross_entropy_with_logits, reduction="none")


@dataclass(frozen=True)
class _Pairs:
    """Each row is a training row and a holdout row together, which keeps every batch balanced."""

    train: Feed
    holdout: Feed
    train_rows: NDArray[np.int64]
    holdout_rows: NDArray[np.int64]

    @property
    def device(self) -> torch.device:
        return self.train.device

    def __len__(self) -> int:
        return max(len(self.train_rows), len(self.holdout_rows), 2000)

    def batch(self, rows: NDArray[np.int64]) -> Batch:
        ours = self.train.batch(self.train_rows[rows % len(self.train_rows)])
        held = self.holdout.batch(self.holdout_rows[rows % len(self.holdout_rows)])
        return Batch(ours.rows, (ours.data, held.data))


def fit_noised_classifier(
    train: Feed, holdout: Feed, denoising: Denoising, classes: int, settings: Settings
) -> nn.Module:
    """The checkpoint is chosen on rows set aside, before the classifier memorises the holdout."""
    if min(len(train), len(holdout)) < 20:
        raise HoldfairError(
            "Time-dependent weighting needs 20 training and 20 holdout rows or more."
        )

    def one_side(model: nn.Module, data: Any, is_held: bool) -> Tensor:
        noised = denoising.noise(data)
        logits = model(noised.noisy, noised.signal, noised.labels)
        truth = torch.full_like(logits, is_held)
        if not model.training:
            return _cross_entropy(logits, truth)
        # A noised row's chance is the mean of its clean sources' chances. Those vary far less than
        # the 0 or 1 of the truth, which drowns the faint signal that is left under heavy noise.
        clean = model(data[0], torch.ones_like(noised.signal), noised.labels)
        return _cross_entropy(clean, truth) + _cross_entropy(logits, clean.detach().sigmoid())

    def loss_fn(model: nn.Module, pair: Any) -> Tensor:
        return (one_side(model, pair[0], False) + one_side(model, pair[1], True)) / 2

    seed = derive(settings.seed, Stream.REFERENCE)
    rng = np.random.default_rng(seed)
    (train_checked, train_fitted), (held_checked, held_fitted) = (
        np.split(rng.permutation(len(feed)), [round(_CHECKED_SHARE * len(feed))])
        for feed in (train, holdout)
    )
    _, channels, side, _ = train.batch(train_checked[:1]).data[0].shape
    model, _ = fit_best(
        lambda: NoisedClassifier(channels, side, classes),
        _Pairs(train, holdout, train_fitted, held_fitted),
        _Pairs(train, holdout, train_checked, held_checked),
        loss_fn,
        replace(
            settings,
            seed=seed,
            steps=settings.reference_steps or 1500,
            batch_size=64,
            learning_rate=2e-3,
            precision="float32",
            checkpoint="loss",
        ),
    )
    return model.eval().requires_grad_(False)
