"""Frozen text encoders, which sentence-transformers runs.

The library reads a model's settings once, when a run begins. After that the model is built from
the run's recipe, so that a change to those settings cannot change the run's features.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from threading import Lock
from typing import Any, get_args

import torch
import torch.nn.functional as F
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from torch import Tensor, nn

from holdfair.core.devices import best_device
from holdfair.core.errors import HoldfairError, first_line
from holdfair.core.formats import read_json
from holdfair.core.structure import structure
from holdfair.model.encoders import EncoderRecipe, Layer
from holdfair.model.encoders.hub import Snapshot, without_progress_bars

_USUAL_POSITIONS = 512  # for a model that states no limit
_NO_LIMIT = 10**9  # a tokenizer without a limit states a far larger number
_ACTIVATIONS = "Identity", *nn.modules.activation.__all__
_PROBES = ["The film was dull.", "A second, longer Text: was it SUPERB, or clever?"]
_WEIGHTS = {"dtype": torch.float32, "use_safetensors": True}
_LOCAL = {"local_files_only": True, "trust_remote_code": False}
_TOKENIZING = Lock()  # a tokenizer keeps the padding and the length of its latest call


def sentence_recipe(model: Snapshot) -> EncoderRecipe:
    """Read a model's recipe, and refuse it unless it reproduces the library's embeddings."""
    with _loading(model):
        layers = _layers_of(model)
        saved = SentenceTransformer(
            str(model.folder), device="cpu", model_kwargs=dict(_WEIGHTS), **_LOCAL
        )
        reader, pooling = saved[0], saved[1]
        modes, message = pooling.pooling_mode, reader.modality_config.get("message")
        found = {
            "pooling": [modes] if isinstance(modes, str) else modes,
            "stated_tokens": reader.max_seq_length if reader.max_seq_length < _NO_LIMIT else None,
            "most_tokens": None,
            "prompt": saved.prompts.get(saved.default_prompt_name) or "",
            "pools_prompt": pooling.include_prompt,
            "lower_case": reader.do_lower_case,
            "layers": layers,
            "dimensions": saved.truncate_dim,
            "message_format": message and message.get("format", "auto"),
            "tokenizer_options": json.dumps(reader.processing_kwargs),
        }
        recipe = structure(found, EncoderRecipe, f"the settings of the encoder {model.name!r}")
        expected = saved.encode(_PROBES, normalize_embeddings=True, convert_to_tensor=True)
        del saved, reader  # so that two copies of the weights are never held
        if not torch.allclose(SentenceEncoder(model, recipe)(_PROBES)[0], expected, atol=1e-4):
            raise ValueError("It has a setting that a run cannot record.")
    return recipe


class SentenceEncoder(nn.Module):
    """Texts to the vectors that sentence-transformers gives, at unit length."""

    def __init__(self, model: Snapshot, recipe: EncoderRecipe) -> None:
        super().__init__()
        with _loading(model):
            self.reader = _reader(model, recipe)
            width = self.reader.get_embedding_dimension()
            pooling = modules.Pooling(width, recipe.pooling, recipe.pools_prompt)
            self.rest = nn.Sequential(pooling, *(_layer(model, *each) for each in recipe.layers))
        self.recipe = recipe
        stated = self.reader.processing_kwargs.get("text", {}).get("max_length")
        self.most_tokens: int = stated or self.reader.max_seq_length
        self.eval()

    def lengths(self, texts: Iterable[str]) -> list[int]:
        """About how many tokens of each text are read."""
        with _TOKENIZING:
            read = self.reader.tokenizer(list(texts), truncation=True, max_length=self.most_tokens)
        return [len(ids) for ids in read["input_ids"]]

    @torch.no_grad()
    def forward(self, texts: Sequence[str]) -> tuple[Tensor, int]:
        return self.embed(texts)

    def embed(self, texts: Sequence[str]) -> tuple[Tensor, int]:
        """The embeddings, and the number of texts that reached the token limit."""
        device = self.reader.model.device
        with _TOKENIZING:
            inputs = self.reader.preprocess(list(texts), prompt=self.recipe.prompt or None)
        if not inputs["attention_mask"].numel():  # blank texts, and no special tokens to add
            return self.embed([*texts, "."])[0][:-1], 0
        inputs = {k: v.to(device) if isinstance(v, Tensor) else v for k, v in inputs.items()}
        cut = int((inputs["attention_mask"].sum(dim=1) >= self.most_tokens).sum())
        vectors = self.rest(self.reader(inputs))["sentence_embedding"]
        return F.normalize(vectors[:, : self.recipe.dimensions].float()), cut


@contextmanager
def _loading(model: Snapshot) -> Iterator[None]:
    try:
        with without_progress_bars():
            yield
    except HoldfairError:
        raise
    except Exception as error:  # the libraries raise many kinds for files that they cannot use
        raise HoldfairError(
            f"Cannot use {model.name!r} as a text encoder: {first_line(error)}\n"
            "Copy it again, or use another, such as sentence-transformers/all-MiniLM-L6-v2."
        ) from None


def _layers_of(model: Snapshot) -> list[tuple[str, str]]:
    """The layers after pooling. Only known types pass, as the library imports any class named."""
    if not (listed := model.find("modules.json")):
        return []
    for settings in "sentence_bert_config.json", "config_sentence_transformers.json":
        model.find(settings)  # raises if the Hub cannot say whether the file exists
    found = []
    for place, module in enumerate(read_json(listed)):
        package, _, kind = module["type"].rpartition(".")
        allowed = [("Transformer",), ("Pooling",), get_args(Layer)][min(place, 2)]
        if package.partition(".")[0] != "sentence_transformers" or kind not in allowed:
            raise ValueError(f"Its module {module['type']} is not supported at that place.")
        _check_files(model, kind, module["path"])
        found.append((kind, module["path"]))
    return found[2:]


def _check_files(model: Snapshot, kind: str, folder: str) -> None:
    """Fetch a module's files. Left to itself, the library would load a pickle or run code."""
    if kind in ("Transformer", "Normalize"):
        return
    config = read_json(model.file(f"{folder}/config.json"))
    if kind in ("Dense", "LayerNorm") and not model.find(f"{folder}/model.safetensors"):
        raise ValueError(f"Its module {folder} has no safetensors, and pickles are never loaded.")
    activation = config.get("activation_function", "torch.nn.Tanh")
    if not activation.startswith("torch.nn.") or activation.split(".")[-1] not in _ACTIVATIONS:
        raise ValueError(f"Its activation {activation} is not one of torch's.")


