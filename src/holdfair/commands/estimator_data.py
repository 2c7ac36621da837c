"""The rows for a user's estimator: `(X, y)`, with `X` of whatever kind that estimator reads."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from holdfair.core.attributes import paired_attributes
from holdfair.core.errors import HoldfairError, listing
from holdfair.core.fingerprint import row_digest
from holdfair.core.objects import (
    TEXT,
    in_order_of,
    is_frame,
    require_whole_set,
    to_array,
    to_column,
    to_frame,
    with_matched_class_ids,
)
from holdfair.core.options import Names
from holdfair.core.split import Split
from holdfair.core.values import (
    as_categories,
    id_hashes,
    name_of,
    places_among,
    refuse_measurement,
    refuse_unlabelled,
)
from holdfair.io.checks import PROBABILITY, ROUND, recorded
from holdfair.io.rows import Rows
from holdfair.io.votes import Votes, read_votes
from holdfair.labels.data import LabelledData
from holdfair.model.estimator import Estimator


def estimator_data(
    model: Any, sets: tuple[Any, Any], groups: tuple[Any, Any], seed: int
) -> tuple[Estimator, Split, Split]:
    """`sets` and `groups` are each `(train, holdout)`. The groups default to the classes."""
    train, holdout = with_matched_class_ids(sets)
    votes = None
    if isinstance(train, tuple) and len(train) == 2 and are_sources(train[1]):
        votes, values = _votes_of(train[1])
        train = train[0], values[votes.likeliest()]
    (inputs, labels), (held, held_labels) = _checked(train, "train"), _checked(holdout, "holdout")
    classes = np.unique(values if votes else labels)
    held_labels = _spelled_like(classes, held_labels)
    if strays := set(held_labels.tolist()) - set(classes.tolist()):
        raise HoldfairError(
            f"The holdout has the classes {listing(strays)}, and the training rows have "
            f"{listing(classes)}. Spell each class alike in both."
        )
    if len(classes) < 2:
        raise HoldfairError("The training rows have one class. A classifier needs two or more.")
    groups = (labels, held_labels) if all(each is None for each in groups) else groups
    frames = paired_attributes(groups[0], groups[1], len(labels), len(held_labels))
    names = tuple(map(str, classes))
    sides = zip((inputs, _matched(held, inputs)), (labels, held_labels), frames, strict=True)
    train, holdout = (
        Split(x, np.arange(len(y)), _digests(x), classes.searchsorted(y), names, g)
        for x, y, g in sides
    )
    votes = votes and replace(votes.among(tuple(map(name_of, classes))), classes=names)
    return Estimator(model, classes, seed), replace(train, votes=votes), holdout


def are_sources(labels: Any) -> bool:
    """Whether labels are a frame of several sources, or of one that abstains."""
    if not is_frame(labels):
        return False
    frame = to_frame(labels, "y")
    return frame.shape[1] > 1 or frame.isna().any(axis=None)


def _votes_of(sources: Any) -> tuple[Votes, NDArray[Any]]:
    """The votes, and the user's own value for each of their classes."""
    frame = to_frame(sources, "y").rename(columns=str).reset_index(drop=True).convert_dtypes()
    _, votes = read_votes(Rows("`y`", frame), list(frame), None, {}, ())
    given = [value for name in frame for value in frame[name].dropna().unique().tolist()]
    by_name = {name_of(value): value for value in given}
    return votes, pd.Index([by_name[name] for name in votes.classes]).to_numpy()


def sampling_of(
    rows: int, inclusion_probability: Any, round: Any, drawn: str | None
) -> pd.DataFrame:
    """The record of how some rows were checked, from a user's arguments."""
    given = {PROBABILITY: inclusion_probability, ROUND: round}
    columns = {k: to_column(each, k).array for k, each in given.items() if each is not None}
    if {len(each) for each in columns.values()} - {rows}:
        raise HoldfairError(f"Give {listing(columns)} for each of the {rows:,} rows.")
    frame = pd.DataFrame(columns, index=range(rows)).rename(columns=str)
    return recorded(Rows("the holdout", frame), drawn or "")


def with_ids(data: LabelledData, ids: Any, holdout_ids: Any) -> LabelledData:
    if ids is None and holdout_ids is None:
        return data
    sets = {}
    for name, given in ("train", ids), ("holdout", holdout_ids):
        split = getattr(data, name)
        if given is None or len(column := to_column(given, "ids")) != len(split):
            raise HoldfairError(f"Give one id for each of the {len(split):,} rows of `{name}`.")
        sets[name] = replace(split, keys=id_hashes(column))
    return replace(data, **sets)


