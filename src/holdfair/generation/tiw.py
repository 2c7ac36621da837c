"""The diffusion loss, and time-dependent weighting of it (Kim et al., 2024)."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from holdfair.core.settings import Settings
from holdfair.guided.batch import Batch
from holdfair.guided.guides.base import Guide, Workbench
from holdfair.guided.holdout import Holdout, drawn_beside

# Gives the logit that a noised row came from the holdout, from the row, its signal and its label.
Classifier = Callable[[Tensor, Tensor, Tensor | None], Tensor]


class Noised(NamedTuple):
    """`noisy = signal * image + spread * noise`. The scales broadcast against the images."""

    noisy: Tensor
    level: Tensor
    signal: Tensor
    spread: Tensor
    velocity: Tensor
    labels: Tensor | None


class Denoising:
    """The squared error in velocity at a random noise level, on `(images,)` or `(images, ids)`."""

    def __init__(self, alphas_cumprod: Tensor) -> None:
        self._kept = alphas_cumprod

    def __call__(self, model: nn.Module, data: Any) -> Tensor:
        noised = self.noise(data)
        return self.error(model, noised, noised.velocity)

    def noise(self, data: Any) -> Noised:
        images, labels = data[0], data[1] if len(data) > 1 else None
        self._kept = self._kept.to(images.device)
        level = torch.randint(len(self._kept), (len(images),), device=images.device)
        kept = self._kept[level].view(-1, 1, 1, 1)
        signal, spread, noise = kept.sqrt(), (1 - kept).sqrt(), torch.randn_like(images)
        noisy, velocity = signal * images + spread * noise, signal * noise - spread * images
        return Noised(noisy, level, signal, spread, velocity, labels)

    def error(self, model: nn.Module, noised: Noised, target: Tensor) -> Tensor:
        # On a CPU, GroupNorm is half as fast with channels last.
        guess = model(noised.noisy.contiguous(), noised.level, class_labels=noised.labels).sample
        return (guess.float() - target).square().flatten(1).mean(dim=1)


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
