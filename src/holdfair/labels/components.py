"""The inputs' principal components, along which a correction may vary."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from holdfair.model.dense import dense_encoder

_MOST = 256

Features = NDArray[np.float32]


def components_of(sample: Any) -> Callable[[Any], Features]:
    """A function from inputs like these to rows of length about 1, the widest direction first."""
    encode = _tf_idf(sample) if sparse.issparse(sample) else _tamed(sample)
    spreads, axes = _principal(features := encode(sample))
    # What many rows share is worth more than its spread: a few holdout rows can teach only that.
    axes = axes * np.sqrt(spreads**2 + np.sum(spreads**2) / _MOST)
    centre = (projected := features @ axes).mean(axis=0)
    length = np.sqrt(np.square(projected - centre).sum(axis=1).mean()) or 1
    return lambda inputs: ((encode(inputs) @ axes - centre) / length).astype(np.float32)


def _tamed(sample: Any) -> Callable[[Any], Features]:
    """Centred, and with no column so wide that it drowns the others."""
    encode = dense_encoder(sample)
    centre, spreads = (features := encode(sample)).mean(axis=0), features.std(axis=0)
    scale = np.maximum(spreads, 3 * np.median(spreads[spreads > 0]) if spreads.any() else 1)
    return lambda inputs: (encode(inputs) - centre) / scale


def _tf_idf(sample: Any) -> Callable[[Any], Any]:
    terms, rows = np.unique(sparse.csr_array(sample).indices, return_counts=True)
    terms, idf = terms[rows > 1], np.log(sample.shape[0] / rows[rows > 1]) + 1

    def encode(inputs: Any) -> Any:
        found = sparse.coo_array(inputs)
        known = np.isin(found.col, terms)
        rows, columns, counts = (
            found.row[known],
            terms.searchsorted(found.col[known]),
            found.data[known],
        )
        values = np.sign(counts) * np.log1p(np.abs(counts)) * idf[columns]
        values /= np.sqrt(np.bincount(rows, values**2) + 1e-12)[rows]
        return sparse.csr_array((values, (rows, columns)), (found.shape[0], len(terms)), np.float32)

    return encode


def _principal(features: Any) -> tuple[Features, Features]:
    """Singular values, largest first, and an axis in each column."""
    if features.shape[1] > 1024:
        from sklearn.utils.extmath import randomized_svd

        _, spreads, axes = randomized_svd(features, _MOST, n_iter=2, random_state=0)
        return spreads, axes.T
    gram = features.T @ features
    squares, axes = np.linalg.eigh(gram.toarray() if sparse.issparse(gram) else gram)
    return np.sqrt(squares[::-1][:_MOST].clip(0)), axes[:, ::-1][:, :_MOST]
