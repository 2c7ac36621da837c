"""A recipe's pool and test rows."""

from pathlib import Path

from holdfair.core.errors import HoldfairError
from holdfair.data.cifar import download_cifar
from holdfair.data.digits import read_digits
from holdfair.data.reading import read_rows
from holdfair.data.rows import Rows
from holdfair.results.recipe import Recipe


def read_source(recipe: Recipe, place: Path | None) -> tuple[Rows, Rows]:
    data = recipe.data
    if data.source == "digits":
        return read_digits()
    if place is None and data.source == "cifar100":
        place = download_cifar()
    if place is None:
        raise HoldfairError(
            f"The recipe {recipe.name} reads your own copy of its data. Name the folder with "
            f"--data. {data.credit}".strip()
        )
    pool, test = read_rows(place / data.train, "train"), read_rows(place / data.test, "test")
    if pool.table.equals(test.table):
        raise HoldfairError(
            f"{place} gives the same rows for training and for testing. "
            "Give --data a folder that holds both splits."
        )
    return pool, test
