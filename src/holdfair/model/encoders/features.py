"""A frozen encoder's features, computed once for each set of images or texts."""

# ruff: noqa: E402 (the extra is checked for before its packages are imported)

from holdfair.core.errors import HoldfairError, counted, require

require("torch", "An encoder")

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
import torch
from numpy.typing import NDArray

from holdfair.core.devices import as_model_input, autocast, best_device, has_bfloat16, sent
from holdfair.core.disk import MOST_UNCACHED, Piece, held_rows, open_rows, write_rows
from holdfair.core.files import cache_folder, made_once
from holdfair.core.fingerprint import fingerprint
from holdfair.core.formats import VERSIONS
from holdfair.core.progress import log, progress
from holdfair.core.split import Split
from holdfair.core.structure import plain
from holdfair.model.encoders import EncoderRecipe, Route
from holdfair.model.encoders.hub import Snapshot, pinned
from holdfair.model.encoders.images import Encoder, is_resnet18, load_encoder
from holdfair.model.encoders.resnet import ResNet18, fuse

if TYPE_CHECKING:
    from holdfair.model.encoders.sentences import SentenceEncoder

_IMAGES_ON_CPU, _IMAGES_ON_GPU = 32, 64
# One core is at full speed by 512 tokens. A larger batch only adds padding, and misses its cache.
_TOKENS_A_CORE, _TOKENS_ON_GPU = 512, 16_384
_TEXTS_SORTED_TOGETHER = 8192


def own_recipe(split: Split, encoder: str, least_side: int | None = None) -> EncoderRecipe:
    """What the encoder's own settings ask for now, on rows like these."""
    has_text, model = _has_text(split, encoder), pinned(encoder)
    recipe = EncoderRecipe(whole_patches=True, least_side=least_side)
    if has_text:
        recipe = _sentence_recipe(model, model.key)
    route = _routes(best_device(), winograd=not has_text and is_resnet18(model))[0]
    return replace(recipe, revision=model.revision, route=route)


def embedded(split: Split, encoder: str, recipe: EncoderRecipe | None = None) -> Split:
    """The same rows, with the encoder's features in place of their pixels or their text."""
    has_text, recipe = _has_text(split, encoder), recipe or own_recipe(split, encoder)
    model, recipe = pinned(encoder, recipe.revision), on_this_machine(recipe)
    rows = int(split.ids.max()) + 1

    def pieces() -> Iterator[Piece]:
        """Laid out by row id, like the pixels. Rows outside the split stay holes."""
        encode = _of_texts if has_text else _of_images
        with progress("Features", len(split), "row") as bar:
            for positions, features in encode(split, model, recipe):
                yield split.ids[positions], features
                bar.update(len(positions))

    if split.labels is None and rows <= MOST_UNCACHED:
        return replace(split, source=held_rows(rows, pieces()), encoder=encoder, columns=None)
    parts = [VERSIONS["cache"], encoder, model.key, plain(recipe)]
    parts += [split.shape, split.ids, split.digests]
    if has_text:  # the other columns' scaling depends on the training rows
        parts.append(split.inputs(slice(1000)))
    path = cache_folder("features") / f"{fingerprint(*parts)}.npy"
    path = made_once(path, lambda scratch: write_rows(scratch, rows, pieces()))
    return replace(split, source=open_rows(path), encoder=encoder, columns=None)


def on_this_machine(recipe: EncoderRecipe) -> EncoderRecipe:
    """The recipe, in float32 if this machine lacks its route."""
    is_lacking = recipe.route and recipe.route not in _routes(best_device())
    return replace(recipe, route="float32") if is_lacking else recipe


def _has_text(split: Split, encoder: str) -> bool:
    has_text = split.columns is not None and split.columns.texts is not None
    if not has_text and not split.holds_images:
        raise HoldfairError(
            f"The encoder {encoder!r} reads images or text. Name a column of text with --text; "
            "for a plain table, use --model mlp and no encoder."
        )
    if has_text:
        require("encoders", "A text encoder")
    return has_text


