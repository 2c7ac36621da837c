import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from accelerate import Accelerator
from accelerate.state import AcceleratorState
from diffusers import (
    DDPMScheduler,
    DPMSolverMultistepScheduler,
    EDMEulerScheduler,
    EulerDiscreteScheduler,
)

import holdfair as hf
from holdfair.core.settings import Settings
from holdfair.generation.unet import build_unet
from holdfair.integrations.diffusers import denoising_loss


@pytest.fixture
def unet():
    torch.manual_seed(0)
    return build_unet(4, 1, 0, Settings(width=8))


@pytest.mark.parametrize("predicted", ["epsilon", "v_prediction", "sample"])
def test_the_loss_is_the_usual_one_for_each_image(unet, predicted):
    scheduler, images = DDPMScheduler(prediction_type=predicted), torch.randn(5, 1, 4, 4)
    torch.manual_seed(1)
    ours = denoising_loss(scheduler)(unet, {"input": images})
    torch.manual_seed(1)
    noise, levels = torch.randn_like(images), torch.randint(1000, (5,))
    targets = {
        "epsilon": noise,
        "sample": images,
        "v_prediction": scheduler.get_velocity(images, noise, levels),
    }
    guess = unet(scheduler.add_noise(images, noise, levels), levels).sample
    torch.testing.assert_close(ours, torch.stack([*map(F.mse_loss, guess, targets[predicted])]))


@pytest.mark.parametrize("sampler", [DPMSolverMultistepScheduler, EulerDiscreteScheduler])
def test_a_sampling_scheduler_trains_as_ddpm_does(unet, sampler):
    images, losses = torch.randn(5, 1, 4, 4), []
    for kind in sampler, DDPMScheduler:
        scheduler = kind(beta_end=0.012, prediction_type="v_prediction")
        scheduler.set_timesteps(10)
        torch.manual_seed(1)
        losses.append(denoising_loss(scheduler)(unet, images))
    torch.testing.assert_close(*losses)


def test_a_scheduler_without_discrete_levels_is_refused():
    with pytest.raises(hf.HoldfairError, match="does not fit a EDMEulerScheduler"):
        denoising_loss(EDMEulerScheduler())


@pytest.mark.parametrize("accumulated", [1, 2])
def test_updates_under_accelerate_equal_the_plain_loops(unet, plain_loop, accumulated):
    images, weights = torch.randn(16, 1, 4, 4), np.linspace(0.1, 2, 16, dtype=np.float32)
    reference, loss_fn = hf.Reference("weight", weights, "", ""), denoising_loss(DDPMScheduler())
    ours, theirs = (hf.FairGen(reference, loss_fn=loss_fn) for _ in range(2))
    torch.manual_seed(1)
    expected = plain_loop(unet, theirs, theirs.loader(images, 4, shuffle=False), accumulated)

    AcceleratorState._reset_state(reset_partial_state=True)
    accelerator, model = (
        Accelerator(gradient_accumulation_steps=accumulated, cpu=True),
        copy.deepcopy(unet),
    )
    model, optimiser, loader = accelerator.prepare(
        model, torch.optim.SGD(model.parameters(), 0.1), ours.loader(images, 4, shuffle=False)
    )
    torch.manual_seed(1)
    for batch in (batch for _ in range(2) for batch in loader):
        with accelerator.accumulate(model):
            accelerator.backward(ours.loss(model, batch))
            optimiser.step()
            optimiser.zero_grad()
    torch.testing.assert_close(model.state_dict(), expected.state_dict())
    assert ours.tally.by_row() == pytest.approx(2 * weights / weights.mean())
