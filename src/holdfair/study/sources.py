"""The rows that a recipe draws from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from holdfair.core.errors import HoldfairError, suggestion
from holdfair.core.values import as_categories
from holdfair.io.datasets import download_cifar, read_digits, stamped
from holdfair.io.layout import Layout
from holdfair.io.reading import read_rows
from holdfair.io.rows import Role, Rows
from holdfair.io.sets import split_rows
from holdfair.study.recipe import Data


@dataclass(frozen=True)
class Source:
    pool: Rows
    test: Rows
    holdout_pool: Rows | None = None
    place: Path | None = None


def read_source(data: Data, place: Path | None) -> Source:
    if data.source == "stamped-digits":
        pool, test = map(stamped, read_digits())
        return Source(pool, test)
    if data.source == "digits":
        return Source(*read_digits())
    if place is None and data.source == "cifar100":
        place = download_cifar()
    if place is None:
        raise HoldfairError(
            "The recipe reads your own copy of its data. "
            f"Name the folder with --data. {data.credit}".strip()
        )

    layout = Layout(data.columns, data.inputs or (), (), bool(data.group_inputs), data.text)
    layout = replace(layout, entity=data.entity)

    def read(name: str, role: Role) -> Rows:
        rows = read_rows(place / name, role, layout=layout).in_memory()
        for column, names in data.rename.items():
            renamed = replace(rows, layout=Layout(rename=names)).grouping(column)
            rows = replace(rows, table=rows.table.assign(**{rows.find(column): renamed}))
        return _only(rows, data.only) if data.only else rows

    pool = read(data.train, "train")
    if data.test_share:
        pool, test = split_rows(pool, [data.test_share], data.groups, seed=0).values()
    else:
        test = read(data.test, "test")
    if data.pool_rows:
        pool = pool.take(np.arange(min(len(pool), data.pool_rows)))
    if pool.table.equals(test.table):
        raise HoldfairError(
            f"{place} gives the same rows for training and for testing. "
            "Give --data a folder that holds both splits."
        )
    held = None if data.holdout is None else read(data.holdout, "holdout")
    return Source(pool, test, held, place)


def _only(rows: Rows, wanted: Mapping[str, Sequence[str]]) -> Rows:
    is_kept = np.ones(len(rows), bool)
    for column, values in wanted.items():
        found = as_categories(rows.grouping(column))
        for value in set(values).difference(found.categories):
            raise HoldfairError(
                f"data.only names {value!r}, which {column!r} of {rows.origin} lacks. "
                f"{suggestion(value, found.categories)}"
            )
        is_kept &= found.isin(values)
    return rows.take(np.flatnonzero(is_kept))
