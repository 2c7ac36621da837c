"""Rows as flat features with nothing to download, for methods that compare sets of rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from holdfair.core import disk
from holdfair.core.devices import autocast, best_device
from holdfair.core.errors import HoldfairError
from holdfair.core.files import cache_folder, made_once
from holdfair.core.fingerprint import fingerprint
from holdfair.core.formats import VERSIONS
from holdfair.core.progress import progress
from holdfair.core.seeds import probe_rows
from holdfair.core.split import Split
from holdfair.guided.batch import first_input
from holdfair.guided.feeds import Feed, SplitFeed
from holdfair.guided.networks import pooled

_PATCH = 5
_LARGEST_SIDE = 32
_FITTED_PATCHES = 50_000
MAX_VALUES = 500_000_000
_CHUNK = 256
_MOST_VALUES = 160_000_000  # 640 MB of features; more rows get a coarser grid


class PatchEncoder(nn.Module):
    """Learns `atoms` patterns from `images`, then reports where on a `grid` each one appears.

    On small images, these features tell groups apart better than an ImageNet encoder's do.
    """

    filters: Tensor

    def __init__(self, images: Tensor, atoms: int, grid: int, stride: int = 1) -> None:
        super().__init__()
        self.grid, self.stride = grid, stride
        self.contrast_floor = 0.004 * float(images.var())  # or flat patches would amplify noise
        patches = self._patches(_resized(images)).flatten(0, 2)
        generator = torch.Generator().manual_seed(0)
        patches = patches[torch.randint(len(patches), (_FITTED_PATCHES,), generator=generator)]
        variances, axes = torch.linalg.eigh((patches.T @ patches / len(patches)).cpu())  # for MPS
        whiten = (axes / (variances + 0.1).sqrt() @ axes.T).to(images.device)
        found = _spherical_k_means(patches @ whiten, atoms)
        # With its mean taken out of each filter, a convolution does the centring too.
        filters = found @ whiten.T
        filters = (filters - filters.mean(dim=1, keepdim=True)).view(atoms, -1, _PATCH, _PATCH)
        self.register_buffer("filters", torch.cat([filters, filters.flip(3)]))

    def forward(self, images: Tensor) -> Tensor:
        images = _resized(images)
        # Small pieces keep the responses in the processor's cache.
        patterns = torch.cat([self._pooled(piece) for piece in images.split(16)])
        # Patches have lost their brightness, which a thumbnail restores.
        return torch.cat([patterns, pooled(images, 2).flatten(1)], dim=1)

    def _pooled(self, images: Tensor) -> Tensor:
        """Summed over each image and its mirror image, with both signs of every pattern."""
        powers = torch.stack([images, images.square()], dim=1).mean(dim=2)
        mean, square = F.avg_pool2d(powers, _PATCH, self.stride).chunk(2, dim=1)
        scale = ((square - mean**2).clamp(min=0) + self.contrast_floor + 1e-12).rsqrt()
        images = images.contiguous(memory_format=torch.channels_last)
        responses = F.conv2d(images, self.filters, stride=self.stride)
        responses *= scale.to(responses.dtype)
        signs = (responses - 1).relu_(), responses.add_(1).neg_().relu_()
        cells = torch.stack([pooled(each, self.grid) for each in signs], dim=1)
        plain, mirrored = cells.float().sqrt().chunk(2, dim=2)
        return (plain + mirrored.flip(-1)).flatten(1)

    def _patches(self, images: Tensor) -> Tensor:
        patches = images.unfold(2, _PATCH, 1).unfold(3, _PATCH, 1).movedim(1, 3).flatten(3)
        patches = patches - patches.mean(-1, keepdim=True)
        variance = patches.square().mean(-1, keepdim=True)
        return patches / (variance + self.contrast_floor + 1e-12).sqrt()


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


def describe_rows(*feeds: Feed) -> NDArray[np.float32]:
    """The rows of each feed in turn. Images become patch features; anything else is flattened."""
    total, sample = sum(map(len, feeds)), _sample(feeds)
    encoder: nn.Module = nn.Flatten()
    if sample.ndim == 4:
        grid = np.clip(min(sample.shape[-1] // 4, np.sqrt(_MOST_VALUES / total / 128)), 1, 7)
        encoder = PatchEncoder(sample, 64, int(grid), 1)
    if total * (width := encoder(sample[:1]).shape[1]) > MAX_VALUES:
        raise HoldfairError(
            f"These {total:,} rows have {width:,} features each, and weights need them all in "
            f"memory. The limit is {MAX_VALUES:,} values. Use fewer rows, or fewer --inputs."
        )
    return _held(_pieces(encoder, feeds, "float32"), total, width)


def as_patches(
    train: Split, holdout: Split, atoms: int, precision: str = "float32"
) -> tuple[Split, Split]:
    """Both sets, with coarse patch features in place of their pixels, for a head to learn from."""
    if not train.holds_images:
        raise HoldfairError("Patch features are made from pixels. Give images, and no --encoder.")
    feeds = [SplitFeed(split, best_device()) for split in (train, holdout)]
    total, sample = len(train) + len(holdout), _sample(feeds)
    encoder = PatchEncoder(sample, atoms, 3, 2 if train.shape[0] >= 32 else 1)
    one, pieces = encoder(sample[:1]), _pieces(encoder, feeds, precision)
    source: Any
    if total * one.nbytes <= disk.MOST_HELD_BYTES:
        source = _held(pieces, total, one.shape[1])
    else:
        key = fingerprint(VERSIONS["cache"], train.digests, holdout.digests, atoms, precision)
        path = cache_folder("features") / f"{key}.npy"
        source = disk.open_rows(made_once(path, lambda to: disk.write_rows(to, total, pieces)))
    ours, theirs = np.split(np.arange(total), [len(train)])
    return replace(train, source=source, ids=ours), replace(holdout, source=source, ids=theirs)


def _inputs(feed: Feed, rows: NDArray[np.int64]) -> Tensor:
    return first_input(feed.batch(rows).data).detach().float()


def _sample(feeds: Sequence[Feed]) -> Tensor:
    samples = [_inputs(feed, probe_rows(len(feed), seed=0, most=250)) for feed in feeds]
    if len({sample.shape[1:] for sample in samples}) > 1:
        shapes = " and ".join(str(tuple(sample.shape[1:])) for sample in samples)
        raise HoldfairError(f"The sets' rows have the shapes {shapes}. Give them one shape.")
    return torch.cat(samples)


def _pieces(encoder: nn.Module, feeds: Sequence[Feed], precision: str) -> Iterator[disk.Piece]:
    done = 0
    with progress("Features", sum(map(len, feeds)), "row") as bar:
        for feed in feeds:
            for rows in np.split(np.arange(len(feed)), range(_CHUNK, len(feed), _CHUNK)):
                with torch.no_grad(), autocast(feed.device, precision):
                    features = encoder(_inputs(feed, rows)).float().cpu().numpy()
                if not np.isfinite(features).all():
                    raise HoldfairError("Some inputs are NaN or infinite. Fill in or remove them.")
                yield done + rows, features
                bar.update(len(rows))
            done += len(feed)


def _held(pieces: Iterator[disk.Piece], rows: int, width: int) -> NDArray[np.float32]:
    features = np.empty((rows, width), np.float32)
    for places, piece in pieces:
        features[places] = piece
    return features
