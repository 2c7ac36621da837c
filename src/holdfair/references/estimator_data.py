"""The rows for a user's estimator: `(X, y)`, with `X` of whatever kind that estimator reads."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from holdfair.core.attributes import paired_attributes
from holdfair.core.errors import HoldfairError, listing
from holdfair.core.fingerprint import row_digest
from holdfair.core.options import Names
from holdfair.core.settings import Settings
from holdfair.core.split import Split
from holdfair.core.values import id_hashes
from holdfair.data.targets import Target
from holdfair.learners.estimator import Estimator
from holdfair.references.problem import Problem


def estimator_problem(
    model: Any, sets: tuple[Any, Any], groups: tuple[Any, Any], settings: Settings, target: Target
) -> Problem:
    """Each pair has the training rows first. The groups default to the classes."""
    (inputs, labels), (held, held_labels) = map(_checked, sets, ("train", "holdout"))
    classes = np.unique(labels)
    learner = Estimator(model, classes, settings.seed)
    if strays := set(held_labels.tolist()) - set(classes.tolist()):
        raise HoldfairError(
            f"The holdout has the classes {listing(strays)}, and the training rows have "
            f"{listing(classes)}. Spell each class alike in both."
        )
    if len(classes) < 2:
        raise HoldfairError("The training rows have one class. A classifier needs two or more.")
    groups = (labels, held_labels) if all(each is None for each in groups) else groups
    frames = paired_attributes(groups[0], groups[1], len(labels), len(held_labels))
    sides = zip((inputs, _matched(held, inputs)), (labels, held_labels), frames, strict=True)
    train, holdout = (
        Split(
            x, np.arange(len(y)), _digests(x), classes.searchsorted(y), tuple(map(str, classes)), g
        )
        for x, y, g in sides
    )
    return Problem(learner, train, holdout, settings, target)


def with_ids(problem: Problem, ids: Any, holdout_ids: Any) -> Problem:
    if ids is None and holdout_ids is None:
        return problem
    sets = {}
    for name, given in ("train", ids), ("holdout", holdout_ids):
        split = getattr(problem, name)
        if np.shape(given) != (len(split),):
            raise HoldfairError(f"Give one id for each of the {len(split):,} rows of `{name}`.")
        sets[name] = replace(split, keys=id_hashes(pd.Series(np.asarray(given))))
    return replace(problem, **sets)


def as_pairs(
    train: Any, holdout: Any, label: str | None, group: Names, groups: tuple[Any, Any]
) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """Both sets and their groups. From a frame, the estimator gets every column but the label."""
    if label is None:
        return (train, holdout), groups
    names = [group] if isinstance(group, str) else list(group or ())
    for name, frame in ("train", train), ("holdout", holdout):
        if lacking := [
            each for each in (label, *names) if each not in getattr(frame, "columns", ())
        ]:
            raise HoldfairError(f"`{name}` must be a data frame with the column {lacking[0]!r}.")
    sets = tuple((frame.drop(columns=label), frame[label]) for frame in (train, holdout))
    return sets, (train[names], holdout[names]) if names and names != [label] else groups


def _checked(given: Any, name: str) -> tuple[Any, NDArray[Any]]:
    if not (isinstance(given, tuple) and len(given) == 2):
        raise HoldfairError(f"For an estimator, `{name}` must be a pair: (X, y).")
    inputs, labels = given[0], np.asarray(given[1])
    if sparse.issparse(inputs) and inputs.format not in ("csr", "csc"):
        inputs = inputs.tocsr()  # the others cannot give rows
    rows = inputs.shape[0] if hasattr(inputs, "shape") else len(inputs)
    if labels.shape != (rows,) or not rows:
        raise HoldfairError(
            f"`{name}` has {rows:,} rows, and labels of shape {labels.shape}. "
            "Give one label for each row, and at least one row."
        )
    if (missing := pd.isna(labels)).any():
        raise HoldfairError(f"Row {missing.argmax()} of `{name}` has no label. Label or remove it.")
    return inputs, labels


def _matched(held: Any, trained: Any) -> Any:
    """The holdout's inputs, with any columns in the training rows' order."""
    if isinstance(held, pd.DataFrame) and isinstance(trained, pd.DataFrame):
        if differing := set(held.columns) ^ set(trained.columns):
            raise HoldfairError(
                f"`train` and `holdout` differ in the columns {listing(differing)}. "
                "Give both the same ones."
            )
        return held[trained.columns]
    kinds = [(sparse.issparse(x) or type(x), getattr(x, "shape", [])[1:]) for x in (held, trained)]
    if kinds[0] != kinds[1]:
        raise HoldfairError("Give `train` and `holdout` inputs of the same type and width.")
    return held


def _digests(inputs: Any) -> NDArray[np.uint64]:
    if sparse.issparse(inputs):
        rows = sparse.csr_array(inputs).sorted_indices()
        parts = (
            np.split(each, rows.indptr[1:-1]) for each in (rows.indices.astype("i8"), rows.data)
        )
        digests = [row_digest(a.tobytes() + b.tobytes()) for a, b in zip(*parts, strict=True)]
        return np.array(digests, np.uint64)
    frame = pd.DataFrame(inputs.reshape(len(inputs), -1) if hasattr(inputs, "reshape") else inputs)
    as_text = dict.fromkeys(
        frame.select_dtypes("object", exclude="str"), "str"
    )  # cells may be lists
    return pd.util.hash_pandas_object(frame.astype(as_text), index=False).to_numpy()
