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

from holdfair.core.devices import as_model_input, autocast, best_device, sent
from holdfair.core.disk import Piece, open_rows, write_rows
from holdfair.core.files import cache_folder, made_once
from holdfair.core.fingerprint import fingerprint
from holdfair.core.formats import VERSIONS
from holdfair.core.progress import log, progress
from holdfair.core.split import Split
from holdfair.core.structure import plain
from holdfair.model.encoders import EncoderRecipe
from holdfair.model.encoders.hub import Snapshot, pinned
from holdfair.model.encoders.images import load_encoder

if TYPE_CHECKING:
    from holdfair.model.encoders.sentences import SentenceEncoder

_CHUNK = 64


def own_recipe(split: Split, encoder: str, least_side: int | None = None) -> EncoderRecipe:
    """What the encoder's own settings ask for now, on rows like these."""
    has_text, model = _has_text(split, encoder), pinned(encoder)
    recipe = EncoderRecipe(whole_patches=True, least_side=least_side)
    if has_text:
        recipe = _sentence_recipe(model, model.key)
    return replace(recipe, revision=model.revision)


def embedded(split: Split, encoder: str, recipe: EncoderRecipe | None = None) -> Split:
    """The same rows, with the encoder's features in place of their pixels or their text."""
    has_text, recipe = _has_text(split, encoder), recipe or own_recipe(split, encoder)
    model = pinned(encoder, recipe.revision)
    parts = [VERSIONS["cache"], encoder, model.key, plain(recipe)]
    parts += [split.shape, split.ids, split.digests]
    if has_text:  # the other columns' scaling depends on the training rows
        parts.append(split.inputs(slice(1000)))

    def pieces() -> Iterator[Piece]:
        """Laid out by row id, like the pixels. Rows outside the split stay holes."""
        encode = _of_texts if has_text else _of_images
        with progress("Features", len(split), "row") as bar:
            for positions, features in encode(split, model, recipe):
                yield split.ids[positions], features
                bar.update(len(positions))

    path = made_once(
        cache_folder("features") / f"{fingerprint(*parts)}.npy",
        lambda scratch: write_rows(scratch, int(split.ids.max()) + 1, pieces()),
    )
    return replace(split, source=open_rows(path), encoder=encoder, columns=None)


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


def _of_images(split: Split, model: Snapshot, recipe: EncoderRecipe) -> Iterator[Piece]:
    device = best_device()
    network = load_encoder(model.name, recipe.whole_patches, recipe.revision).eval().to(device)
    if recipe.least_side:
        network.sides = recipe.least_side, max(recipe.least_side, network.sides[1])
    for positions in _chunks(np.arange(len(split))):
        with torch.no_grad(), autocast(device, "auto"):
            features = network(as_model_input(sent(split.inputs(positions), device)))
        yield positions, features.float().cpu().numpy()


def _of_texts(split: Split, model: Snapshot, recipe: EncoderRecipe) -> Iterator[Piece]:
    """Shortest first, which wastes the least on padding. Other input columns go alongside."""
    network = _sentence_encoder(model, model.key, recipe)
    texts = split.columns.texts[split.ids]
    cut = 0
    for positions in _chunks(np.argsort([len(text) for text in texts], kind="stable")):
        features, newly_cut = network(texts[positions])
        cut += newly_cut
        yield positions, np.hstack([features.cpu().numpy(), split.inputs(positions)])
    if cut:
        texts_cut = counted(cut, "text")
        log.warning("The encoder stopped at token %d in %s.", network.most_tokens, texts_cut)


@lru_cache(maxsize=1)
def _sentence_recipe(model: Snapshot, key: str) -> EncoderRecipe:
    from holdfair.model.encoders.sentences import sentence_recipe

    return sentence_recipe(model)


@lru_cache(maxsize=1)
def _sentence_encoder(model: Snapshot, key: str, recipe: EncoderRecipe) -> "SentenceEncoder":
    """Loaded once for all of a run's splits."""
    from holdfair.model.encoders.sentences import SentenceEncoder

    return SentenceEncoder(model, recipe).to(best_device())


def _chunks(positions: NDArray[np.int64]) -> list[NDArray[np.int64]]:
    return np.split(positions, range(_CHUNK, len(positions), _CHUNK))
