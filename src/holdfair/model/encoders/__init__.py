"""Frozen encoders, and the recipe by which one's weights turn a row into features."""

from dataclasses import dataclass
from typing import Literal

Pooling = Literal["cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"]
Route = Literal["bfloat16", "winograd", "float32"]
Layer = Literal["Dense", "LayerNorm", "Normalize", "Dropout"]


@dataclass(frozen=True)
class EncoderRecipe:
    """Stored with a run, so that its features do not change if the encoder's settings do.

    The defaults reproduce older runs, which stored no recipe, so they must never change.
    """

    pooling: tuple[Pooling, ...] = ("mean",)  # side by side, if there are several
    stated_tokens: int | None = None  # a text's length, if the settings override the tokenizer's
    most_tokens: int | None = 256  # a further limit on the tokenizer's
    prompt: str = ""
    pools_prompt: bool = True
    lower_case: bool = False
    layers: tuple[tuple[Layer, str], ...] = ()  # each with its subfolder
    dimensions: int | None = None  # truncate the embedding to this many, if set
    message_format: str | None = None  # if a text goes through the model's chat template
    tokenizer_options: str = "{}"  # sentence-transformers' `processing_kwargs`, as JSON
    whole_patches: bool = False  # whether an image is resized to leave no pixel outside a patch
    least_side: int | None = None  # smaller images are enlarged
    revision: str | None = None  # the Hub's commit, or a digest of a local folder's weights
    # How the features were computed. A machine that lacks the route uses float32. Without one,
    # texts were read in float32, and images in bfloat16 where the machine had it.
    route: Route | None = None

    def precision(self, without_route: str = "float32") -> str:
        return (self.route or without_route).replace("winograd", "float32")
