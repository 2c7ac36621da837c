"""The whole audit of a holdout's rows."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from holdfair.audit import leakage
from holdfair.audit.agreement import contradiction, uneven_labels
from holdfair.audit.coverage import audit_counts, few_positives
from holdfair.audit.leakage import Contents, contents_of, text_codes
from holdfair.audit.result import Audit
from holdfair.core.attributes import as_groups, groups_of, warn_of_other_spellings
from holdfair.core.draws import shuffled
from holdfair.core.errors import HoldfairError
from holdfair.core.options import AuditOptions, Names
from holdfair.core.settings import Settings
from holdfair.core.values import name_of
from holdfair.io.layout import Layout
from holdfair.io.pixels import choose_shape, decode
from holdfair.io.rows import Rows, has_column
from holdfair.io.sets import Sets
from holdfair.io.targets import Target
from holdfair.metrics.classes import convention, positive_class
from holdfair.metrics.counts import entity_codes


def audit_holdout(
    train: Any,
    holdout: Any,
    *,
    label: str | None = None,
    group: Names = None,
    target: Target = "auto",
    test: Any = None,
    **columns: Unpack[AuditOptions],
) -> Audit:
    """Check a holdout's composition against the target, and look for rows that splits share.

    Args:
        train: The training rows: a path, a data frame or a Hugging Face data set.
        holdout: Rows with trusted labels, in any of the same forms.
        label: The column of classes.
        group: The column of groups, or several. By default, the classes are the groups.
        target: The groups' shares to serve: `"auto"`, `"equal"`, `"train"`, a file or a mapping.
        test: Rows that are only checked for leaks.
        **columns: The flags on columns, such as `entity="person"` or `band={"age": [25, 45]}`. Each
            group is checked for enough rows of the `positive` class, by default the rarer of two.

    Returns:
        The audit, with its `groups`, `findings` and `verdict`.

    Examples:
        >>> northern = checks[checks["region"] == "north"]
        >>> hf.audit_holdout(people, northern, **columns).passed
        False
    """
    sets, strays = Sets.of(train, holdout, test=test, label=label, group=group, **columns)
    Layout.of(strays)  # refuses unknown options
    return audit_sets(replace(sets, target=target))


def audit_sets(sets: Sets) -> Audit:
    splits = {str(role): rows for role, rows in sets.rows.items()}
    if "holdout" not in splits:
        raise HoldfairError(
            "There is no holdout to audit. Give --holdout, or draw one with --split."
        )
    train, holdout, label = splits["train"], splits["holdout"], sets.label
    names = train.attribute_names(sets.groups, label)
    groups = {
        role: rows.attributes(names)
        for role, rows in splits.items()
        if names and (role != "test" or all(has_column(rows, name) for name in names))
    }
    if groups:
        warn_of_other_spellings(groups["train"], groups["holdout"])
        labels = list(_labels(train, holdout, label)) if label else []
        people = [_one_of_each_entity(rows) for rows in (train, holdout)]
        frames = [
            each.iloc[rows].reset_index(drop=True)
            for each, rows in zip(groups.values(), people, strict=False)
        ]
        classes = [each[rows] for each, rows in zip(labels, people, strict=False)] or [None, None]
        audit = audit_counts(frames[0], frames[1], classes[0], classes[1], sets.target)
    elif sets.target == "auto":
        audit = Audit(len(train), len(holdout), "auto", notes=("No --group or --label to count.",))
    else:
        raise HoldfairError("A target gives the shares of groups. Name their column with --group.")
    notes, findings = [*audit.notes], [*audit.findings]
    if (entity := train.layout.entity) and groups:
        audit = replace(audit, train_rows=len(train), holdout_rows=len(holdout))
        notes.insert(0, f"Counts are of distinct values of {entity!r}, and not of rows.")

    first = sets.checks["holdout"].sampling["original"].to_numpy()
    if (twice := first >= 0).any():
        differs = np.asarray(labels[0])[first] != np.asarray(labels[1]) if label else False
        disagreeing = int((twice & differs).sum())
        audit = replace(audit, checked_again=int(twice.sum()), disagreeing=disagreeing)

    checks: list[leakage.Checked] = []
    inputs, excused = train.input_names(label, names), {("train", "holdout"): twice}
    if inputs or train.pictures:
        contents = _contents(list(splits.values()), inputs)
        keys = dict(zip(splits, contents.keys, strict=True))
        strata = {role: pd.Series(groups_of(frame)) for role, frame in groups.items()}
        distinctive = train.pictures is not None or contents.is_distinctive
        checks += leakage.shared_inputs(keys, strata, distinctive, excused)
        checks += leakage.repeated_inputs(keys["train"], keys["holdout"])
        notes += [*contents.notes, *leakage.duplication(keys["train"], contents.variety)]
    else:
        notes.append("Without inputs, shared rows cannot be found.")
    if entity:
        codes = text_codes([rows.column(entity) for rows in splits.values()])
        checks += leakage.shared_entities(dict(zip(splits, codes, strict=True)), excused)

    fresh = holdout.take(np.flatnonzero(~twice))
    if label and (found := contradiction(train, fresh, label, inputs)):
        findings.insert(0, found)
    elif label:
        sides = list(zip(frames, classes, strict=True))
        notes = [*_of_positives(audit, sides, sets.positive), *notes]
    leaks, overlaps = [leak for _, leak in checks if leak], tuple(each for each, _ in checks)
    return replace(audit, overlaps=overlaps, findings=(*leaks, *findings), notes=tuple(notes))


def _of_positives(audit: Audit, sides: Any, named: str | None) -> Iterator[str]:
    """Notes on uneven or scarce positives. `sides` has each set's attributes and labels."""
    counts = sides[0][1].value_counts()
    positive = None if named is None else positive_class(list(counts.index), str(named), False)
    if positive is None and len(counts) == 2:
        positive = counts.index[1] if convention(map(name_of, counts.index)) else counts.idxmin()
    if positive is None:
        return
    beside = [level.attribute for level in audit.coverage if level.cells]
    marked = [(frame.filter(beside), labels == positive) for frame, labels in sides]
    if not audit.checked_again:
        for uneven in uneven_labels(*marked)[:1]:
            yield f"{uneven.told(positive)} `holdfair labels` can tell."
    yield from few_positives(audit, positive)


def _labels(train: Rows, holdout: Rows, label: str) -> tuple[pd.Categorical, pd.Categorical]:
    """Both sets' labels, checked as they would be for training."""
    ours = as_groups(pd.Series(train.classes(label), name=label))
    ids = holdout.class_ids(label, ours.categories)
    return ours, pd.Categorical.from_codes(ids, ours.categories)


def _one_of_each_entity(rows: Rows) -> NDArray[np.int64] | slice:
    """One random row of each entity, so that people are counted and keep their mix of classes."""
    if not rows.layout.entity:
        return slice(None)
    order = shuffled(len(rows), 0)
    entities = entity_codes(rows.column(rows.layout.entity))
    return np.sort(order[np.unique(entities[order], return_index=True)[1]])


def _contents(tables: list[Rows], inputs: list[str]) -> Contents:
    """A hash of each row: of its pixels if it has an image, and otherwise of its input columns."""
    if pictures := tables[0].pictures:
        shape = choose_shape(pictures, None, Settings().largest_side)
        return Contents([decode(rows.require_pictures(), shape)[1] for rows in tables], [], [])
    return contents_of(tables, inputs)
