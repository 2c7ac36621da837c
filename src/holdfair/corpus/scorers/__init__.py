"""What learns from the holdout and from the corpus, and says which of the two a text is like."""

from collections.abc import Callable
from functools import partial
from typing import Protocol

from holdfair.corpus.scorers.dsir import fit_dsir
from holdfair.corpus.scorers.ngram import fit_ngrams
from holdfair.corpus.texts import Floats, Texts


class Scorer(Protocol):
    @property
    def is_log_weight(self) -> bool:
        """Such scores add up over a text, and are sampled by. Others are means, and are ranked."""

    def scores(self, texts: Texts) -> Floats:
        """Higher for a text that is more like the holdout."""


Learner = Callable[[Texts, Texts], Scorer]  # from the holdout and a sample of the corpus

COUNTING: dict[str, Learner] = {"ngram": fit_ngrams, "dsir": fit_dsir}


def learner_named(name: str, seed: int) -> Learner:
    if name in COUNTING:
        return COUNTING[name]
    from holdfair.corpus.scorers.language_model import fit_language_model, load

    return partial(fit_language_model, *load(name), seed)
