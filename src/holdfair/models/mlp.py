"""Networks for flat features."""

from torch import Tensor, nn

_WIDTH = 256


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
