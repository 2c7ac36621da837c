"""Frozen sentence encoders, used as their sentence-transformers settings say."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from holdfair.core.errors import HoldfairError, optional
from holdfair.core.formats import read_json
from holdfair.core.progress import log
from holdfair.core.structure import structure
from holdfair.model.encoders import EncoderRecipe, Pooling
from holdfair.model.encoders.hub import pinned, unavailable

# Older files have a switch for each pooling. This is the order in which their results are joined.
_SWITCHES = {
    "cls_token": "cls",
    "max_tokens": "max",
    "mean_tokens": "mean",
    "mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "weightedmean_tokens": "weightedmean",
    "lasttoken": "lasttoken",
}
_TOKENS_AT_ONCE = 64 * 256
_USUAL_POSITIONS = 512  # for a model that states no limit
_ACTIVATIONS = {name: getattr(nn, name) for name in ("Identity", *nn.modules.activation.__all__)}


# That library is not used to read them, because installing it would upgrade a user's transformers.


def sentence_recipe(name: str) -> EncoderRecipe:
    if not (modules := optional_json(name, "modules.json")):
        log.info("No modules.json was found for %r, so a text's token vectors are averaged.", name)
        return EncoderRecipe(most_tokens=None)
    origin = f"the settings of the encoder {name!r}"
    try:
        found = _of_text(name) | _of_modules(name, modules)
    except (KeyError, TypeError, AttributeError) as error:
        raise HoldfairError(
            f"Cannot understand {origin} ({error!r}). Save it again with sentence-transformers."
        ) from None
    return structure(found, EncoderRecipe, origin)


def _of_text(name: str) -> dict[str, Any]:
    tokens = optional_json(name, "sentence_bert_config.json")
    model = optional_json(name, "config_sentence_transformers.json")
    default = model.get("default_prompt_name")
    return {
        "stated_tokens": tokens.get("max_seq_length"),
        "most_tokens": None,
        "lower_case": tokens.get("do_lower_case", False),
        "prompt": (default and model["prompts"][default]) or "",
    }


def _of_modules(name: str, modules: list[dict[str, str]]) -> dict[str, Any]:
    found: dict[str, Any] = {"layers": []}
    for module in modules:
        kind, folder = module["type"].rpartition(".")[2], module["path"]
        if kind == "Pooling":
            config = read_json(pinned(name).file(f"{folder}/config.json"))
            found |= {"pooling": _modes(config), "pools_prompt": config.get("include_prompt", True)}
        elif kind == "Normalize" or (kind == "Dense" and _has_safetensors(name, folder)):
            found["layers"].append((kind, folder))
        elif kind != "Transformer":
            log.warning(
                f"The encoder {name!r} has a {kind} module, which is unknown here or has no "
                "safetensors. It is left out, so the features differ from sentence-transformers'."
            )
    return found


def _modes(config: dict[str, Any]) -> list[str]:
    switched = [mode for switch, mode in _SWITCHES.items() if config.get(f"pooling_mode_{switch}")]
    modes = config.get("pooling_mode") or switched or "mean"
    return [modes] if isinstance(modes, str) else modes


def optional_json(name: str, file: str) -> Any:
    return read_json(path) if (path := pinned(name).find(file)) else {}


def _has_safetensors(name: str, folder: str) -> bool:
    return pinned(name).find(f"{folder}/model.safetensors") is not None


class SentenceEncoder(nn.Module):
    """Texts to the vectors that sentence-transformers gives, at unit length."""

    def __init__(self, name: str, recipe: EncoderRecipe) -> None:
        super().__init__()
        transformers = optional("transformers", "transformers", f"The encoder {name!r}")
        folder = pinned(name).folder
        try:
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(
                folder, trust_remote_code=False
            )
            self.network = transformers.AutoModel.from_pretrained(
                folder, dtype=torch.float32, use_safetensors=True, trust_remote_code=False
            )
        except Exception as error:  # the Hub client lets its HTTP library's own errors through
            raise unavailable(name, "the tokenizer and weights", error) from None
        if self.tokenizer.pad_token is None or self.network.config.is_encoder_decoder:
            raise HoldfairError(
                f"{name!r} is no sentence encoder. Try sentence-transformers/all-MiniLM-L6-v2."
            )
        self.recipe = recipe
        self.layers = nn.Sequential(*(_layer(name, *each) for each in recipe.layers))
        self.most_tokens = _most_tokens(recipe, self.tokenizer, self.network)
        self.unpooled = 0 if recipe.pools_prompt else self._prompt_tokens()
        self.cut = 0  # texts that reached the limit

    @torch.no_grad()
    def forward(self, texts: Sequence[str]) -> Tensor:
        tokens = self._tokens(texts).to(self.network.device)
        mask = tokens["attention_mask"]
        self.cut += int((mask.sum(dim=1) == self.most_tokens).sum())
        pooled = []
        for rows in torch.arange(len(mask)).split(max(_TOKENS_AT_ONCE // mask.shape[1], 1)):
            vectors = self.network(**{key: each[rows] for key, each in tokens.items()})[0].float()
            places = mask[rows].cumsum(dim=1) * mask[rows]  # which holds if padding comes first
            places *= places > self.unpooled
            modes = self.recipe.pooling
            pooled.append(torch.cat([_pool(vectors, places, mode) for mode in modes], dim=1))
        return F.normalize(self.layers(torch.cat(pooled)))

    def _tokens(self, texts: Sequence[str]) -> Any:
        prompted = [self.recipe.prompt + text for text in texts]
        return self.tokenizer(
            [text.lower() for text in prompted] if self.recipe.lower_case else prompted,
            padding=True,
            truncation=True,
            max_length=self.most_tokens,
            return_tensors="pt",
        )

    def _prompt_tokens(self) -> int:
        """With any mark that opens a text, and without one that closes it."""
        if not self.recipe.prompt:
            return 0
        ids = self._tokens([""])["input_ids"][0].tolist()
        return len(ids) - (ids[-1] in self.tokenizer.all_special_ids)


def _pool(vectors: Tensor, places: Tensor, mode: Pooling) -> Tensor:
    """`places` counts each text's tokens from 1, and is 0 at those that are left out."""
    kept, rows = (places > 0).int(), torch.arange(len(vectors), device=vectors.device)
    if mode in ("cls", "lasttoken"):
        return vectors[rows, (kept if mode == "cls" else places).argmax(dim=1)]
    if mode == "max":
        return vectors.masked_fill(kept[..., None] == 0, -1e9).amax(dim=1)
    weights = (places if mode == "weightedmean" else kept)[..., None]
    total = weights.sum(dim=1).clamp(min=1)
    return (vectors * weights).sum(dim=1) / (total.sqrt() if "sqrt" in mode else total)


