"""Any learner's inputs as a matrix of numbers, for small models that only need a likeness."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

_MOST_CATEGORIES = 30
_SPARSE_WIDTH = 256


def dense_features(inputs: Any) -> NDArray[np.float32]:
    """A table's numbers become ranks, and its commonest categories one-hot. Text is left out."""
    if sparse.issparse(inputs):
        return _sketch(sparse.csr_array(inputs))
    if isinstance(inputs, np.ndarray) and inputs.dtype.kind in "biuf" and np.isfinite(inputs).all():
        return inputs.reshape(len(inputs), -1).astype(np.float32)
    parts = [np.zeros((len(inputs), 0))]
    for _, column in pd.DataFrame(inputs).infer_objects().items():
        if pd.api.types.is_numeric_dtype(column):
            parts.append(column.rank(pct=True).to_numpy(np.float32, na_value=0)[:, None])
            continue
        codes, _ = pd.factorize(column.astype("str") if column.dtype == object else column)
        counts = np.bincount(codes + 1)
        common = np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES]
        parts.append(codes[:, None] + 1 == common[counts[common] > 1])
    return np.hstack(parts, dtype=np.float32)


def _sketch(matrix: Any) -> NDArray[np.float32]:
    """A count sketch, which roughly keeps the distances between rows."""
    hashed = pd.util.hash_array(matrix.indices.astype(np.int64))
    signs, columns = np.where(hashed >> 63, -1, 1), (hashed % _SPARSE_WIDTH).astype(np.int64)
    values = signs * np.sign(matrix.data) * np.log1p(np.abs(matrix.data))
    shape = matrix.shape[0], _SPARSE_WIDTH
    return sparse.csr_array((values, columns, matrix.indptr), shape, np.float32).toarray()
