"""The diffusion loss, with one value for each image."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn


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
