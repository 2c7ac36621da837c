"""A caller's labels and predictions as columns in one spelling, and which class is positive."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from holdfair.core.errors import HoldfairError, listing, suggestion
from holdfair.core.objects import is_frame, is_hugging_face, numbered_like, to_column, to_frame
from holdfair.core.progress import log
from holdfair.core.values import BLANK, as_categories, in_natural_order, name_of
from holdfair.metrics.estimates import Floats

_REMEDIES = {
    "prediction": "Reduce class scores to the predicted class, as with argmax.",
    "score": "Give only the positive class's column.",
    "group": "Pass several attributes as a mapping from name to values.",
}
CONVENTIONS = ("0", "1"), ("-1", "1"), ("false", "true")


def table_of(data: Any, label: Any, *predictions: Any) -> pd.DataFrame | None:
    """`data` as a frame. Hugging Face predictions are renumbered to match the labels' class ids."""
    if data is None:
        return None
    table = to_frame(data, "data")
    for name in predictions if is_hugging_face(data) else ():
        _look_up(table, label), _look_up(table, name)  # which refuse an unknown name
        table[name] = to_column(numbered_like(data[label], data[name]), name).array
    return table


def gather(
    label: Any, prediction: Any, group: Any, data: pd.DataFrame | None
) -> tuple[pd.Series, pd.Series, dict[str, pd.Series]]:
    """The labels, the predictions and each attribute. Rows pair by position, never by index."""
    if data is not None:
        names = group if isinstance(group, list | tuple) else [] if group is None else [group]
        group = {name: _look_up(data, name) for name in names}
        label, prediction = _look_up(data, label), _look_up(data, prediction)
    labels = _column(label, "label")
    predictions = _column(numbered_like(label, prediction), "prediction")
    if isinstance(group, Mapping) or is_frame(group):
        group = group if isinstance(group, dict) else to_frame(group, "group")
        attributes = [_column(group[name], "group").rename(str(name)) for name in group]
    else:
        attributes = [] if group is None else [_column(group, "group")]

    for column in predictions, *attributes:
        _require_same_length(labels, column)
    if labels.empty:
        raise HoldfairError("There are no rows to measure. Check the file, and any filter on it.")
    return labels, predictions, {column.name: column for column in attributes or [labels]}


def optional_column(
    given: Any, role: str, labels: pd.Series, data: pd.DataFrame | None
) -> pd.Series | None:
    if given is None:
        return None
    column = _column(given if data is None else _look_up(data, given), role)
    _require_same_length(labels, column)
    return column


def _require_same_length(labels: pd.Series, column: pd.Series) -> None:
    if len(column) != len(labels):
        raise HoldfairError(
            f"{labels.name!r} has {len(labels):,} rows but {column.name!r} has "
            f"{len(column):,}. Give each of them one value for each row."
        )


def _look_up(data: pd.DataFrame, name: Any) -> pd.Series:
    if not pd.api.types.is_scalar(name):
        raise HoldfairError("With `data`, give column names. To pass arrays, leave `data` out.")
    if name not in data.columns:
        known = map(str, data.columns)
        raise HoldfairError(f"There is no column {name!r}. {suggestion(str(name), known)}")
    if isinstance(data[name], pd.DataFrame):
        raise HoldfairError(f"Several columns are named {name!r}. Rename all but one.")
    return data[name]


def _column(values: Any, role: str) -> pd.Series:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise HoldfairError(
            f"The {role} is the single value {values!r}. Give one value for each row, "
            "or pass `data` if this is a column's name."
        )
    remedy = _REMEDIES.get(role, "Give each row's class, not a one-hot vector.")
    column = to_column(values, role, remedy)
    return column.rename(str(column.name))


def positive_class(
    classes: Sequence[str], positive: str | None, group_is_label: bool
) -> str | None:
    """The class whose rows a TPR is taken over, or None if it is the share predicted right."""
    spelled = {name_of(name): name for name in classes}
    if positive is not None:
        chosen = name_of(positive)
        # A small test set of 0/1 labels may hold no 1.
        if chosen not in spelled and not convention([*spelled, chosen]):
            raise HoldfairError(
                f"The positive class {str(positive)!r} is not among the labels. "
                + suggestion(chosen, spelled)
            )
    elif pair := convention(spelled):
        chosen = pair[1]
    elif len(spelled) != 2 or group_is_label:
        return None
    else:
        raise HoldfairError(
            f"The classes are {listing(classes)}, and a true positive rate needs to know which is "
            "the positive one. Name it with --positive (in Python, `positive=`)."
        )
    return None if group_is_label else spelled.get(chosen, chosen)