def _layer(model: Snapshot, kind: str, folder: str) -> nn.Module:
    if kind == "Normalize":
        return modules.Normalize()
    _check_files(model, kind, folder)
    return getattr(modules, kind).load(str(model.folder), subfolder=folder, local_files_only=True)


def _reader(model: Snapshot, recipe: EncoderRecipe) -> Any:
    """The tokenizer and the network, which give a vector for each token."""
    model.find("tokenizer_config.json")
    output = {"method": "forward", "method_output_name": "last_hidden_state"}
    inputs = {"text": output}
    if recipe.message_format:
        inputs["message"] = output | {"format": recipe.message_format}
    # In bfloat16 on a CPU, plain attention is faster than the fused kind, most of all in training.
    # Its memory grows with the square of a text's length.
    is_short = (recipe.stated_tokens or _NO_LIMIT) <= _USUAL_POSITIONS
    is_plain = is_short and recipe.route == "bfloat16" and best_device().type == "cpu"
    reader = modules.Transformer(
        str(model.folder),
        model_kwargs=_WEIGHTS | _LOCAL | ({"attn_implementation": "eager"} if is_plain else {}),
        processor_kwargs=dict(_LOCAL),
        config_kwargs=dict(_LOCAL),
        processing_kwargs=json.loads(recipe.tokenizer_options),
        modality_config=inputs,
        module_output_name="token_embeddings",
        do_lower_case=recipe.lower_case,
    )
    reader.max_seq_length = _most_tokens(recipe, reader.max_seq_length, reader.model)
    return reader


def _most_tokens(recipe: EncoderRecipe, of_tokenizer: int, network: Any) -> int:
    positions = getattr(network.config, "max_position_embeddings", -1)
    # RoBERTa and its kin number their positions from after the padding token's id.
    positions -= getattr(getattr(network, "embeddings", None), "padding_idx", -1) + 1
    if recipe.stated_tokens:
        return min(recipe.stated_tokens, positions) if positions > 0 else recipe.stated_tokens
    most = min(of_tokenizer, positions if positions > 0 else _USUAL_POSITIONS)
    return min(most, recipe.most_tokens or most)
