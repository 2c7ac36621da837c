"""Categories as numbers for trees: how much likelier each class is among a category's rows.

This is scikit-learn's `TargetEncoder(smooth=10)`, less the overall mean. That class takes no
weights and no soft labels of several classes, and its folds would part a row from its family.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from holdfair.metrics.estimates import Floats, Integers
from holdfair.model.columns import FEWEST_PEOPLE, Features
from holdfair.model.folds import fold_of_each
from holdfair.model.learner import Examples

MARK = "~"  # in an encoded feature's name, before its class
_SMOOTHING, _FOLDS = 10, 5
_MOST_CLASSES = 8  # each adds a feature for every column. With more, LightGBM splits the categories
_AMPLE_ROWS = 1000  # with this many rows per category, leakage is too small to need cross-fitting

Effects = dict[str, Features]  # by column: a row for each category, and a last one for any other


def encoded(examples: Examples, seed: int) -> tuple[Effects, dict[str, NDArray[Any]]]:
    """The encodings for new rows, and out-of-fold ones for these rows where they are needed."""
    effects, own, folds = {}, {}, None
    if not isinstance(examples.inputs, pd.DataFrame) or examples.classes > _MOST_CLASSES:
        return {}, {}
    labels, weights = examples.soft_labels[:, int(examples.classes == 2) :], examples.weights
    distinct = len(pd.unique(examples.rows.digests))
    for name, column in examples.inputs.select_dtypes("category").items():
        size = len(column.cat.categories) + 1
        codes = column.array.codes.astype(np.int64) % size
        effects[name] = _effects(codes, size, labels, weights)
        # The classes of one or two rows could be read back from their category's effect.
        effects[name][np.bincount(codes, minlength=size) < FEWEST_PEOPLE] = 0
        # If rows differ only here, each category lies in one fold and cannot be cross-fitted.
        if len(codes) < _AMPLE_ROWS * size and distinct > size:
            folds = fold_of_each(examples.rows, _FOLDS, seed) if folds is None else folds
            others = [_effects(codes, size, labels, weights * (folds != f)) for f in range(_FOLDS)]
            own[name] = np.stack(others)[folds, codes]
    return effects, own


def features_of(inputs: Any, effects: Effects, own: Mapping[str, Any] | None = None) -> Any:
    """A table's columns as a matrix. Categories that have no effects become their codes."""
    if not isinstance(inputs, pd.DataFrame | dict):
        return inputs
    parts = []
    for name, column in inputs.items():
        values = column.array.codes if isinstance(column.dtype, pd.CategoricalDtype) else column
        if name in effects:
            values = own[name] if own and name in own else effects[name][values]
        parts.append(np.asarray(values, np.float32).reshape(len(values), -1))
    return np.concatenate(parts, axis=1)


def _effects(codes: Integers, size: int, labels: Floats, weights: Floats) -> Features:
    centred = labels - weights @ labels / (weights.sum() or 1)
    sums = np.column_stack([np.bincount(codes, weights * each, size) for each in centred.T])
    return (sums / (np.bincount(codes, weights, size)[:, None] + _SMOOTHING)).astype(np.float32)
