"""The doubtful labels that a recipe gives its training rows."""

from dataclasses import replace

import numpy as np

from holdfair.core.errors import HoldfairError, suggestion
from holdfair.core.split import Split
from holdfair.core.values import as_text
from holdfair.data.reading import read_rows
from holdfair.metrics.estimates import Integers
from holdfair.results.recipe import GivenLabels
from holdfair.study.sources import Source


def given_labels(wanted: GivenLabels, source: Source, pool: Split, skew: str) -> Integers:
    """A class id for each row of the pool. A group is one of the attribute `skew`."""
    if wanted.column:
        return _read(wanted.column, wanted.file, source, pool)
    groups, labels = pool.groups[skew], np.array(pool.labels)
    named = [wanted.group, wanted.true, wanted.given]
    for name, known in zip(named, [groups.cat.categories, *[pool.classes] * 2], strict=True):
        if name not in known:
            raise HoldfairError(f"The data has no {name!r}. {suggestion(str(name), known)}")
    true, given = map(pool.classes.index, named[1:])
    is_drawn = np.random.default_rng(0).random(len(pool)) < wanted.share
    return np.where(is_drawn & (groups == wanted.group) & (labels == true), given, labels)


def _read(column: str, file: str | None, source: Source, pool: Split) -> Integers:
    rows = source.pool
    if file and source.place:
        beside, places = read_rows(source.place / file, "train"), rows.table.index.to_numpy()
        if places.max() >= len(beside):
            raise HoldfairError(f"{beside.origin} has fewer rows than {rows.origin}.")
        rows = beside.take(places)
    if as_text(rows.column(column)).str.isdecimal().all() and not pool.classes[0].isdecimal():
        numbered = {str(number): name for number, name in enumerate(pool.classes)}
        rows = replace(rows, layout=replace(rows.layout, rename=numbered))
    labels = rows.class_ids(column, pool.classes)
    shuffled = np.random.default_rng(0).permutation(np.asarray(pool.labels))
    agreeing, chance = (np.mean(labels == true) for true in (pool.labels, shuffled))
    if file and agreeing < chance + 0.1 * (1 - chance):
        raise HoldfairError(
            f"Only {agreeing:.0%} of the labels in {rows.origin} match the true ones, as if by "
            f"chance. Put its rows in the order of {source.pool.origin}."
        )
    return labels
