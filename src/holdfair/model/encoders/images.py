"""Frozen image encoders, from the Hugging Face Hub or a local folder. Safetensors only."""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor, nn

from holdfair.core.errors import HoldfairError, optional
from holdfair.core.formats import read_json
from holdfair.model.encoders.hub import Snapshot, pinned, without_progress_bars
from holdfair.model.encoders.resnet import ResNet18

_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

# The sides that each type of model is fed. DINOv2's are multiples of its 14-pixel patch.
_TRANSFORMERS = {"dinov2": (112, 224), "resnet": (64, 224)}


class Encoder(nn.Module):
    """Images to features. Images are first resized into the range `sides`, and to whole patches."""

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        network: nn.Module,
        embed: Callable[[Tensor], Tensor],
        sides: tuple[int, int],
        mean: Sequence[float] = _IMAGENET_MEAN,
        std: Sequence[float] = _IMAGENET_STD,
        patch: int = 1,
    ) -> None:
        super().__init__()
        self.network, self.embed, self.sides, self.patch = network, embed, sides, patch
        self.register_buffer("mean", torch.tensor(mean)[:, None, None])
        self.register_buffer("std", torch.tensor(std)[:, None, None])

    def side_for(self, side: int) -> int:
        """A transformer ignores the pixels that are left over after its last whole patch."""
        return round(min(max(side, self.sides[0]), self.sides[1]) / self.patch) * self.patch

    def forward(self, images: Tensor) -> Tensor:
        side = self.side_for(images.shape[-1])
        if side != images.shape[-1]:
            images = F.interpolate(images, side, mode="bicubic", antialias=side < images.shape[-1])
        rgb = ((images + 1) / 2 - self.mean) / self.std  # one grey channel broadcasts to three
        return self.embed(rgb.contiguous(memory_format=torch.channels_last))


def load_encoder(name: str, whole_patches: bool = True, revision: str | None = None) -> Encoder:
    model = pinned(name, revision)
    if is_resnet18(model):
        return _resnet18(model)
    config = read_json(model.file("config.json"))
    if config.get("model_type") in _TRANSFORMERS:
        return _transformer(model, config["model_type"], whole_patches)
    raise HoldfairError(
        f"The encoder {name!r} is of an unknown kind. Use a timm ResNet-18, or a transformers "
        f"model of the type {' or '.join(_TRANSFORMERS)}, such as facebook/dinov2-small."
    )


def is_resnet18(model: Snapshot) -> bool:
    return read_json(model.file("config.json")).get("architecture") == "resnet18"


def _transformer(model: Snapshot, kind: str, whole_patches: bool) -> Encoder:
    transformers = optional("transformers", "encoders", f"The encoder {model.name!r}")
    scaling = read_json(model.file("preprocessor_config.json"))
    with without_progress_bars():
        network = transformers.AutoModel.from_pretrained(
            model.folder, dtype=torch.float32, use_safetensors=True, trust_remote_code=False
        )

    def embed(rgb: Tensor) -> Tensor:
        return network(pixel_values=rgb).pooler_output.flatten(1)

    mean, std = scaling["image_mean"], scaling["image_std"]
    patch = getattr(network.config, "patch_size", 1) if whole_patches else 1
    return Encoder(network, embed, _TRANSFORMERS[kind], mean, std, patch)


def _resnet18(model: Snapshot) -> Encoder:
    weights = load_file(model.file("model.safetensors"))
    network = ResNet18(3, len(weights["fc.bias"]), small_images=False)
    network.load_state_dict(weights)
    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    # On small images, the third stage adds much that the last one has lost.
    return Encoder(network, lambda rgb: torch.cat(network.stages(rgb)[2:], dim=1), sides=(64, 224))
