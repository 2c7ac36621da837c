"""The shipped classifiers. Images reach them as floats from -1 to 1, channels first."""

from collections.abc import Callable
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from holdfair.core.errors import HoldfairError
from holdfair.model.encoders.resnet import cifar_resnet18

_WIDTH = 256


def pooled(images: Tensor, side: int) -> Tensor:
    """Adaptive average pooling. Apple's GPUs need equal cells, so there it multiplies matrices."""
    if images.device.type != "mps":
        return F.adaptive_avg_pool2d(images, side)
    down, across = (_cells(length, side, images) for length in images.shape[-2:])
    return down @ images @ across.T


class Pooled(nn.AdaptiveAvgPool2d):
    output_size: int

    def forward(self, images: Tensor) -> Tensor:
        return pooled(images, self.output_size)


def _cells(length: int, count: int, like: Tensor) -> Tensor:
    """Each cell's weight on each pixel of a line."""
    cell = torch.arange(count, device=like.device)[:, None]
    pixel = torch.arange(length, device=like.device)
    overlaps = ((pixel + 1) * count > cell * length) & (pixel * count < (cell + 1) * length)
    return (overlaps / overlaps.sum(dim=1, keepdim=True)).to(like.dtype)


def small_cnn(sample: Tensor, classes: int) -> nn.Module:
    widths = (sample.shape[1], 32, 64, 128)
    layers: list[nn.Module] = []
    for before, after in pairwise(widths):
        layers += [
            nn.Conv2d(before, after, 3, padding=1, bias=False),
            nn.MaxPool2d(2, ceil_mode=True),  # pooling first leaves a quarter as much to normalise
            nn.BatchNorm2d(after),
            nn.ReLU(),
        ]
    head = Pooled(2), nn.Flatten(), nn.Linear(4 * widths[-1], classes)
    return nn.Sequential(*layers, *head)


class Standardise(nn.Module):
    """Fixed scaling, saved with the weights. Unlike BatchNorm it ignores which rows are picked."""

    mean: Tensor
    scale: Tensor

    def __init__(self, sample: Tensor) -> None:
        super().__init__()
        spread = sample.std(dim=0, correction=0)
        self.register_buffer("mean", sample.mean(dim=0))
        self.register_buffer("scale", spread + 0.01 * spread.mean() + 1e-8)

    def forward(self, features: Tensor) -> Tensor:
        return (features - self.mean) / self.scale


def mlp(sample: Tensor, classes: int) -> nn.Module:
    return nn.Sequential(
        nn.Flatten(),
        nn.Linear(sample[0].numel(), _WIDTH),
        nn.ReLU(),
        nn.Linear(_WIDTH, _WIDTH),
        nn.ReLU(),
        nn.Linear(_WIDTH, classes),
    )


def head(sample: Tensor, classes: int) -> nn.Module:
    """One hidden layer, for the features of a frozen encoder."""
    return nn.Sequential(
        Standardise(sample),
        nn.Linear(sample.shape[1], _WIDTH),
        nn.ReLU(),
        nn.Linear(_WIDTH, classes),
    )


# Each is built from a sample of its inputs and the number of classes.
_ON_FEATURES: dict[str, Callable[[Tensor, int], nn.Module]] = {"mlp": mlp, "head": head}
_ON_PIXELS: dict[str, Callable[[Tensor, int], nn.Module]] = {
    "cnn": small_cnn,
    "resnet18": cifar_resnet18,
}


def build_classifier(name: str, sample: Tensor, classes: int) -> nn.Module:
    if name in _ON_FEATURES:
        return _ON_FEATURES[name](sample, classes)
    if name not in _ON_PIXELS:
        raise HoldfairError(f"{name!r} is not a classifier. Use mlp, head, cnn or resnet18.")
    if sample.ndim != 4:
        raise HoldfairError(
            f"The model {name!r} reads pixels, and these inputs are a table or an encoder's "
            "features. Use --model mlp, or give images and no --encoder."
        )
    model = _ON_PIXELS[name](sample, classes)
    return model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
