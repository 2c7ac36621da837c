import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.utils.data import TensorDataset

from holdfair import Uniform
from holdfair.core.seeds import rows_at
from holdfair.core.settings import Settings
from holdfair.guided import loop
from holdfair.guided.feeds import DatasetFeed, crop_and_flip
from holdfair.guided.networks import build_classifier

DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.gpu),
]


@pytest.mark.parametrize("device", DEVICES)
def test_the_loop_is_adamw_with_cosine_decay(device):
    device = torch.device(device)
    x, y = torch.randn(40, 4, device=device), torch.randint(2, (40,), device=device)
    ours, plain = (loop.initialise(lambda: nn.Linear(4, 2), 0, device) for _ in range(2))
    settings = Settings(steps=12, batch_size=8, learning_rate=0.05, weight_decay=0.1)
    pauses = loop.train(
        ours, Uniform(), DatasetFeed(TensorDataset(x, y), device), settings, pause_at=[5]
    )
    assert [step for step, _ in pauses] == [5, 12]

    optimiser = torch.optim.AdamW(plain.parameters(), 0.05, weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 12)
    for step in range(12):
        rows = rows_at(step, 40, 8, seed=0)
        optimiser.zero_grad()
        F.cross_entropy(plain(x[rows]), y[rows]).backward()
        optimiser.step()
        schedule.step()
    torch.testing.assert_close(ours.state_dict(), plain.state_dict())


@given(st.integers(1, 30), st.integers(1, 6), st.integers(0, 3))
def test_an_epoch_draws_no_row_twice(draw, draws, epoch):
    steps = range(epoch * draws, (epoch + 1) * draws)
    drawn = np.concatenate([rows_at(step, draw * draws, draw, seed=0) for step in steps])
    assert sorted(drawn) == list(range(draw * draws))


def test_augmentation_only_shifts_and_mirrors():
    torch.manual_seed(0)
    image = torch.arange(64, dtype=torch.uint8).reshape(8, 8)
    padded = F.pad(image, (1, 1, 1, 1), value=128)
    crops = [padded[top : top + 8, left : left + 8] for top in range(3) for left in range(3)]
    allowed = {crop.numpy().tobytes() for crop in crops + [crop.flip(1) for crop in crops]}
    augmented = crop_and_flip(image[None, :, :, None].repeat(300, 1, 1, 1))
    assert {each.numpy().tobytes() for each in augmented} == allowed


def test_resnet18_is_the_usual_cifar_one():
    model = build_classifier("resnet18", torch.zeros(2, 3, 32, 32), classes=10)
    assert sum(parameter.numel() for parameter in model.parameters()) == 11_173_962