def as_pairs(
    train: Any, holdout: Any, label: str | None, group: Names, groups: tuple[Any, Any]
) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """Both sets and their groups. From a frame, the estimator gets every column but the label."""
    if label is None:
        return (train, holdout), groups
    names = [group] if isinstance(group, str) else list(group or ())
    train, holdout = with_matched_class_ids((train, holdout))
    train, holdout = to_frame(train, "train"), to_frame(holdout, "holdout")
    for name, frame in ("train", train), ("holdout", holdout):
        if lacking := [each for each in (label, *names) if each not in frame]:
            raise HoldfairError(f"`{name}` must be a data frame with the column {lacking[0]!r}.")
    sets = tuple((frame.drop(columns=label), frame[label]) for frame in (train, holdout))
    return sets, (train[names], holdout[names]) if names and names != [label] else groups


def estimator_inputs(given: Any, name: str) -> Any:
    """Convert `X` to a type that scikit-learn reads, and whose rows can be indexed and stacked."""
    require_whole_set(given, name)
    if is_frame(given) or isinstance(given, Mapping):
        return to_frame(given, name)
    is_plain_list = isinstance(given, list) and not (given and hasattr(given[0], "detach"))
    if sparse.issparse(given) or isinstance(given, pd.Series) or is_plain_list:
        return given
    return to_array(given, name)


def estimator_labels(given: Any, name: str) -> NDArray[Any]:
    """Validate `y`, and return it as an array of the user's own values, not of class ids."""
    column = to_column(given, name, "Give each row's class, not a one-hot vector.")
    if (missing := column.isna().to_numpy()).any():
        raise HoldfairError(f"Row {missing.argmax()} of `{name}` has no label. Label or remove it.")
    names, place = as_categories(column), f"The label of `{name}`"
    if pd.api.types.is_numeric_dtype(column) and list(names.categories[:3]) == ["-1", "0", "1"]:
        raise HoldfairError(
            f"{place} is -1 in row {(names == '-1').argmax() + 1} (counting from 1), by which "
            "scikit-learn marks a row without one. Drop those rows, or give the labels as text."
        )
    refuse_unlabelled(names, place)
    refuse_measurement(column, names, place)
    if pd.api.types.infer_dtype(labels := np.asarray(column.infer_objects())).startswith("mixed"):
        raise HoldfairError(f"The labels of `{name}` mix numbers and text. Give them one type.")
    return labels


def _spelled_like(classes: NDArray[Any], labels: NDArray[Any]) -> NDArray[Any]:
    """Match labels to `classes` by their text, so that a holdout's "1" is the training rows' 1."""
    names = as_categories(labels)
    places = places_among([name_of(each) for each in classes], names.categories)
    return labels if (places < 0).any() else classes[places[names.codes]]


def _checked(given: Any, name: str) -> tuple[Any, NDArray[Any]]:
    require_whole_set(given, name)
    if not (isinstance(given, tuple) and len(given) == 2):
        raise HoldfairError(f"For an estimator, `{name}` must be a pair: (X, y).")
    inputs, labels = estimator_inputs(given[0], name), estimator_labels(given[1], name)
    if sparse.issparse(inputs) and inputs.format not in ("csr", "csc"):
        inputs = inputs.tocsr()  # not every sparse format supports indexing by row
    rows = inputs.shape[0] if hasattr(inputs, "shape") else len(inputs)
    if labels.shape != (rows,) or not rows:
        raise HoldfairError(
            f"`{name}` has {rows:,} rows, and labels of shape {labels.shape}. "
            "Give one label for each row, and at least one row."
        )
    return inputs, labels


def _matched(held: Any, trained: Any) -> Any:
    """The holdout's inputs, with any columns in the training rows' order."""
    if isinstance(held, pd.DataFrame) and isinstance(trained, pd.DataFrame):
        return in_order_of(trained, held)
    if {type(held), type(trained)} == {list, np.ndarray}:
        held = held.tolist() if isinstance(held, np.ndarray) else to_array(held, "holdout")
    kinds = [(sparse.issparse(x) or type(x), getattr(x, "shape", [])[1:]) for x in (held, trained)]
    if kinds[0] != kinds[1]:
        raise HoldfairError("Give `train` and `holdout` inputs of the same type and width.")
    return held


def _digests(inputs: Any) -> NDArray[np.uint64]:
    if sparse.issparse(inputs):
        rows = sparse.csr_array(inputs).sorted_indices()
        parts = (np.split(a, rows.indptr[1:-1]) for a in (rows.indices.astype("i8"), rows.data))
        digests = [row_digest(a.tobytes() + b.tobytes()) for a, b in zip(*parts, strict=True)]
        return np.array(digests, np.uint64)
    frame = pd.DataFrame(inputs.reshape(len(inputs), -1) if hasattr(inputs, "reshape") else inputs)
    is_object = (frame.dtypes == object).to_numpy()  # noqa: E721 (cells may be lists)
    as_text = dict.fromkeys(frame.columns[is_object], TEXT)
    return pd.util.hash_pandas_object(frame.astype(as_text), index=False).to_numpy()
