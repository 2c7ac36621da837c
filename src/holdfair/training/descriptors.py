"""Rows as flat features, for methods that compare sets of rows rather than train on them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from holdfair.core import disk
from holdfair.core.errors import HoldfairError
from holdfair.core.files import cache_folder, made_once
from holdfair.core.fingerprint import fingerprint
from holdfair.core.formats import VERSIONS
from holdfair.core.progress import progress
from holdfair.core.seeds import probe_rows
from holdfair.core.split import Split
from holdfair.guides.batch import first_input
from holdfair.models.patches import PatchEncoder
from holdfair.training.device import autocast, best_device
from holdfair.training.feeds import Feed, SplitFeed

MAX_VALUES = 500_000_000
_CHUNK = 256
_MOST_VALUES = 160_000_000  # 640 MB of features; more rows get a coarser grid


def describe_rows(*feeds: Feed) -> NDArray[np.float32]:
    """The rows of each feed in turn. Images become patch features; anything else is flattened."""
    total, sample = sum(map(len, feeds)), _sample(feeds)
    encoder: nn.Module = nn.Flatten()
    if sample.ndim == 4:
        grid = np.clip(min(sample.shape[-1] // 4, np.sqrt(_MOST_VALUES / total / 128)), 1, 7)
        encoder = PatchEncoder(sample, 64, int(grid), 1)
    if total * (width := encoder(sample[:1]).shape[1]) > MAX_VALUES:
        raise HoldfairError(
            f"These {total:,} rows have {width:,} features each, and weights need them all in "
            f"memory. The limit is {MAX_VALUES:,} values. Use fewer rows, or fewer --inputs."
        )
    return _held(_pieces(encoder, feeds, "float32"), total, width)


def as_patches(
    train: Split, holdout: Split, atoms: int, precision: str = "float32"
) -> tuple[Split, Split]:
    """Both sets, with coarse patch features in place of their pixels, for a head to learn from."""
    if not train.holds_images:
        raise HoldfairError("Patch features are made from pixels. Give images, and no --encoder.")
    feeds = [SplitFeed(split, best_device()) for split in (train, holdout)]
    total, sample = len(train) + len(holdout), _sample(feeds)
    encoder = PatchEncoder(sample, atoms, 3, 2 if train.shape[0] >= 32 else 1)
    one, pieces = encoder(sample[:1]), _pieces(encoder, feeds, precision)
    source: Any
    if total * one.nbytes <= disk.MOST_HELD_BYTES:
        source = _held(pieces, total, one.shape[1])
    else:
        key = fingerprint(VERSIONS["cache"], train.digests, holdout.digests, atoms, precision)
        path = cache_folder("features") / f"{key}.npy"
        source = disk.open_rows(made_once(path, lambda to: disk.write_rows(to, total, pieces)))
    ours, theirs = np.split(np.arange(total), [len(train)])
    return replace(train, source=source, ids=ours), replace(holdout, source=source, ids=theirs)


def _inputs(feed: Feed, rows: NDArray[np.int64]) -> Tensor:
    return first_input(feed.batch(rows).data).detach().float()


def _sample(feeds: Sequence[Feed]) -> Tensor:
    samples = [_inputs(feed, probe_rows(len(feed), seed=0, most=250)) for feed in feeds]
    if len({sample.shape[1:] for sample in samples}) > 1:
        shapes = " and ".join(str(tuple(sample.shape[1:])) for sample in samples)
        raise HoldfairError(f"The sets' rows have the shapes {shapes}. Give them one shape.")
    return torch.cat(samples)


def _pieces(encoder: nn.Module, feeds: Sequence[Feed], precision: str) -> Iterator[disk.Piece]:
    done = 0
    with progress("Features", sum(map(len, feeds)), "row") as bar:
        for feed in feeds:
            for rows in np.split(np.arange(len(feed)), range(_CHUNK, len(feed), _CHUNK)):
                with torch.no_grad(), autocast(feed.device, precision):
                    features = encoder(_inputs(feed, rows)).float().cpu().numpy()
                if not np.isfinite(features).all():
                    raise HoldfairError("Some inputs are NaN or infinite. Fill in or remove them.")
                yield done + rows, features
                bar.update(len(rows))
            done += len(feed)


def _held(pieces: Iterator[disk.Piece], rows: int, width: int) -> NDArray[np.float32]:
    features = np.empty((rows, width), np.float32)
    for places, piece in pieces:
        features[places] = piece
    return features
