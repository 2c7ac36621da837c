"""Exact and near duplicates, by MinHash (Broder, 1997) over each text's shingles."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from holdfair.corpus.characters import Characters
from holdfair.corpus.texts import Arrays, Mask

# Texts that share 85% of their shingles match in some band 97% of the time; at 30%, about 1%.
BANDS = tuple(f"band_{number}" for number in range(6))
_HASHES_A_BAND, _FEWEST_SHINGLES = 5, 8
_MULTIPLIERS = (
    np.random.RandomState(0).randint(2**32, size=(6, _HASHES_A_BAND), dtype=np.uint32) | 1
)
_ODD = np.uint64(0x9E3779B97F4A7C15)


def keys(
    characters: Characters, digests: NDArray[np.uint64], prompts: NDArray[np.uint64]
) -> Arrays:
    """Each band's key. Short texts match only exactly, and responses only under one prompt."""
    rows, shingles = characters.shingles
    counts = np.bincount(rows, minlength=len(characters))
    long = np.flatnonzero(counts >= _FEWEST_SHINGLES)
    shingles = shingles[counts[rows] >= _FEWEST_SHINGLES]
    firsts = np.cumsum(counts[long]) - counts[long]
    found = {name: digests.copy() for name in BANDS}
    for name, multipliers in zip(BANDS, _MULTIPLIERS, strict=True):
        key = prompts[long]
        for multiplier in multipliers:
            key = key * _ODD + np.minimum.reduceat(shingles * multiplier, firsts)
        found[name][long] = key
    return found


def find_duplicates(bands: Iterable[NDArray[np.uint64]], doubts: NDArray[np.float32]) -> Mask:
    """All but the least doubted of each set of rows that share a key."""
    is_duplicate = np.zeros(len(doubts), bool)
    for band in bands:
        rows = np.argsort(band)
        band.sort()
        is_same = band[1:] == band[:-1]
        follows, leads = np.append(False, is_same), np.append(is_same, False)
        rows, firsts = rows[follows | leads], np.flatnonzero(~follows[follows | leads])
        # A positive float's bits sort as it does. The row's number settles a tie.
        ranks = np.abs(doubts[rows]).view(np.int32).astype(np.int64) << 32 | rows
        is_spare = np.zeros(len(doubts), bool)
        is_spare[rows] = True
        is_spare[np.minimum.reduceat(ranks, firsts) & 0xFFFFFFFF] = False
        is_duplicate |= is_spare
    return is_duplicate
