"""The shipped networks. Images reach them as floats from -1 to 1, channels first."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from holdfair.core.errors import HoldfairError
from holdfair.models.cnn import small_cnn
from holdfair.models.mlp import head, mlp
from holdfair.models.resnet import cifar_resnet18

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
