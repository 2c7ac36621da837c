"""Rows as flat features, for methods that compare sets of rows rather than train on them."""

import numpy as np
import torch
from numpy.typing import NDArray

from holdfair.core.errors import HoldfairError
from holdfair.core.progress import progress
from holdfair.models.patches import PatchEncoder
from holdfair.training.feeds import Feed, first_input
from holdfair.training.randomness import probe_rows

_CHUNK = 256
_MOST_VALUES = 160_000_000  # 640 MB of features; more rows get a coarser grid


@torch.no_grad()
def describe_rows(*feeds: Feed, coarse: bool = False) -> NDArray[np.float32]:
    """The rows of each feed in turn. Images become patch features; anything else is flattened."""

    def inputs(feed: Feed, rows: NDArray[np.int64]) -> torch.Tensor:
        return first_input(feed.batch(rows).data).float()

    total = sum(map(len, feeds))
    samples = [inputs(feed, probe_rows(len(feed), seed=0, most=250)) for feed in feeds]
    if len({sample.shape[1:] for sample in samples}) > 1:
        shapes = " and ".join(str(tuple(sample.shape[1:])) for sample in samples)
        raise HoldfairError(f"The sets' rows have the shapes {shapes}. Give them one shape.")
    sample = torch.cat(samples)
    encoder: torch.nn.Module = torch.nn.Flatten()
    if sample.ndim == 4:
        grid = np.clip(min(sample.shape[-1] // 4, np.sqrt(_MOST_VALUES / total / 128)), 1, 7)
        encoder = PatchEncoder(sample, *((32, 3) if coarse else (64, int(grid))))
    features, done = np.empty((total, encoder(sample[:1]).shape[1]), np.float32), 0
    with progress("Features", total, "row") as bar:
        for feed in feeds:
            for rows in np.split(np.arange(len(feed)), range(_CHUNK, len(feed), _CHUNK)):
                features[done : done + len(rows)] = encoder(inputs(feed, rows)).cpu().numpy()
                done += len(rows)
                bar.update(len(rows))
    if not np.isfinite(features).all():
        raise HoldfairError("Some inputs are NaN or infinite. Fill in or remove those rows.")
    return features
