"""The loss difference (Moore and Lewis, 2010), with models of character 4-grams."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from holdfair.corpus.characters import (
    Characters,
    batched,
    counts_by_fold,
    looked_up,
    of_other_folds,
)
from holdfair.corpus.texts import FOLDS, Floats, Texts

_PRIOR = np.float32(8)  # the pseudo-count given to the next lower order's estimate
_ALPHABET = 4096


@dataclass(frozen=True)
class NgramModel:
    """Each order is smoothed toward the one below it. It has a table of counts for each fold."""

    counts: Floats
    total: float

    @classmethod
    def fit(cls, texts: Texts, *, cross_fit: bool) -> Self:
        counts = counts_by_fold(texts, lambda characters: characters.grams)
        total = float(texts.lengths.sum())
        if cross_fit:
            return cls(of_other_folds(counts), total * (1 - 1 / FOLDS))
        return cls(counts.sum(axis=0, keepdims=True), total)

    def losses(self, characters: Characters, fold: int) -> Floats:
        """Each text's loss, in bits per character."""
        table = self.counts[fold % len(self.counts)]
        counts = looked_up(table, characters.grams[0])
        chances = (counts[1:] + np.float32(1)) / np.float32(self.total + _ALPHABET)
        for grams in characters.grams[1:]:
            contexts, counts = counts, looked_up(table, grams)
            # A count can exceed its context's only by sharing a slot.
            np.minimum(counts[1:], contexts[:-1], out=counts[1:])
            chances *= _PRIOR
            chances += counts[1:]
            chances /= contexts[:-1] + _PRIOR
        bits = characters.sums(np.append(np.float32(0), np.log2(chances)))
        return -bits / np.maximum(characters.lengths, 1)


@dataclass(frozen=True)
class LossDifference:
    """A text's loss under a model of the corpus, less that under a model of the holdout."""

    of_holdout: NgramModel
    of_corpus: NgramModel
    is_log_weight: ClassVar[bool] = False

    def scores(self, texts: Texts) -> Floats:
        scores = np.zeros(len(texts), np.float32)
        for fold, rows, characters in batched(texts):
            scores[rows] = self.of_corpus.losses(characters, fold)
            scores[rows] -= self.of_holdout.losses(characters, fold)
        return scores


def fit_ngrams(holdout: Texts, corpus: Texts) -> LossDifference:
    """As published, both models learn from about as much text. `corpus` is in random order."""
    before = np.cumsum(corpus.lengths) - corpus.lengths
    matched = corpus.take(before * (1 - 1 / FOLDS) < holdout.lengths.sum())
    return LossDifference(
        NgramModel.fit(holdout, cross_fit=False), NgramModel.fit(matched, cross_fit=True)
    )
