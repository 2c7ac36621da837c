"""Randomness as a function of the seed and the step, so that the step is a run's whole position."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum, auto
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray


class Stream(IntEnum):
    """Independent uses of one seed."""

    WEIGHTS = auto()
    ORDER = auto()
    STEP = auto()
    REFERENCE = auto()
    PROBE = auto()
    SAMPLES = auto()
    HOLDOUT = auto()
    FOLDS = auto()
    VETTING = auto()
    FORECAST = auto()


def derive(seed: int, stream: Stream, index: int = 0) -> int:
    return int(np.random.SeedSequence([seed, stream, index]).generate_state(1)[0])


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch's global generators for a block, and hand them back as they were."""
    on_gpu = device.type == "cuda"
    with torch.random.fork_rng(devices=[device] if on_gpu else []):
        torch.default_generator.manual_seed(seed)
        if on_gpu:
            with torch.cuda.device(device):
                torch.cuda.manual_seed(seed)
        yield


def rows_at(step: int, rows: int, draw: int, seed: int) -> NDArray[np.int64]:
    """The rows drawn at a step. Each epoch is a new shuffle, less its incomplete last draw."""
    epoch, place = divmod(step, rows // draw)
    return _shuffle(rows, derive(seed, Stream.ORDER, epoch))[place * draw : (place + 1) * draw]


def probe_rows(rows: int, seed: int, most: int = 2000) -> NDArray[np.int64]:
    """A fixed subset that is cheap to evaluate on again and again."""
    return np.sort(_shuffle(rows, derive(seed, Stream.PROBE))[:most])


@lru_cache(maxsize=2)
def _shuffle(rows: int, seed: int) -> NDArray[np.int64]:
    return np.random.default_rng(seed).permutation(rows)
