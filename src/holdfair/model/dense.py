"""Any learner's inputs as a dense matrix, for uses that only need rough distances between rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from holdfair.core.objects import TEXT

_MOST_CATEGORIES = 30
_SPARSE_WIDTH = 256


def dense_features(inputs: Any) -> NDArray[np.float32]:
    return dense_encoder(inputs)(inputs)


def dense_encoder(sample: Any) -> Callable[[Any], NDArray[np.float32]]:
    """A table's numbers become ranks, and its commonest categories one-hot. Text is left out."""
    if sparse.issparse(sample):
        return lambda inputs: _sketch(sparse.csr_array(inputs))
    if isinstance(sample, np.ndarray) and sample.dtype.kind in "biuf" and np.isfinite(sample).all():
        return lambda inputs: np.nan_to_num(inputs.reshape(len(inputs), -1).astype(np.float32))
    encoders = [_column_encoder(each) for _, each in pd.DataFrame(sample).infer_objects().items()]

    def encode(inputs: Any) -> NDArray[np.float32]:
        columns = zip(encoders, pd.DataFrame(inputs).items(), strict=True)
        return np.hstack([encoder(column) for encoder, (_, column) in columns], dtype=np.float32)

    return encode


def _column_encoder(sample: pd.Series) -> Callable[[pd.Series], Any]:
    if not pd.api.types.is_numeric_dtype(sample):
        counts = _hashable(sample).value_counts(dropna=False)[:_MOST_CATEGORIES]
        common = pd.Index(list(counts.index[counts > 1]), dtype=object)
        return lambda column: common.get_indexer(_hashable(column))[:, None] == range(len(common))
    known = np.sort(sample.dropna().to_numpy(float))

    def ranks(column: pd.Series) -> Any:
        values = column.to_numpy(float, na_value=-np.inf)[:, None]
        below, up_to = known.searchsorted(values), known.searchsorted(values, "right")
        return (below + up_to) / (2 * len(known) or 1)

    return ranks


def _hashable(column: pd.Series) -> pd.Series:
    return column.astype(TEXT) if column.dtype == object else column


def _sketch(matrix: Any) -> NDArray[np.float32]:
    """A count sketch, which roughly keeps the distances between rows."""
    hashed = pd.util.hash_array(matrix.indices.astype(np.int64))
    signs, columns = np.where(hashed >> 63, -1, 1), (hashed % _SPARSE_WIDTH).astype(np.int64)
    values = signs * np.sign(matrix.data) * np.log1p(np.abs(matrix.data))
    shape = matrix.shape[0], _SPARSE_WIDTH
    return sparse.csr_array((values, columns, matrix.indptr), shape, np.float32).toarray()
