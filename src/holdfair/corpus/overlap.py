"""Which texts overlap an evaluation set, whatever their case, spacing and punctuation."""

import html
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from holdfair.core.errors import HoldfairError
from holdfair.corpus.reading import Corpus
from holdfair.corpus.texts import Ints, Mask, encoded

_WINDOW, _SHORTEST = 16, 30  # bytes of letters and digits
_MOST_OF, _LONG_RUN = 0.8, 200  # a row overlaps with this share of a passage, or so many windows
_TEMPLATE = 20  # a window in more passages is their shared instruction, and no test item
_FEWEST_OWN = 8  # windows that must be left of a passage without its template
_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})")
_FORMATTING = re.compile(r"</?[a-z][^<>]{0,100}>|\\[nt]|[\W_]")  # tags, escapes and punctuation
_ODD = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class EvaluationSet:
    """Hashed windows of its passages. A passage is one text, in any field of a row."""

    hashes: NDArray[np.uint64]  # sorted
    passages: Ints  # of each hash
    needed: NDArray[Any]  # by passage: how many of its windows make an overlap
    is_taken: Mask  # a prefilter on a hash's top bits, to skip most binary searches
    unmatchable: int  # rows with no usable passage

    @classmethod
    def fit(cls, corpora: Sequence[Corpus]) -> Self:
        blocks = (block for corpus in corpora for _, block in corpus.blocks(None))
        rows = [_passages(record) for block in blocks for _, record in block.records()]
        texts = []
        for text, uses in Counter(text for row in rows for text in row).items():
            # A long text that only some rows share is what they ask about, and no instruction.
            texts += [text] * (1 if len(text) >= _LONG_RUN and uses <= len(rows) / 2 else uses)
        passages, hashes = _windows(texts)
        order = np.lexsort((passages, hashes))
        passages, hashes = passages[order], hashes[order]
        is_new = np.diff(hashes, prepend=np.uint64(0)).astype(bool)
        is_new |= np.diff(passages, prepend=-1) != 0
        _, counts = np.unique(hashes[is_new], return_counts=True)
        is_own = np.repeat(counts <= np.clip(len(rows) // 2, 2, _TEMPLATE), counts)
        passages, hashes = passages[is_new][is_own], hashes[is_new][is_own]
        sizes = np.bincount(passages, minlength=len(texts))
        is_usable = sizes >= [min(len(text) - _WINDOW + 1, _FEWEST_OWN) for text in texts]
        if not (usable := {texts[passage] for passage in np.flatnonzero(is_usable)}):
            raise HoldfairError(
                f"No row of {corpora[0].name} has a text of its own with {_WINDOW} letters or "
                "digits. Give --exclude the evaluation set's questions or passages."
            )
        needed = np.where(is_usable, np.minimum(_MOST_OF * sizes, _LONG_RUN), np.inf)
        is_taken = np.zeros(8 << len(hashes).bit_length(), bool)
        is_taken[_slots(is_taken, hashes)] = True
        return cls(hashes, passages, needed, is_taken, sum(map(usable.isdisjoint, rows)))

    def overlaps(self, texts: Sequence[str]) -> Mask:
        rows, hashes = _windows([_folded(text) for text in texts])
        is_likely = self.is_taken[_slots(self.is_taken, hashes)]
        rows, hashes = rows[is_likely], hashes[is_likely]
        firsts = np.searchsorted(self.hashes, hashes)
        counts = np.searchsorted(self.hashes, hashes, "right") - firsts
        places = np.repeat(firsts - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())
        hits = np.unique(np.repeat(rows, counts) << 32 | places)
        pairs, shared = np.unique(
            hits >> 32 << 32 | self.passages[hits & 0xFFFFFFFF], return_counts=True
        )
        found = pairs[shared >= self.needed[pairs & 0xFFFFFFFF]] >> 32
        return np.isin(np.arange(len(texts)), found)


def _passages(record: Any) -> list[bytes]:
    """A record's texts. Short secondary ones are skipped, as options or labels match by chance."""
    texts = sorted({*map(_folded, _strings(record))}, key=len, reverse=True)
    return [text for at, text in enumerate(texts) if len(text) >= (_SHORTEST if at else _WINDOW)]


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _strings(each)


def _folded(text: str) -> bytes:
    text = _ESCAPE.sub(lambda found: chr(int(found[1], 16)), html.unescape(text))
    return encoded(_FORMATTING.sub("", unicodedata.normalize("NFKD", text).casefold()))


def _windows(texts: Sequence[bytes]) -> tuple[Ints, NDArray[np.uint64]]:
    """The text and the hash of every window that lies within one text."""
    owners = np.repeat(np.arange(len(texts)), [len(text) for text in texts])
    hashes = np.frombuffer(b"".join(texts), np.uint8).astype(np.uint64)
    for length in 1, 2, 4, 8:
        hashes = hashes[:-length] * _ODD + hashes[length:]
        hashes = (hashes ^ hashes >> np.uint64(29)) * _ODD
    starts = owners[: len(hashes)]
    is_inside = starts == owners[_WINDOW - 1 :]
    return starts[is_inside], hashes[is_inside]


def _slots(table: Mask, hashes: NDArray[np.uint64]) -> NDArray[np.uint64]:
    return hashes >> np.uint64(65 - len(table).bit_length())
