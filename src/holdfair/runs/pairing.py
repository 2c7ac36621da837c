"""Two runs, or two files of predictions, lined up row by row."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

import numpy as np
import pandas as pd

from holdfair.core.errors import HoldfairError, listing
from holdfair.core.options import ColumnOptions, Location, Names
from holdfair.core.values import as_categories, name_of
from holdfair.io.layout import Layout
from holdfair.io.reading import read_predictions
from holdfair.io.rows import Rows, has_column
from holdfair.metrics.classification import Predictions
from holdfair.metrics.outcomes import Outcomes
from holdfair.metrics.paired import Comparison, compare_predictions, compared
from holdfair.runs.measuring import stored_predictions, stored_table
from holdfair.runs.run import CHECKS, ENTITY, PREDICTIONS, RECORD, Run, group_column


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

    Args:
        before: A run's folder, or a file of predictions.
        after: Another, for the same rows.
        label: A file's column of classes.
        prediction: A file's column of predictions.
        group: The column of groups, or several.
        positive: The positive class, unless it is 1 or true.
        threshold: Makes the predictions scores, which flag the positive class from this value up.
        **columns: The flags on columns and files, such as `id="person"` or `ignore=["notes"]`.

    Returns:
        Both sides' metrics, and each group's `changes`.

    Examples:
        >>> checks.assign(prediction=1).to_csv("old.csv", index=False)
        >>> checks.assign(prediction=checks["hired"]).to_csv("new.csv", index=False)
        >>> hf.compare_runs("old.csv", "new.csv", label="hired").after.accuracy.value
        1.0
    """
    before, after, layout = Path(before), Path(after), Layout.of(columns)
    runs = [Run.open(path) for path in (before, after) if (path / RECORD).is_file()]
    if any(run.record.settings.generates for run in runs):
        raise HoldfairError("Generators make no predictions. Compare them in a study.")
    if unmeasured := [run for run in runs if run.record.evaluated_on == "nothing"]:
        raise HoldfairError(
            f"{unmeasured[0].folder} has no figures. {unmeasured[0].record.obstacle}"
        )
    if len(runs) == 2 and not _measured_alike(runs):
        raise HoldfairError(
            f"{before} and {after} were measured on different rows. Train them with one --test "
            "file, or add each one's predictions to a file of labels and groups, and compare those."
        )
    is_weighted = any(CHECKS in run.record.checksums for run in runs)
    is_other_class = any(positive and name_of(positive) != r.record.flagged_class for r in runs)
    if len(runs) == 2 and is_weighted and (threshold or is_other_class):
        raise HoldfairError(
            "Runs that were measured on checks are compared as they decide. Leave out --threshold "
            "and --positive, and set each run's threshold with `holdfair decide`."
        )
    asked = [group] if isinstance(group, str) else group or ()
    is_own = all({*asked} <= {*run.record.groups} for run in runs)
    if len(runs) == 2 and (is_weighted or (is_own and not (positive or threshold or layout.id))):
        return _of_runs(runs[0], runs[1], asked)
    if any(run.record.evaluated_on == "checks" for run in runs):
        raise HoldfairError(
            "A run that was measured by its checks can be compared only with another."
        )
    (ours, *our), (theirs, *their) = (_side(p, layout, label, prediction) for p in (before, after))
    theirs = _aligned(ours, theirs, our[0], their[0])
    groups = {name: name for name in asked}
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


def _of_runs(before: Run, after: Run, groups: Sequence[str]) -> Comparison:
    """Score both runs on the checks of the one with more. Neither predicts a row it trained on."""
    runs = before, after
    tables = [stored_table(run.record, run.file) for run in runs]
    judge = int(np.argmax([np.count_nonzero(each.get("_weight", ())) for each in tables]))
    names = groups or runs[judge].record.groups
    if unknown := set(names) - set(runs[judge].record.groups):
        raise HoldfairError(
            f"{runs[judge].folder} has no group {listing(unknown)}. Leave out --group."
        )
    truth = stored_predictions(replace(runs[judge].record, groups=tuple(names)), tables[judge])

    def side(own: Outcomes) -> Predictions:
        predictions = own.predictions.set_categories(truth.outcomes.labels.categories)
        outcomes = replace(truth.outcomes, predictions=predictions, scores=own.scores)
        return truth._replace(outcomes=replace(outcomes, threshold=own.threshold))

    was = stored_predictions(before.record, tables[0]).outcomes
    now = stored_predictions(after.record, tables[1]).outcomes
    found, flagged = compared(side(was), side(now)), truth.positive
    is_binary = len(now.labels.categories) <= 2
    if was.threshold == now.threshold or now.scores is None or flagged is None or not is_binary:
        return found
    ranks = np.argsort(-now.scores, kind="stable").argsort()
    of = now.labels.categories.get_loc(flagged)
    codes = np.where(ranks < np.sum(was.predictions == flagged), of, 1 - of)
    alike = replace(now, predictions=pd.Categorical.from_codes(codes, now.labels.categories))
    return replace(found, at_like_thresholds=compared(side(was), side(alike)).changes)


def _measured_alike(runs: list[Run]) -> bool:
    """Whether two runs were measured on the same rows, even if they read different columns."""
    rows, prints, origins = [], set(), set()
    for run in runs:
        record, table = run.record, stored_table(run.record, run.file)
        rows.append(table[["row"]].assign(label=table.get("_given", table["label"]).astype(str)))
        is_separate = record.evaluated_on == "checks" and "_expected_0" not in table
        role = "holdout" if is_separate else record.evaluated_role
        prints.add(record.fingerprints[role])
        origins.add(str(record.sources.get(role, record.sources.get("train"))))
    is_one_file = len(origins) == 1 and "None" not in origins
    return rows[0].equals(rows[1]) and (len(prints) == 1 or is_one_file)


def _side(path: Path, layout: Layout, label: str, prediction: str) -> tuple[Rows, str, str]:
    """One side's rows, label column and prediction column. A run's need no banding or renaming."""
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
    if has_column(theirs, label):
        columns = ours.grouping(our_label), theirs.grouping(label)
        first, second = (np.asarray(as_categories(column)) for column in columns)
        if (differs := first != second).any():
            raise HoldfairError(
                f"Row {differs.argmax() + 1} of {ours.origin} has another label in "
                f"{theirs.origin}. {remedy}"
            )
    return theirs
