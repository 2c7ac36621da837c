"""diffusers' U-Net and noise schedules, the denoising loss, and drawing images."""

from collections import ChainMap
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from holdfair.core import process_group, stopping
from holdfair.core.devices import autocast
from holdfair.core.disk import open_rows
from holdfair.core.draws import Composition
from holdfair.core.errors import HoldfairError
from holdfair.core.files import atomic
from holdfair.core.progress import progress
from holdfair.core.seeds import Stream, derive
from holdfair.core.settings import Settings
from holdfair.io.pixels import ImageShape, to_bytes

LEVELS = 1000
_SIGMA_RANGE = (0.01, 50.0)  # of the geometric schedule, as in Song and Ermon (2020)
_CHUNK = 100


def build_unet(side: int, channels: int, classes: int, settings: Settings) -> nn.Module:
    """Halves the image down to 4 pixels. With `classes`, the network is class-conditional."""
    from diffusers import UNet2DModel

    sides = [side]
    while sides[-1] % 2 == 0 and sides[-1] >= 8 and len(sides) < 6:
        sides.append(sides[-1] // 2)
    # The larger network is DDPM's own: two blocks a level, and attention at 16 pixels.
    is_large = settings.model == "unet-paper"
    kinds = ["Attn" if is_large and each == 16 else "" for each in sides]
    widths = [settings.width * min(2**level, 2 if is_large else 4) for level in range(len(sides))]
    return UNet2DModel(
        sample_size=side,
        in_channels=channels,
        out_channels=channels,
        block_out_channels=widths,
        down_block_types=[f"{kind}DownBlock2D" for kind in kinds],
        up_block_types=[f"{kind}UpBlock2D" for kind in reversed(kinds)],
        layers_per_block=2 if is_large else 1,
        add_attention=is_large,
        attention_head_dim=None,
        norm_num_groups=8,
        num_class_embeds=classes or None,
    )


def build_scheduler(settings: Settings) -> Any:
    """DPM-Solver++. Its first-order stochastic form is DDPM's ancestral sampler.

    The network predicts velocity (Salimans and Ho, 2022). Predicting noise makes fast solvers
    diverge under the cosine schedule, whose last level keeps almost none of the image.
    """
    from diffusers import DPMSolverMultistepScheduler

    signal = 1 / (1 + np.geomspace(*_SIGMA_RANGE, LEVELS) ** 2)
    schedules: dict[str, dict[str, Any]] = {
        "cosine": {"beta_schedule": "squaredcos_cap_v2"},
        "linear": {"beta_schedule": "linear"},
        "geometric": {"trained_betas": (1 - signal / np.r_[1, signal[:-1]]).tolist()},
    }
    ancestral = {"algorithm_type": "sde-dpmsolver++", "solver_order": 1}
    return DPMSolverMultistepScheduler(
        num_train_timesteps=LEVELS,
        prediction_type="v_prediction",
        timestep_spacing="trailing",
        **schedules[settings.noise_schedule],
        **(ancestral if settings.solver == "ddpm" else {}),
    )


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
    """One chunk of images. An image's noise depends only on the seed and its position."""
    device, scheduler = next(unet.parameters()).device, build_scheduler(settings)
    count = min(_CHUNK, settings.samples - start)
    generator = torch.Generator().manual_seed(derive(settings.seed, Stream.SAMPLES, start))

    def noise() -> Tensor:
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
