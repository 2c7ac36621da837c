"""The table of a classifier's predictions."""

import json
from contextlib import suppress

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from holdfair.core.errors import HoldfairError
from holdfair.core.values import name_of
from holdfair.metrics.estimates import Integers


def prediction_columns(
    probabilities: NDArray[np.float32],
    classes: tuple[str, ...],
    chosen: Integers | None = None,
    *,
    every_class: bool = True,
) -> pd.DataFrame:
    """Unless classes are `chosen`, each row gets its likeliest. Of two, the second comes first."""
    if not np.isfinite(probabilities).all():
        raise HoldfairError("The model's outputs are NaN. Train it with a lower learning rate.")
    chosen = probabilities.argmax(axis=1) if chosen is None else chosen
    shown = [1, 0] if len(classes) == 2 else range(len(classes) * every_class)
    columns = {
        "prediction": pd.Categorical.from_codes(chosen, classes),
        "confidence": probabilities[np.arange(len(chosen)), chosen],
        **{f"probability_of_{classes[each]}": probabilities[:, each] for each in shown},
    }
    return pd.DataFrame(columns)


def probabilities_in(table: pd.DataFrame, classes: tuple[str, ...]) -> NDArray[np.float32] | None:
    """Of two classes, a table may hold only the second's."""
    names = [f"probability_of_{name}" for name in classes]
    if names[-1] not in table:
        return None
    if names[0] not in table:
        table = table.assign(**{names[0]: 1 - table[names[1]]})
    return table[names].to_numpy(np.float32)


def callers_classes(classes: tuple[str, ...], text_classes: tuple[str, ...] | None) -> pd.Index:
    """With the type that the labels had."""
    if not text_classes:
        with suppress(ValueError):  # JSON reads 1, 2.5 and true, and neither 01 nor a word
            values = [json.loads(name_of(name)) for name in classes]
            if all(isinstance(value, int | float) for value in values):
                return pd.Index(values)
    return pd.Index(text_classes or classes)
