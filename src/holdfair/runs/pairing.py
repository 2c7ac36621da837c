"""Two runs, or two files of predictions, lined up row by row."""

from pathlib import Path
from typing import Unpack

import numpy as np
import pandas as pd

from holdfair.core.errors import HoldfairError
from holdfair.core.options import ColumnOptions, Location, Names
from holdfair.core.values import as_categories
from holdfair.io.layout import Layout
from holdfair.io.reading import read_predictions
from holdfair.io.rows import Rows
from holdfair.metrics.paired import Comparison, compare_predictions
from holdfair.runs.run import ENTITY, PREDICTIONS, RECORD, Run, group_column


def compare_runs(
    before: Location,
    after: Location,
    *,
    label: str = "label",
    prediction: str = "prediction",
    group: Names = None,
    positive: str | None = None,
    threshold: float | None = None,
    **columns: Unpack[ColumnOptions],
) -> Comparison:
    """Compare two runs, or two files of predictions for the same rows, as `holdfair compare` does.

    Labels and groups are read from `before`. A run knows its groups, its positive class and its
    entities.
    """
    before, after, layout = Path(before), Path(after), Layout.of(columns)
    runs = [Run.open(path) for path in (before, after) if (path / RECORD).is_file()]
    if any(run.record.settings.generates for run in runs):
        raise HoldfairError("Generators make no predictions. Compare them in a study.")
    if len(runs) == 2 and not _measured_alike(runs):
        raise HoldfairError(
            f"{before} and {after} were measured on different rows. Train them with one --test "
            "file, or add each one's predictions to a file of labels and groups, and compare those."
        )
    (ours, *our), (theirs, *their) = (_side(p, layout, label, prediction) for p in (before, after))
    theirs = _aligned(ours, theirs, our[0], their[0])
    groups = {name: name for name in ([group] if isinstance(group, str) else group or ())}
    if runs and runs[0].folder == before:
        groups = {name: group_column(name) for name in groups or runs[0].record.groups}
    entity = layout.entity if ENTITY not in ours.columns else ENTITY
    return compare_predictions(
        ours.grouping(our[0]),
        ours.grouping(our[1]),
        theirs.grouping(their[1]),
        {name: ours.grouping(column) for name, column in groups.items()} or None,
        positive=positive or next((run.record.positive for run in runs), None),
        threshold=threshold,
        entity=ours.column(entity) if entity else None,
    )


def _measured_alike(runs: list[Run]) -> bool:
    """Two runs may read other columns of the same rows."""
    records = [run.record for run in runs]
    if len({each.fingerprints[each.evaluated_on] for each in records}) == 1:
        return True
    origins = {each.sources.get(each.evaluated_on, each.sources.get("train")) for each in records}
    ours, theirs = (
        pd.read_parquet(run.file(PREDICTIONS), columns=["row", "label"]) for run in runs
    )
    return len(origins) == 1 and None not in origins and ours.equals(theirs)


def _side(path: Path, layout: Layout, label: str, prediction: str) -> tuple[Rows, str, str]:
    """A run's columns have fixed names, and are banded and renamed already."""
    if not (path / RECORD).is_file():
        return read_predictions(path, layout), label, prediction
    stored = read_predictions(Run.open(path).file(PREDICTIONS), Layout(id=layout.id))
    return stored, "label", "prediction"


def _aligned(ours: Rows, theirs: Rows, our_label: str, label: str) -> Rows:
    remedy = "Give predictions for the same rows, in one order or with an --id column."
    if len(ours) != len(theirs):
        raise HoldfairError(
            f"{ours.origin} has {len(ours):,} rows, and {theirs.origin} {len(theirs):,}. {remedy}"
        )
    if name := ours.layout.id:
        wanted, held = (pd.Index(np.asarray(as_categories(r.column(name)))) for r in (ours, theirs))
        if len(odd := wanted[wanted.duplicated()].append(wanted.symmetric_difference(held))):
            raise HoldfairError(f"The id {odd[0]!r} is not in each file exactly once. {remedy}")
        theirs = theirs.take(held.get_indexer(wanted))
    if label.casefold() in theirs.columns.str.casefold():
        columns = ours.grouping(our_label), theirs.grouping(label)
        first, second = (np.asarray(as_categories(column)) for column in columns)
        if (differs := first != second).any():
            raise HoldfairError(
                f"Row {differs.argmax() + 1} of {ours.origin} has another label in "
                f"{theirs.origin}. {remedy}"
            )
    return theirs