def read_classes(
    label: pd.Series, prediction: pd.Series, positive: str | None, threshold: float | None
) -> tuple[pd.Categorical, pd.Categorical, list[str]]:
    """Labels and predictions with the same categories, and the classes of the task."""
    labels = _without_blanks(label)
    classes = list(labels.categories)
    if isinstance(label.dtype, pd.CategoricalDtype):
        # Its categories name the classes that a small test set happens to lack.
        declared = as_categories(pd.Series(label.cat.categories)).categories
        classes = in_natural_order(name for name in declared if name != BLANK)
    if threshold is None:
        predictions = _spelled_like(classes, _without_blanks(prediction), prediction.name)
    else:
        predictions = _thresholded(prediction, threshold, classes, positive)
    every = in_natural_order([*classes, *predictions.categories])
    # A stray prediction does not stop labels of 0 and 1 from being a binary task.
    task = classes if len(classes) == 2 and convention(classes) else every
    return labels.set_categories(every), predictions.set_categories(every), task


def read_scores(column: pd.Series) -> Floats:
    scores = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    if len(unread := np.flatnonzero(np.isnan(scores))):
        raise HoldfairError(
            f"{column.name!r} is blank or not a number in row {unread[0] + 1} (counting from 1). "
            "Give each row a score. Predicted classes take no threshold."
        )
    return scores


def convention(names: Iterable[str]) -> tuple[str, str] | None:
    """The usual (negative, positive) pair that these names are drawn from, if any."""
    distinct = set(names)
    return next((pair for pair in CONVENTIONS if distinct <= set(pair)), None)


def _without_blanks(column: pd.Series) -> pd.Categorical:
    values = as_categories(column)
    if BLANK in values.categories:
        blank = np.flatnonzero(values == BLANK)
        raise HoldfairError(
            f"{column.name!r} is blank in row {blank[0] + 1} ({len(blank):,} of {len(values):,} "
            "rows, counting from 1). Fill in the blanks, or drop those rows."
        )
    return values


def _spelled_like(classes: list[str], predictions: pd.Categorical, column: str) -> pd.Categorical:
    """Check predictions that match no label: refuse scores and misspellings, and allow others."""
    strays = predictions.categories.difference(classes, sort=False)
    if strays.empty:
        return predictions
    ours, theirs = convention(classes), convention(predictions.categories)
    if ours and theirs and ("true" in ours) != ("true" in theirs):  # as from `scores > 0.5`
        return predictions.rename_categories(dict(zip(theirs, ours, strict=True)))

    numbers = pd.to_numeric(strays, errors="coerce")
    is_score = numbers % 1 > 0
    if is_score.any() and not (pd.to_numeric(pd.Index(classes), errors="coerce") % 1 > 0).any():
        raise HoldfairError(
            f"{column!r} holds probabilities or scores, such as {strays[is_score][0]}, not "
            "classes. Give the predicted classes, or cut the scores with --threshold 0.5 "
            "(in Python, `threshold=0.5`)."
        )
    lookalikes = {_gist(name): name for name in classes}
    for stray in strays:
        if near := lookalikes.get(_gist(stray)):
            raise HoldfairError(
                f"{column!r} holds {stray!r}, which is not among the labels. Did you mean "
                f"{near!r}? Spell each class the same way in both columns."
            )
    is_disjoint = len(strays) == len(predictions.categories)
    if len(classes) > 1 and (is_disjoint or (ours and theirs)):
        raise HoldfairError(
            f"The labels are {listing(classes)}, but {column!r} holds "
            f"{listing(predictions.categories)}. Name the classes the same way in both columns."
        )
    if not convention([*classes, *strays]):
        log.warning("No row has the label %s, so those predictions are wrong.", listing(strays))
    return predictions


def _gist(name: str) -> str:
    """A name without case, separators, quotes, a full stop or leading zeros. Signs are kept."""
    return re.sub(r"""[\s_'"]|(?<=\w)-(?=\w)|[.,;:!]+$|^0+(?=\d)""", "", name.casefold())


def _thresholded(
    column: pd.Series, threshold: float, classes: list[str], positive: str | None
) -> pd.Categorical:
    if not np.isfinite(threshold):
        raise HoldfairError(f"The threshold is {threshold}. Give a number, such as 0.5.")
    scores = read_scores(column)
    above = positive_class(classes, positive, group_is_label=False)
    pair = classes if above is None else convention([*classes, above]) or classes
    if above is None or len(pair) > 2:
        raise HoldfairError(
            f"A threshold chooses between two classes, but the labels are {listing(classes)}. "
            "Give the predicted classes instead of scores."
        )
    below = next((name for name in pair if name != above), f"not {above}")
    return pd.Categorical.from_codes((scores >= threshold).astype(np.int8), [below, above])
