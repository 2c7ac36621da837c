"""Image features with nothing to download: a dictionary of whitened patches (Coates et al., 2011).

On small images they tell groups apart better than ImageNet encoders do, at a fraction of the cost.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_PATCH = 5
_LARGEST_SIDE = 32
_FITTED_PATCHES = 50_000


class PatchEncoder(nn.Module):
    """Learns `atoms` patterns from `images`, then reports where on a `grid` each one appears."""

    filters: Tensor

    def __init__(self, images: Tensor, atoms: int, grid: int) -> None:
        super().__init__()
        self.grid = grid
        self.contrast_floor = 0.004 * float(
            images.var()
        )  # keeps flat patches from amplifying noise
        patches = self._patches(_resized(images)).flatten(0, 2)
        generator = torch.Generator().manual_seed(0)
        patches = patches[torch.randint(len(patches), (_FITTED_PATCHES,), generator=generator)]
        variances, axes = torch.linalg.eigh(patches.T @ patches / len(patches))
        whiten = axes / (variances + 0.1).sqrt() @ axes.T
        found = _spherical_k_means(patches @ whiten, atoms)
        self.register_buffer("filters", whiten @ torch.cat([found, -found]).T)

    def forward(self, images: Tensor) -> Tensor:
        images = _resized(images)
        # Small pieces keep the responses in the processor's cache.
        patterns = [self._pooled(piece) + self._pooled(piece.flip(3)) for piece in images.split(16)]
        # Patches have lost their brightness, which a thumbnail restores.
        return torch.cat([torch.cat(patterns), F.adaptive_avg_pool2d(images, 2).flatten(1)], dim=1)

    def _pooled(self, images: Tensor) -> Tensor:
        responses = (self._patches(images) @ self.filters).sub_(1).relu_().permute(0, 3, 1, 2)
        return F.adaptive_avg_pool2d(responses, self.grid).flatten(1).sqrt()

    def _patches(self, images: Tensor) -> Tensor:
        patches = images.unfold(2, _PATCH, 1).unfold(3, _PATCH, 1).movedim(1, 3).flatten(3)
        patches = patches - patches.mean(-1, keepdim=True)
        return (
            patches / (patches.square().mean(-1, keepdim=True) + self.contrast_floor + 1e-12).sqrt()
        )


def _resized(images: Tensor) -> Tensor:
    side = min(max(images.shape[-1], 8), _LARGEST_SIDE)
    if images.shape[-2:] == (side, side):
        return images
    return F.interpolate(images, side, mode="bilinear", antialias=True)


def _spherical_k_means(points: Tensor, count: int) -> Tensor:
    centres = F.normalize(points[:count], dim=1)
    for _ in range(10):
        match = points @ centres.T
        nearest = match.abs().argmax(dim=1)
        pull = points * match.gather(1, nearest[:, None])
        centres = F.normalize(centres.index_add(0, nearest, pull), dim=1)
    return centres
