"""Several models of the same rows, as one: the weighted mean of their log probabilities."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import log_softmax

from holdfair.core.files import write_json
from holdfair.core.formats import read_json
from holdfair.core.split import Split
from holdfair.model.columns import TERMS
from holdfair.model.encoders import EncoderRecipe
from holdfair.model.explanations import WeightedSum
from holdfair.model.learner import FittedClassifier
from holdfair.model.linear import Linear
from holdfair.model.model import as_encoded
from holdfair.model.trees import Trees

FINE_TUNED = "fine-tuned"
_FILE = "blend.json"
_ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
_MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_SMALL_WORDS = 0.2
_MOST_ROWS_FOR_LINEAR = 5000  # in larger tables, a linear member adds little to the trees
_LEAVES, _LEARNING_RATE, _MOST_ROUNDS = (12, 4, 40), 0.04, 2500


@dataclass(frozen=True)
class EncoderBesideWords(Linear):
    """A linear model of a frozen encoder's features and of TF-IDF, which count equally."""

    encoder: str | None = None
    recipe: EncoderRecipe | None = None

    def prepared(self, rows: Split) -> Split:  # type: ignore[override]
        encoded = as_encoded(replace(rows, source=rows.columns), self.encoder, self.recipe)
        features = sparse.csr_array(encoded.source)
        counts = rows.columns.matrix[: features.shape[0], -TERMS:]
        return replace(rows, source=sparse.hstack([features, counts], "csr", np.float32))


def encoder_for(texts: Iterable[str]) -> str:
    """The English encoder if enough words are English stop words, or else the multilingual one."""
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    words = re.findall(r"\w+", " ".join(texts).lower())
    is_english = sum(word in ENGLISH_STOP_WORDS for word in words) >= _SMALL_WORDS * len(words)
    return _ENGLISH if is_english else _MULTILINGUAL


def members_for(
    seed: int,
    encoder: str | None,
    recipe: EncoderRecipe | None,
    rows: int = 0,
    work: Path | None = None,
) -> dict[str, Any]:
    """A blend's learners, for text if there is an `encoder`. The label model uses the first."""
    if encoder is None:
        slow = Trees(learning_rate=_LEARNING_RATE, rounds=_MOST_ROUNDS)
        trees = {f"trees-of-{n}": replace(slow, seed=seed + n, leaves=n) for n in _LEAVES}
        return trees | ({"linear": Linear(seed)} if rows < _MOST_ROWS_FOR_LINEAR else {})
    from holdfair.model.fine_tuning import FineTuning

    assert recipe
    return {
        "encoder-and-words": EncoderBesideWords(seed, encoder=encoder, recipe=recipe),
        "words": Linear(seed),
        FINE_TUNED: FineTuning.of(encoder, recipe, seed, work),
    }


def blended(scores: Mapping[str, Any], weights: Mapping[str, float]) -> NDArray[np.float32]:
    total = sum(weight * scores[name] for name, weight in weights.items())
    return log_softmax(total, axis=1).astype(np.float32)


@dataclass(frozen=True)
class Blend:
    """Each member with a weight is stored in a folder of its name."""

    learners: dict[str, Any]
    members: dict[str, Any]
    weights: dict[str, float]

    @property
    def details(self) -> dict[str, Any]:
        return {f"weight of {name}": self.weights.get(name, 0.0) for name in self.learners}

    @property
    def predictor(self) -> WeightedSum | None:
        """The members as one explainable model. None for text, where their inputs differ."""
        weighted: Any = [(self.weights[n], each.predictor) for n, each in self.members.items()]
        return None if FINE_TUNED in self.learners else WeightedSum(weighted)

    def log_probabilities(self, rows: Split) -> NDArray[np.float32]:
        scores = {
            name: member.log_probabilities(self.learners[name].prepared(rows))
            for name, member in self.members.items()
        }
        return blended(scores, self.weights)

    def save(self, folder: Path) -> None:
        write_json(folder / _FILE, self.weights)
        for name, member in self.members.items():
            (folder / name).mkdir()
            member.save(folder / name)

    @classmethod
    def load(cls, file: Callable[[str], Path], learners: dict[str, Any]) -> Self:
        def member(name: str) -> FittedClassifier:
            return FittedClassifier(learners[name].load(lambda part: file(f"{name}/{part}")))

        weights = read_json(file(_FILE))
        return cls(learners, {name: member(name) for name in weights}, weights)
