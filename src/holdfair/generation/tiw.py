"""Time-dependent weighting of the diffusion loss (Kim et al., 2024), and its classifier."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from holdfair.core.checkpoints import Checkpoint
from holdfair.core.devices import seeded
from holdfair.core.draws import resampled
from holdfair.core.errors import HoldfairError
from holdfair.core.seeds import Stream, derive
from holdfair.core.settings import Settings
from holdfair.generation.unet import Denoising, Noised
from holdfair.guided.batch import Batch
from holdfair.guided.feeds import Feed, Ids, on_host
from holdfair.guided.guides.base import Guide, Workbench
from holdfair.guided.holdout import Holdout, drawn_beside
from holdfair.guided.network_learner import fit_best

# Gives the logit that a noised row came from the holdout, from the row, its signal and its label.
Classifier = Callable[[Tensor, Tensor, Tensor | None], Tensor]
_WIDTH = 64
_PIXEL_SPREAD = 0.4
_CHECKED_SHARE = 0.15
# In nats. Checked losses this close differ by chance, while the ratios under heavy noise are still
# improving. So of two such checkpoints, the later one is kept.
_TOLERANCE = 0.003
_EXAMPLES = 32  # of each set
_cross_entropy = partial(F.binary_cross_entropy_with_logits, reduction="none")


class TimeWeighting(Guide):
    """Time-dependent importance weighting for diffusion (TIW-DSM; Kim et al., 2024).

    FairGen weighs clean rows, where the two sets may barely overlap. This weighs noised rows, which
    always do, and corrects the denoiser's target to match. Half of each batch is replaced by
    holdout rows: unlike FairGen, the model trains on the holdout itself, and may memorise a small
    one. A step adds a forward and backward pass of the classifier.
    """

    trains = ("generator",)

    def __init__(
        self, classifier: Classifier, holdout: Holdout, denoising: Denoising, groups: Any = None
    ) -> None:
        super().__init__(loss_fn=denoising, groups=groups)
        self._classifier, self.holdout, self._denoising = classifier, holdout, denoising

    @classmethod
    def for_run(cls, bench: Workbench) -> Self:
        assert isinstance(bench.loss_fn, Denoising)
        return cls(bench.noised_classifier(), bench.holdout(), bench.loss_fn, bench.groups)

    @classmethod
    def cost(cls, settings: Settings) -> float:
        return 1.2 * settings.steps

    def weights_and_target(self, noised: Noised) -> tuple[Tensor, Tensor]:
        """With `d` the classifier's probability: weight `2d`, and the score gains `grad log d`."""
        with torch.enable_grad(), torch.autocast(noised.noisy.device.type, enabled=False):
            noisy = noised.noisy.detach().requires_grad_()
            log_d = F.logsigmoid(self._classifier(noisy, noised.signal, noised.labels))
            (slope,) = torch.autograd.grad(log_d.sum(), noisy)
        return 2 * log_d.detach().exp(), noised.velocity - noised.spread / noised.signal * slope

    def batch_loss(self, model: nn.Module, batch: Batch) -> Tensor:
        half = (len(batch.rows) + 1) // 2
        held = drawn_beside(batch, self.holdout, self.tally.steps, half)
        both = batch.take(slice(half)).joined(held)
        noised = self._denoising.noise(both.data)
        weights, target = self.weights_and_target(noised)
        self.tally.add(batch.rows[:half], weights[:half])
        return (weights * self._denoising.error(model, noised, target)).mean()


