"""Drawing images from a diffusion model."""

from collections import ChainMap
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from holdfair.core import stopping
from holdfair.core.composition import Composition
from holdfair.core.disk import open_rows
from holdfair.core.errors import HoldfairError
from holdfair.core.files import atomic
from holdfair.core.progress import progress
from holdfair.core.seeds import Stream, derive
from holdfair.core.settings import Settings
from holdfair.data.pixels import ImageShape, to_bytes
from holdfair.models.unet import build_scheduler
from holdfair.parallel import process_group
from holdfair.training.device import autocast

_CHUNK = 100


def class_plan(shares: Mapping[str, float], count: int) -> NDArray[np.int64] | None:
    """Class ids in the given proportions, interleaved. An unconditional model has none."""
    if not shares:
        return None
    counts = list(Composition(shares).counts(count).values())
    place = np.concatenate([(np.arange(each) + 0.5) / max(each, 1) for each in counts])
    return np.repeat(np.arange(len(counts)), counts)[np.argsort(place, kind="stable")]


def generate(
    unet: nn.Module,
    shape: ImageShape,
    labels: NDArray[np.int64] | None,
    settings: Settings,
    work: Path,
) -> Iterator[NDArray[np.uint8]]:
    """Yield `settings.samples` images in chunks, each of which is kept in `work` and drawn once."""
    starts = range(0, settings.samples, _CHUNK)
    rank, size = process_group.rank(), process_group.size()
    with stopping.deferred(), progress("Sampling", settings.samples, "image") as bar:
        for turn in range(0, len(starts), size):
            paths = {start: work / f"samples-{start}.npy" for start in starts[turn:][:size]}
            chunks = process_group.from_first(partial(_kept, paths))
            own = [start for start in paths if start not in chunks][rank::size]
            drawn = {start: _draw(unet, shape, labels, settings, start) for start in own}
            for start, images in ChainMap(*process_group.from_each(drawn)).items():
                chunks[start] = images
                with atomic(paths[start]) as scratch:
                    np.save(scratch, images)
            # Also a barrier: a launcher kills the rest once any process ends.
            if signal := process_group.highest(stopping.requested()):
                stopping.stop(signal)
            for start in paths:
                yield chunks[start]
                bar.update(len(chunks[start]))


def _kept(paths: Mapping[int, Path]) -> dict[int, NDArray[np.uint8]]:
    return {start: np.array(open_rows(path)[:]) for start, path in paths.items() if path.exists()}


@torch.no_grad()
def _draw(
    unet: nn.Module,
    shape: ImageShape,
    labels: NDArray[np.int64] | None,
    settings: Settings,
    start: int,
) -> NDArray[np.uint8]:
    """Seed and position fix an image's noise."""
    device, scheduler = next(unet.parameters()).device, build_scheduler(settings)
    count = min(_CHUNK, settings.samples - start)
    generator = torch.Generator().manual_seed(derive(settings.seed, Stream.SAMPLES, start))

    def noise() -> torch.Tensor:
        full = torch.randn(_CHUNK, shape.channels, shape.side, shape.side, generator=generator)
        return settings.temperature * full[:count].to(device)

    classes = None if labels is None else torch.tensor(labels[start:][:count], device=device)
    scheduler.set_timesteps(settings.sampling_steps, device)
    images = noise()
    for level in scheduler.timesteps:
        with autocast(device, settings.precision):
            velocity = unet(images, level, class_labels=classes).sample
        fresh = noise() if settings.solver == "ddpm" else None
        images = scheduler.step(velocity.float(), level, images, variance_noise=fresh)[0]
    if not images.isfinite().all():
        raise HoldfairError("The samples are NaN. Train again with a lower learning rate.")
    return to_bytes(images.permute(0, 2, 3, 1).cpu().numpy(), -1, 1)