def _most_tokens(recipe: EncoderRecipe, tokenizer: Any, network: Any) -> int:
    positions = getattr(network.config, "max_position_embeddings", -1)
    # RoBERTa and its kin number their positions from after the padding token's id.
    positions -= getattr(getattr(network, "embeddings", None), "padding_idx", -1) + 1
    if recipe.stated_tokens:
        return min(recipe.stated_tokens, positions) if positions > 0 else recipe.stated_tokens
    most = min(tokenizer.model_max_length, positions if positions > 0 else _USUAL_POSITIONS)
    return min(most, recipe.most_tokens or most)


class _Normalize(nn.Module):
    def forward(self, features: Tensor) -> Tensor:
        return F.normalize(features)


class _Dense(nn.Module):
    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__()
        shape = config["in_features"], config["out_features"]
        self.linear = nn.Linear(*shape, bias=config.get("bias", True))
        # The file names a class to import. Only torch's activations are looked up.
        kind = config.get("activation_function", "Tanh").rpartition(".")[2]
        self.activation = _ACTIVATIONS[kind]()
        self.residual: nn.Module | None = None
        if config.get("use_residual"):
            self.residual = nn.Identity() if len(set(shape)) == 1 else nn.Linear(*shape, bias=False)

    def forward(self, features: Tensor) -> Tensor:
        output = self.activation(self.linear(features))
        return output if self.residual is None else output + self.residual(features)


def _layer(name: str, kind: str, folder: str) -> nn.Module:
    if kind == "Normalize":
        return _Normalize()
    config = read_json(pinned(name).file(f"{folder}/config.json"))
    try:
        layer = _Dense(config)
        layer.load_state_dict(load_file(pinned(name).file(f"{folder}/model.safetensors")))
    except (KeyError, TypeError, RuntimeError, SafetensorError) as error:
        raise HoldfairError(
            f"Cannot build {folder} of the encoder {name!r} ({error!r}). Copy it again, or use "
            "another encoder."
        ) from None
    return layer