def _routes(device: torch.device, *, winograd: bool = True) -> list[Route]:
    """The compute routes that suit this machine, the fastest first."""
    has_avx2_only = device.type == "cpu" and torch.backends.cpu.get_cpu_capability() == "AVX2"
    fast: dict[Route, bool] = {
        "bfloat16": has_bfloat16(device),
        "winograd": winograd and has_avx2_only,
        "float32": True,
    }
    return [route for route in fast if fast[route]]


def _of_images(split: Split, model: Snapshot, recipe: EncoderRecipe) -> Iterator[Piece]:
    device = best_device()
    network = _image_encoder(model, model.key, recipe, device)
    rows = _IMAGES_ON_CPU if device.type == "cpu" else _IMAGES_ON_GPU
    for positions in _chunks(np.arange(len(split)), rows):
        with torch.no_grad(), autocast(device, recipe.precision("auto")):
            features = network(as_model_input(sent(split.inputs(positions), device)))
        yield positions, features.float().cpu().numpy()


def _of_texts(split: Split, model: Snapshot, recipe: EncoderRecipe) -> Iterator[Piece]:
    """Each text's embedding, followed by the features of the row's other columns."""
    device, texts, cut = best_device(), split.columns.texts[split.ids], 0
    network = _sentence_encoder(model, model.key, recipe, device)
    for positions in batches_by_length(network, texts):
        with autocast(device, recipe.precision()):
            features, newly_cut = network(texts[positions])
        cut += newly_cut
        yield positions, np.hstack([features.cpu().numpy(), split.inputs(positions)])
    if cut:
        texts_cut = counted(cut, "text")
        log.warning("The encoder stopped at token %d in %s.", network.most_tokens, texts_cut)


def batches_by_length(
    network: "SentenceEncoder", texts: NDArray[np.object_]
) -> Iterator[NDArray[np.int64]]:
    """Positions of texts of like length, so that little is spent on padding."""
    on_cpu = best_device().type == "cpu"
    tokens = _TOKENS_A_CORE * torch.get_num_threads() if on_cpu else _TOKENS_ON_GPU
    for window in _chunks(np.arange(len(texts)), _TEXTS_SORTED_TOGETHER):
        lengths = network.lengths(texts[window])
        order = np.argsort(lengths, kind="stable")[::-1]
        while len(order):
            rows = max(tokens // max(lengths[order[0]], 1), 1)
            yield window[order[:rows]]
            order = order[rows:]


def _chunks(positions: NDArray[np.int64], size: int) -> list[NDArray[np.int64]]:
    return np.split(positions, range(size, len(positions), size))


# Each of these is made once for all of a run's splits. The `key` changes with a folder's files.


@lru_cache(maxsize=1)
def _sentence_recipe(model: Snapshot, key: str) -> EncoderRecipe:
    from holdfair.model.encoders.sentences import sentence_recipe

    return sentence_recipe(model)


@lru_cache(maxsize=1)
def _sentence_encoder(
    model: Snapshot, key: str, recipe: EncoderRecipe, device: torch.device
) -> "SentenceEncoder":
    from holdfair.model.encoders.sentences import SentenceEncoder

    return SentenceEncoder(model, recipe).to(device)


@lru_cache(maxsize=1)
def _image_encoder(
    model: Snapshot, key: str, recipe: EncoderRecipe, device: torch.device
) -> Encoder:
    encoder = load_encoder(model.name, recipe.whole_patches, recipe.revision).eval()
    if recipe.least_side:
        encoder.sides = recipe.least_side, max(recipe.least_side, encoder.sides[1])
    if recipe.route and isinstance(encoder.network, ResNet18):
        fuse(encoder.network, winograd=recipe.route == "winograd")
    return encoder.to(device)
