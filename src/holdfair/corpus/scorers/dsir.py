"""DSIR (Xie et al., 2023): importance weights from hashed words and pairs of words."""

import unicodedata
from binascii import unhexlify
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from holdfair.corpus.characters import code_points
from holdfair.corpus.texts import Floats, Ints, Texts, encoded

BUCKETS, FEWEST_WORDS = 10_000, 100
_BATCH = 3 << 20  # characters; within one, each distinct word or pair is hashed once
_SPACE, _WORD, _PUNCTUATION = range(3)
_PLACE_VALUES = np.array([pow(2, 32 * place, BUCKETS) for place in reversed(range(8))])


@dataclass(frozen=True)
class Dsir:
    log_ratios: Floats  # by bucket
    is_log_weight: ClassVar[bool] = True

    def scores(self, texts: Texts) -> Floats:
        return self.weights_and_words(texts)[0]

    def weights_and_words(self, texts: Texts) -> tuple[Floats, Ints]:
        weights, features = np.zeros(len(texts)), np.zeros(len(texts), np.int64)
        for rows, buckets in _features(texts.whole()):
            weights += np.bincount(rows, self.log_ratios[buckets], len(texts))
            features += np.bincount(rows, minlength=len(texts))
        return weights, (features + 1) // 2


def fit_dsir(holdout: Texts, corpus: Texts) -> Dsir:
    return Dsir(_log_shares(holdout) - _log_shares(corpus))


def _log_shares(texts: Texts) -> Floats:
    counts = np.zeros(BUCKETS)
    for _, buckets in _features(texts.whole()):
        counts += np.bincount(buckets, minlength=BUCKETS)
    return np.log(counts / max(counts.sum(), 1) + 1e-8)


def _features(texts: Sequence[str]) -> Iterator[tuple[Ints, Ints]]:
    """The row and the bucket of each word, and then of each pair, a batch at a time."""
    database = _database().cursor()
    ends = np.flatnonzero(np.diff(np.cumsum([len(text) for text in texts]) // _BATCH)) + 1
    for batch in np.split(np.arange(len(texts)), ends):
        places, words = _words([texts[row].lower() for row in batch])
        rows, vocabulary = batch[places], words.dictionary
        ids = words.indices.to_numpy().astype(np.int64)
        yield rows, _buckets(vocabulary, database)[ids]
        is_pair = rows[1:] == rows[:-1]
        pairs = pa.array((ids[:-1] << 32 | ids[1:])[is_pair]).dictionary_encode()
        both = pairs.dictionary.to_numpy()
        sides = vocabulary.take(both >> 32), vocabulary.take(both & 0xFFFFFFFF)
        spelt = pc.binary_join_element_wise(*sides, b" ")
        yield rows[1:][is_pair], _buckets(spelt, database)[pairs.indices.to_numpy()]


def _words(texts: Sequence[str]) -> tuple[Ints, pa.DictionaryArray]:
    """Runs of word characters and runs of punctuation, as NLTK's WordPunctTokenizer cuts them."""
    joined = f" {' '.join(texts)} "
    kinds, utf8 = _kinds().take(code_points(joined), mode="wrap"), encoded(joined)
    changes = np.flatnonzero(kinds[1:] != kinds[:-1]) + 1
    first_bytes = np.flatnonzero(np.frombuffer(utf8, np.int8) >= -64)
    offsets = np.append(first_bytes[changes], len(utf8)).astype(np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(utf8)]
    is_word = kinds[changes] != _SPACE
    words = pa.Array.from_buffers(pa.binary(), len(changes), buffers).filter(pa.array(is_word))
    ends = np.cumsum([len(text) + 1 for text in texts])
    counts = np.diff(np.searchsorted(changes[is_word], ends), prepend=0)
    return np.repeat(np.arange(len(texts)), counts), words.dictionary_encode()


def _buckets(features: pa.Array, database: Any) -> Ints:
    """SHA-256 modulo the number of buckets, as published. Another hash would change the ranking."""
    # DuckDB hashes a column twice as fast as hashlib does its values.
    spelt = database.from_arrow(pa.table({"feature": features})).select("sha256(feature)")
    chunks = spelt.to_arrow_table()[0].cast(pa.binary(64)).chunks
    digests = b"".join(unhexlify(each.buffers()[1][: 64 * len(each)]) for each in chunks)
    return np.frombuffer(digests, ">u4").reshape(-1, 8) @ _PLACE_VALUES % BUCKETS


@cache
def _database() -> Any:
    import duckdb

    return duckdb.connect(config={"threads": 1})


@cache
def _kinds() -> NDArray[np.uint8]:
    charted = np.array([unicodedata.category(chr(code)) for code in range(0x40000)])
    families = charted.astype("U1")
    kinds = np.full(0x110000, _PUNCTUATION, np.uint8)
    is_word = np.isin(families, ["L", "M"]) | np.isin(charted, ["Nd", "Nl", "Pc"])
    kinds[[*np.flatnonzero(is_word), 0x200C, 0x200D]] = _WORD
    kinds[[*np.flatnonzero(families == "Z"), *range(9, 14), 0x85]] = _SPACE
    return kinds
