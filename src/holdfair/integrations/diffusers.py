"""A diffusers training loop's loss, with one value for each image, for a guide to weigh."""

# ruff: noqa: E402 (the extra is checked for before its packages are imported)

from holdfair.core.errors import HoldfairError, require

require("diffusers", "The diffusers adapter")

from typing import Any

import torch
from diffusers import DDPMScheduler
from torch import Tensor, nn

from holdfair.guided.batch import first_input, labels_in
from holdfair.guided.losses import LossFn

_PREDICTIONS = ("epsilon", "v_prediction", "sample")


def denoising_loss(scheduler: Any, *, conditional: bool = False) -> LossFn:
    """The squared error in whatever `scheduler` has the model predict, at a random noise level.

    Rows are images from -1 to 1: alone, first in a tuple, or in a dict.

    Args:
        scheduler: A diffusers scheduler that has `betas`.
        conditional: Give the rows' class ids to the model as `class_labels`.

    Returns:
        A `loss_fn` for a guide.

    Examples:
        >>> from diffusers import DDPMScheduler
        >>> from holdfair.integrations.diffusers import denoising_loss
        >>> guide = hf.Uniform(loss_fn=denoising_loss(DDPMScheduler()))
    """
    predicted = scheduler.config.get("prediction_type")
    if predicted not in _PREDICTIONS or not hasattr(scheduler, "betas"):
        raise HoldfairError(
            f"This loss does not fit a {type(scheduler).__name__}. Give the guide a "
            "`loss_fn(model, batch)` of your own, with one loss for each image."
        )
    # Samplers such as Euler's add noise on another scale, and only at the levels that they visit.
    noising = DDPMScheduler(len(scheduler.betas), trained_betas=scheduler.betas.tolist())

    def loss_fn(model: nn.Module, data: Any) -> Tensor:
        images = first_input(data)
        noise = torch.randn_like(images)
        levels = torch.randint(len(noising), (len(images),), device=images.device)
        classes = {"class_labels": labels_in(data)} if conditional else {}
        guess = model(noising.add_noise(images, noise, levels), levels, **classes).sample
        if predicted == "v_prediction":
            target = noising.get_velocity(images, noise, levels)
        else:
            target = noise if predicted == "epsilon" else images
        return (guess.float() - target).square().flatten(1).mean(dim=1)

    return loss_fn
