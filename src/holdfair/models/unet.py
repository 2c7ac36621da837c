"""diffusers' U-Net and noise schedules, sized from the settings."""

from typing import Any

import numpy as np
from torch import nn

from holdfair.core.settings import Settings

LEVELS = 1000
_SIGMA_RANGE = (0.01, 50.0)  # of the geometric schedule, as in Song and Ermon (2020)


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
