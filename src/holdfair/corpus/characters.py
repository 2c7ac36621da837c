"""A batch of texts as one array of characters, with hashes of their n-grams."""

import unicodedata
from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from holdfair.corpus.texts import FOLDS, Arrays, Floats, Ints, Texts

Hashes = NDArray[np.uint32]

ORDER = 4  # the longest n-gram that is counted
SPACE = np.uint32(ord(" "))
_GAP = " " * (ORDER - 1)
_SHINGLE, _SHINGLE_ODDS = 16, 4
_ODD = np.uint32(0x9E3779B1)
_CHARTED = 0x20001  # the characters from here on are ideographs


class Characters:
    """Texts joined by spaces, so that no n-gram spans two of them. All digits read as 0."""

    def __init__(self, texts: Texts, rows: Ints) -> None:
        joined = _GAP + _GAP.join([texts.excerpts[row] for row in rows.tolist()]) + _GAP
        self._written = code_points(joined)
        self.codes: Hashes = _chart()[0].take(self._written, mode="wrap")
        self.lengths = texts.lengths[rows]
        self.ends = np.cumsum(self.lengths + len(_GAP))
        self.starts = self.ends - self.lengths

    def __len__(self) -> int:
        return len(self.lengths)

    @cached_property
    def grams(self) -> list[Hashes]:
        """By length, from 1: a hash of the n-gram that ends at each place."""
        grams = [mixed(self.codes + _ODD)]
        while len(grams) < ORDER:
            grams.append(paired(np.roll(grams[-1], 1), grams[0]))
        return grams

    @cached_property
    def shingles(self) -> tuple[Ints, Hashes]:
        """Rows and hashes of a quarter of the 16-grams, sampled by hash so that copies agree.

        They keep their digits, or two tables of numbers would be duplicates of each other.
        """
        whole = mixed(self._written + _ODD)
        for length in 1, 2, 4, 8:
            whole = paired(np.roll(whole, length), whole)
        places = np.flatnonzero(whole < np.uint32(2**32 // _SHINGLE_ODDS))
        rows = self.rows_at(places)
        is_inside = (places >= (self.starts + _SHINGLE - 1)[rows]) & (places < self.ends[rows])
        return rows[is_inside], mixed(whole[places[is_inside]])

    def rows_at(self, ordered_places: Ints) -> Ints:
        firsts = np.searchsorted(ordered_places, self.starts[1:])
        return np.repeat(np.arange(len(self)), np.diff([0, *firsts, len(ordered_places)]))

    def is_letter(self) -> NDArray[np.bool_]:
        return _chart()[1].take(self.codes, mode="clip")

    def sums(self, values: NDArray[Any], skip: int = 0) -> Floats:
        """The sum of `values` over each text's characters, after the first `skip`."""
        starts = np.minimum(self.starts + skip, self.ends)
        edges = np.column_stack([starts, self.ends]).ravel()
        sums = np.add.reduceat(values.astype(np.float32, copy=False), edges)[::2]
        return np.where(starts < self.ends, sums, 0)


def code_points(text: str) -> Hashes:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)


def mixed(values: Hashes) -> Hashes:
    values = values * _ODD
    values ^= values >> np.uint32(15)
    values *= np.uint32(0x85EBCA77)
    return values


def paired(first: Hashes, second: Hashes) -> Hashes:
    """A hash of both, in their order."""
    both = first >> np.uint32(13)
    both ^= first
    both *= _ODD
    both += second
    return both


def batched(texts: Texts) -> Iterator[tuple[int, Ints, Characters]]:
    return ((fold, rows, Characters(texts, rows)) for fold, rows in texts.batches())


def gathered(texts: Texts, measure: Callable[[int, Ints, Characters], Arrays]) -> Arrays:
    """What `measure` gives for each batch, in the order of the texts."""
    found: Arrays = {}
    for fold, rows, characters in batched(texts):
        for name, values in measure(fold, rows, characters).items():
            if name not in found:
                found[name] = np.zeros(len(texts), values.dtype)
            found[name][rows] = values
    return found


def counts_by_fold(texts: Texts, keys_of: Callable[[Characters], Iterable[Hashes]]) -> Floats:
    """A hash table of counts for each fold."""
    bits = min(max(int(texts.lengths.sum()).bit_length() + 1, 12), 21)
    counts = np.zeros((FOLDS, 1 << bits), np.float32)
    for fold, _, characters in batched(texts):
        for keys in keys_of(characters):
            np.add.at(counts[fold], _slots(counts[fold], keys), np.float32(1))
    return counts


def of_other_folds(counts: Floats) -> Floats:
    """Cross-fit the counts, so that no text is judged by itself or by its exact duplicates."""
    return np.subtract(counts.sum(axis=0), counts, out=counts)


def looked_up(table: NDArray[Any], keys: Hashes) -> NDArray[Any]:
    return table.take(_slots(table, keys), mode="wrap")


def _slots(table: NDArray[Any], keys: Hashes) -> Hashes:
    return keys >> np.uint32(33 - len(table).bit_length())


@cache
def _chart() -> tuple[Hashes, NDArray[np.bool_]]:
    """What each character reads as, and whether it is a letter, or a mark or joiner of letters."""
    kinds = np.array([unicodedata.category(chr(code)) for code in range(_CHARTED)])
    reads_as = np.arange(0x110000, dtype=np.uint32)
    reads_as[np.flatnonzero(kinds == "Nd")] = ord("0")
    # Ethiopic and Tibetan part their words and syllables with marks of their own.
    reads_as[[*np.flatnonzero(kinds == "Zs"), *map(ord, "\t\n\r\u1361\u0f0b\u200b")]] = SPACE
    return reads_as, np.isin(kinds.astype("U1"), ["L", "M"]) | (kinds == "Cf")
