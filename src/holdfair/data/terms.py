"""Texts as sparse counts of their words, word pairs and runs of letters."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

# A term's column is its hash, so a text is read once for all fits, and no vocabulary is stored.
# There are so many columns that two terms hardly ever share one. Words take the first half.
TERMS = 2**30


def term_counts(texts: NDArray[np.object_]) -> Any:
    from sklearn.feature_extraction.text import HashingVectorizer

    counting = {"n_features": TERMS // 2, "alternate_sign": False, "norm": None, "dtype": "float32"}
    words = HashingVectorizer(ngram_range=(1, 2), token_pattern=r"\w+|[^\w\s]", **counting)
    letters = HashingVectorizer(analyzer="char_wb", ngram_range=(2, 5), **counting)
    return sparse.hstack([words.transform(texts), letters.transform(texts)], format="csr")
