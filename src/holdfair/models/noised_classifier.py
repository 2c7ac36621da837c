"""The classifier behind time-dependent weighting: is this noised row from the holdout?"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_WIDTH = 64
_PIXEL_SPREAD = 0.4


class NoisedClassifier(nn.Module):
    """Smooth throughout, since its gradient becomes part of the denoiser's target."""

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
    """The exact logit, were both sets mixtures of the same Gaussians. These start at some images.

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
