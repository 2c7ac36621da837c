"""Holdout rows that are training rows with a second, better label."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from holdfair.core.draws import Positions
from holdfair.core.errors import HoldfairError
from holdfair.core.split import Split
from holdfair.core.values import as_text
from holdfair.io.rows import Rows

Hashes = NDArray[np.uint64]


def originals(train: Split, holdout: Split) -> Positions:
    ours, theirs = input_hashes(train, holdout)
    return same_rows(train.keys, ours, holdout.keys, theirs)


def input_hashes(first: Split, second: Split) -> tuple[Hashes, Hashes]:
    """Which are equal where two splits' rows have the same inputs."""
    if first.contents is None or second.contents is None:
        return first.digests, second.digests
    return first.contents, second.contents


def same_rows(
    ids: Hashes | None, inputs: Hashes, held_ids: Hashes | None, held: Hashes
) -> Positions:
    """For each holdout row, the training row that has its id and its inputs, or else -1.

    An id alone is not enough, since two files may each number their rows from 1.
    """
    if ids is None or held_ids is None:
        return np.full(len(held), -1)
    near = np.flatnonzero(pd.Series(ids).isin(held_ids) & (ids != 0))
    marks, first = np.unique(ids[near] + inputs[near], return_index=True)
    return np.append(near[first], -1)[pd.Index(marks).get_indexer(held_ids + held)]


def completed(holdout: Rows, train: Rows, label: str, groups: list[str]) -> Rows:
    """A holdout of ids and labels takes its other columns, or images, from the training rows."""
    has = set(holdout.columns.str.casefold())
    lacks_columns = {name.casefold() for name in train.input_names(label, groups)} - has
    name = train.layout.id
    if (
        not name
        or name.casefold() not in has
        or holdout.pictures
        or not (train.pictures or lacks_columns)
    ):
        return holdout
    holdout.labels(label)  # which names a row without one by its place in this file
    ours, theirs = as_text(train.column(name)), as_text(holdout.column(name))
    places = pd.Series(range(len(ours)), ours)[ours.isin(theirs.dropna()).to_numpy()]
    for faulty, fault in [
        (theirs[~theirs.isin(places.index)], f"is not in {train.origin}"),
        (theirs[theirs.duplicated()], "is listed twice"),
        (places.index[places.index.duplicated()], f"belongs to several rows of {train.origin}"),
    ]:
        if len(faulty):
            raise HoldfairError(
                f"{holdout.origin} lacks input columns, so its rows are looked up by {name!r}. But "
                f"the id {next(iter(faulty))!r} {fault}. Correct it, or give every column."
            )
    found = train.take(places[theirs].to_numpy()).in_memory()
    table = found.table.assign(**{found.find(label): holdout.column(label).array})
    return replace(found, origin=holdout.origin, table=table.reset_index(drop=True))
