"""Randomness as a function of the seed and the step, so a run can resume from its step alone."""

from enum import IntEnum, auto
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

_STEPS_AT_ONCE = 128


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
    LABEL_NOISE = auto()
    FORECAST = auto()


@lru_cache(maxsize=1024)  # a study's runs go through the same steps
def derive(seed: int, stream: Stream, index: int = 0) -> int:
    return int(np.random.SeedSequence([seed, stream, index]).generate_state(1)[0])


def step_seed(seed: int, step: int) -> int:
    return _step_seeds(seed, step // _STEPS_AT_ONCE)[step % _STEPS_AT_ONCE]


@lru_cache(maxsize=16)
def _step_seeds(seed: int, block: int) -> list[int]:
    """Derive seeds in blocks, since one at a time between steps is several times slower."""
    first = block * _STEPS_AT_ONCE
    return [derive(seed, Stream.STEP, step) for step in range(first, first + _STEPS_AT_ONCE)]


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
