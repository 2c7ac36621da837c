"""The rows that a recipe draws from."""

from dataclasses import dataclass, replace
from pathlib import Path

from holdfair.core.errors import HoldfairError
from holdfair.core.values import as_categories
from holdfair.data.cifar import download_cifar
from holdfair.data.digits import read_digits
from holdfair.data.reading import read_rows
from holdfair.data.rows import Role, Rows
from holdfair.results.recipe import Recipe


@dataclass(frozen=True)
class Source:
    pool: Rows
    test: Rows
    holdout_pool: Rows | None = None


def read_source(recipe: Recipe, place: Path | None) -> Source:
    data = recipe.data
    if data.source == "digits":
        return Source(*read_digits())
    if place is None and data.source == "cifar100":
        place = download_cifar()
    if place is None:
        raise HoldfairError(
            f"The recipe {recipe.name} reads your own copy of its data. Name the folder with "
            f"--data. {data.credit}".strip()
        )

    def read(name: str, role: Role) -> Rows:
        rows = read_rows(place / name, role)
        for column, names in data.rename.items():
            renamed = as_categories(rows.column(column)).rename_categories(names)
            rows = replace(rows, table=rows.table.assign(**{rows.find(column): renamed}))
        return rows

    pool, test = read(data.train, "train"), read(data.test, "test")
    if pool.table.equals(test.table):
        raise HoldfairError(
            f"{place} gives the same rows for training and for testing. "
            "Give --data a folder that holds both splits."
        )
    return Source(pool, test, None if data.holdout is None else read(data.holdout, "holdout"))
