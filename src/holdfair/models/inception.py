"""The 2015 Inception network that defines FID, through torch-fidelity."""

import os
from pathlib import Path

import torch
from torch import Tensor, nn

from holdfair.core.errors import HoldfairError
from holdfair.core.files import cache_folder

_VARIABLE = "HOLDFAIR_INCEPTION"
_SHA256_PREFIX = "6726825d"


class Inception(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        try:
            from torch_fidelity import feature_extractor_inceptionv3 as source
        except (ImportError, RuntimeError) as error:  # a mismatched torchvision raises the latter
            raise HoldfairError(
                f"FID needs torch-fidelity, and a torchvision built for this torch ({error}). "
                "In holdfair's folder, run `pip install '.[fid]'`; or use --extractor patches."
            ) from None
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