def fit_noised_classifier(
    train: Feed,
    holdout: Feed,
    denoising: Denoising,
    classes: int,
    settings: Settings,
    holdout_weights: NDArray[np.float64] | None = None,
    checkpoint: Checkpoint | None = None,
) -> nn.Module:
    """The checkpoint is chosen on rows set aside, before the classifier memorises the holdout."""
    if min(len(train), len(holdout)) < 20:
        raise HoldfairError(
            "Time-dependent weighting needs 20 training and 20 holdout rows or more."
        )

    def loss_fn(model: nn.Module, pair: Any) -> Tensor:
        data = [torch.cat(sides) for sides in zip(*pair, strict=True)]
        images, noised = data[0], denoising.noise(data)
        logits = model(noised.noisy, noised.signal, noised.labels)
        is_held = (torch.arange(len(images)) >= len(images) // 2).to(logits)
        if model.training:
            sources = _source_probabilities(noised, images)
            # Weight by the effective number of sources, since a target over more is less noisy.
            losses = _cross_entropy(logits, sources @ is_held) / sources.square().sum(dim=1)
        else:
            losses = _cross_entropy(logits, is_held)
        return losses.view(2, -1).mean(dim=0)

    seed = derive(settings.seed, Stream.REFERENCE)
    rng = np.random.default_rng(seed)
    (train_checked, train_fitted), (held_checked, held_fitted) = (
        np.split(rng.permutation(len(feed)), [round(_CHECKED_SHARE * len(feed))])
        for feed in (train, holdout)
    )
    if holdout_weights is not None:  # after the split, so that no row is on both sides of it
        held_checked, held_fitted = (
            rng.permutation(rows[resampled(holdout_weights[rows], len(rows), seed)])
            for rows in (held_checked, held_fitted)
        )
    sides = (train, train_fitted), (holdout, held_fitted)
    with seeded(seed, train.device):  # a feed may augment
        examples = torch.cat([feed.batch(rows[:_EXAMPLES]).data[0] for feed, rows in sides]).cpu()
    optimiser: Any = {"batch_size": 64, "learning_rate": 8e-3, "precision": "float32"}
    steps = settings.reference_steps or 1500
    model, _ = fit_best(
        lambda: NoisedClassifier(examples, classes),
        _Pairs(train, holdout, train_fitted, held_fitted),
        _Pairs(train, holdout, train_checked, held_checked),
        loss_fn,
        replace(settings, seed=seed, steps=steps, reference_criterion="loss", **optimiser),
        checkpoint,
        _TOLERANCE,
    )
    return model.eval().requires_grad_(False)


def _source_probabilities(noised: Noised, images: Tensor) -> Tensor:
    """For each noised row, the chance that each clean row of the batch was its source.

    A noised row's chance of being held is the mean over its sources. That varies far less
    than the 0 or 1 of the truth, which drowns the faint signal that is left under heavy noise.
    """
    noisy, clean = noised.noisy.flatten(1), images.flatten(1)
    signal, spread = noised.signal.view(-1, 1), noised.spread.view(-1, 1)
    fit = (signal * noisy @ clean.T - signal**2 * clean.square().sum(dim=1) / 2) / spread**2
    if noised.labels is not None:
        fit = fit.masked_fill(noised.labels[:, None] != noised.labels, -torch.inf)
    return fit.softmax(dim=1)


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

    def batch(self, rows: Ids) -> Batch:
        rows = on_host(rows)
        ours = self.train.batch(self.train_rows[rows % len(self.train_rows)])
        held = self.holdout.batch(self.holdout_rows[rows % len(self.holdout_rows)])
        return Batch(ours.rows, (ours.data, held.data))


class NoisedClassifier(nn.Module):
    """Tells the two sets' noised images apart. It is smooth, as its gradient joins the target."""

    def __init__(self, examples: Tensor, classes: int) -> None:
        super().__init__()
        _, channels, side, _ = examples.shape
        self.mixture = _Mixture(examples, classes)
        self.level = nn.Sequential(nn.Linear(2, _WIDTH), nn.SiLU(), nn.Linear(_WIDTH, 3 * _WIDTH))
        self.label = nn.Embedding(max(classes, 1), 3 * _WIDTH)
        stride = 2 if side > 4 else 1
        self.layers = nn.ModuleList(
            nn.Conv2d(before, _WIDTH, 3, stride, padding=1) for before in (channels, _WIDTH, _WIDTH)
        )
        self.out = nn.Linear(_WIDTH, 1)
        nn.init.zeros_(self.label.weight)
        # From torch's smaller default the net starts almost linear, and is slow to tell apart two
        # sets with the same mean image.
        for layer in self.layers.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight)

    def forward(self, noisy: Tensor, signal: Tensor, labels: Tensor | None) -> Tensor:
        # Between two Gaussians the true logit is linear in this input, at every noise level. Its
        # gradient also vanishes with the signal, which keeps the denoiser's target bounded.
        x = noisy * signal / (1 - signal**2 + (_PIXEL_SPREAD * signal) ** 2)
        level = signal.flatten()
        shifts = self.level(torch.stack([level, (1 - level**2).sqrt()], dim=1))
        if labels is not None:
            shifts = shifts + self.label(labels)
        for layer, shift in zip(self.layers, shifts.chunk(3, dim=1), strict=True):
            x = F.silu(layer(x) + shift[:, :, None, None])
        return self.out(x.mean(dim=(2, 3)))[:, 0] + self.mixture(noisy, signal, labels)


class _Mixture(nn.Module):
    """The exact logit if both sets were mixtures of the same Gaussians, which start at real images.

    Under heavy noise, a network alone settles on the linear part of the answer, and so understates
    the ratios at just the levels where a sample's kind is decided.
    """

    def __init__(self, examples: Tensor, classes: int) -> None:
        super().__init__()
        self.centres = nn.Parameter(examples.flatten(1).clone())
        self.spread = nn.Parameter(torch.tensor(_PIXEL_SPREAD))
        self.held = nn.Parameter(torch.zeros(max(classes, 1), len(examples)))

    def forward(self, noisy: Tensor, signal: Tensor, labels: Tensor | None) -> Tensor:
        signal, sizes = signal.view(-1, 1), self.centres.square().sum(dim=1)
        fit = signal * noisy.flatten(1) @ self.centres.T - signal**2 * sizes / 2
        belonging = (fit / (1.001 - signal**2 + (self.spread * signal) ** 2)).softmax(dim=1)
        held = self.held if labels is None else self.held[labels]
        return (belonging * held.sigmoid()).sum(dim=1).logit(1e-6)
