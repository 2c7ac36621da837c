"""The features in which real and generated images are compared."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file
from torch import Tensor, nn

from holdfair.core import process_group
from holdfair.core.errors import HoldfairError, optional
from holdfair.core.files import cache_folder, made_once
from holdfair.core.fingerprint import fingerprint
from holdfair.core.formats import VERSIONS, read_json
from holdfair.core.seeds import probe_rows
from holdfair.guided.descriptors import PatchEncoder
from holdfair.guided.feeds import SplitFeed, map_rows
from holdfair.model.encoders.hub import Snapshot, pinned
from holdfair.model.encoders.images import Encoder, load_encoder

_SIDE = 299  # of Inception's input
_VARIABLE = "HOLDFAIR_INCEPTION"
_SHA256_PREFIX = "6726825d"


@dataclass(frozen=True)
class Extractor:
    name: str
    network: nn.Module
    resize: str
    version: str = ""  # of pretrained weights

    @property
    def distance_name(self) -> str:
        """Only the 2015 Inception weights give figures that can be set beside published FIDs."""
        return "FID" if self.name == "inception" else f"FD ({Path(self.name).name})"

    def features(self, images: SplitFeed) -> NDArray[np.float32]:
        network = self.network.to(images.device)
        return map_rows(lambda batch: network(batch.data[0]), network, images, title="Features")

    def real_features(self, images: SplitFeed) -> NDArray[np.float32]:
        """The real images' features, cached by the extractor, the resizing and the images."""
        made_by = f"{self.name}, {images.split.shape[0]} px to {self.resize}"
        key = fingerprint(VERSIONS["cache"], made_by, self.version, images.split.digests)

        def write(path: Path) -> None:
            with process_group.alone():
                np.save(path, self.features(images))

        return np.load(made_once(cache_folder("real") / f"{key}.npy", write))


def load_extractor(name: str, real: SplitFeed) -> Extractor:
    """`patches` is fitted on the real images, so its distances compare models on those alone."""
    if name == "patches":
        sample = real.batch(probe_rows(len(real), seed=0, most=500)).data[0]
        return Extractor(name, PatchEncoder(sample, atoms=16, grid=2), "at most 32, bilinear")
    if name == "inception":
        return Extractor(name, Inception(), "299, TensorFlow's bilinear")
    config = read_json((model := pinned(name)).file("config.json"))
    is_inception = config.get("architecture") == "inception_v3"
    encoder = imagenet_inception(model, config) if is_inception else load_encoder(name)
    return Extractor(name, encoder, f"{encoder.side_for(real.split.shape[0])}, bicubic", model.key)


def imagenet_inception(model: Snapshot, config: dict[str, Any]) -> Encoder:
    """timm's Inception-v3. Its weights are not the 2015 ones, so its distance is no FID.

    It runs in float32, since bfloat16 moves an image's features by a tenth of their variance.
    """
    timm = optional("timm", "fid", f"The extractor {model.name!r}")
    network = timm.create_model("inception_v3", num_classes=config["num_classes"])
    weights = load_file(model.file("model.safetensors"))
    network.load_state_dict({k: v for k, v in weights.items() if not k.startswith("AuxLogits.")})
    network.reset_classifier(0)
    scaling = config["pretrained_cfg"]
    return Encoder(network, network, (_SIDE, _SIDE), scaling["mean"], scaling["std"])


class Inception(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        source = optional("torch_fidelity.feature_extractor_inceptionv3", "fid", "FID")
        # Given a path, torch-fidelity uses torch.load, which reads tensors and runs no code.
        self.network = source.FeatureExtractorInceptionV3(
            "inception", ["2048"], feature_extractor_weights_path=_weights(source.URL_INCEPTION_V3)
        )

    def forward(self, images: Tensor) -> Tensor:
        pixels = ((images + 1) * 127.5).round().to(torch.uint8).expand(-1, 3, -1, -1)
        return self.network(pixels.contiguous())[0]


def _weights(url: str) -> str:
    path = Path(os.environ.get(_VARIABLE) or cache_folder("downloads") / url.rpartition("/")[2])
    remedy = f"Fetch {url} on a machine with a network, and set {_VARIABLE} to its path here."
    if not path.exists():
        if os.environ.get(_VARIABLE):
            raise HoldfairError(f"The Inception weights are not at {path}. {remedy}")
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            torch.hub.download_url_to_file(url, str(path), _SHA256_PREFIX)
        except (OSError, RuntimeError) as error:
            raise HoldfairError(
                f"Cannot download the Inception weights: {error}. {remedy}"
            ) from None
    return str(path)
