"""What people hand back from checking: their answers, the rows they left, and where they differ.

A record of answers has a row for each one, with the training row that it is about (`original`),
who gave it (`by`), and its `status`: empty for a class, or else why there is none.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from holdfair.core.draws import Positions
from holdfair.core.errors import HoldfairError, counted
from holdfair.core.progress import log
from holdfair.core.values import BLANK, as_categories, as_text
from holdfair.io.rows import Rows, has_column

ANSWER, NOTE, CHECKER, IMAGE = "checked_label", "checker_note", "checked_by", "checked_image"
CANNOT_TELL, MEANS = "(cannot tell)", " = "  # a workbook's list has entries such as `1 = hired`
SKIPPED, UNREACHED = "skipped", "not reached"
_ANNOTATOR = "annotator"
_OF_LABEL_STUDIO = "annotation_id", "created_at", "updated_at", "lead_time"
_TOO_UNLIKELY = 1e-4  # the p-value below which corrections look like an unfinished round


def from_label_studio(rows: Rows, is_training: bool) -> Rows:
    """An export, as a row for each annotation. Any other table is left as it is.

    Label Studio's own columns are never inputs. In checks they are dropped, since a CSV export
    overwrites any column of the user's that has the same name.
    """
    records = {name.partition(".")[0] for name in rows.columns}
    if {"annotations", "data"} <= records and "data" not in rows.columns:
        rows, added = _annotations(rows.in_memory()), ["annotation_id"]
    elif {_ANNOTATOR, *_OF_LABEL_STUDIO} <= records:
        added = [*_OF_LABEL_STUDIO, "agreement", "history", "id"]
    else:
        return rows
    layout = rows.layout
    named = {str(name).casefold() for name in (layout.id, layout.text, *layout.inputs)}
    unused = [n for n in (*added, NOTE, IMAGE, _ANNOTATOR) if n in rows.columns and n not in named]
    table = rows.in_memory().table
    if not is_training:
        table = table.drop(columns=unused).assign(**{CHECKER: table[_ANNOTATOR]})
        return replace(rows, table=table, scan=None)
    # A task that nobody has done would otherwise add a source with no name and no labels.
    who = table[_ANNOTATOR].mask(table["annotation_id"].isna(), table[_ANNOTATOR].bfill().iloc[0])
    table = table.assign(**{_ANNOTATOR: who})
    layout = replace(layout, ignore=(*layout.ignore, *unused))
    return replace(rows, table=table.mask(table.isin([CANNOT_TELL])), layout=layout, scan=None)


def _annotations(rows: Rows) -> Rows:
    """A task that was skipped, or has no annotation, gives a row with no answer."""
    tasks, found = [], []
    own = rows.table[[name for name in rows.columns if name.split(".")[0] == "annotations"]]
    try:
        for place, task in enumerate(own.to_dict("records")):
            for annotation in _listed(task, "annotations") or [{}]:
                results = [] if annotation.get("was_cancelled") else _listed(annotation, "result")
                who = next(iter(_listed(annotation, "completed_by")), None)
                who = who.get("email") if isinstance(who, dict) else who
                record = {_ANNOTATOR: who, "annotation_id": annotation.get("id")}
                for result in results:
                    for value in _listed(result, "value"):
                        if given := _listed(value, "choices"):
                            record[result["from_name"]] = "#".join(map(str, given))
                tasks.append(place)
                found.append(record)
    except (AttributeError, KeyError):
        raise HoldfairError(
            f"{rows.origin} has annotations, but not as Label Studio writes them. Export them "
            "again, as JSON or CSV."
        ) from None
    rows = rows.take(np.array(tasks))
    data = rows.table.filter(regex=r"^data\.").rename(columns=lambda n: n.removeprefix("data."))
    answers = pd.DataFrame(found, dtype=object)
    # A task's own id serves where its data has none.
    table = rows.table.filter(["id"] * (rows.layout.id == "id")).assign(**data)
    return replace(rows, table=table.reset_index(drop=True).assign(**answers))


def _listed(record: dict[str, Any], name: str) -> list[Any]:
    """A field as a list, though reading may have unwrapped a lone item and flattened a record."""
    fields = {k.removeprefix(f"{name}."): v for k, v in record.items() if k.startswith(f"{name}.")}
    value = record.get(name, {k: v for k, v in fields.items() if not _is_null(v)} or None)
    return value if isinstance(value, list) else [] if _is_null(value) else [value]


def _is_null(value: Any) -> bool:
    return pd.api.types.is_scalar(value) and pd.isna(value)


def with_answers(
    rows: Rows, train: Rows, label: str, truth: str, originals: Positions
) -> tuple[Rows, pd.DataFrame]:
    """The rows, with `truth` cleaned to classes and blanks, and each answer's status and author."""
    column = ANSWER if ANSWER in rows.columns and ANSWER not in train.columns else truth
    if not (is_again := originals >= 0).any():
        if column != truth and as_text(rows.column(ANSWER)).notna().any():
            raise HoldfairError(
                f"{rows.origin} has answers in {ANSWER!r}, but none of its rows is matched to "
                f"{train.origin}. Name their --id, or for new rows give --truth {ANSWER}."
            )
        return rows, pd.DataFrame({"status": "", "by": rows.origin}, range(len(rows)))
    rows = rows.in_memory()
    if column != truth and has_column(rows, truth):
        # A plan's table has both the doubtful label and a column for answers.
        was, now = as_text(train.column(label).iloc[originals]), as_text(rows.column(truth))
        differs = now.fillna("").array != was.fillna("").array
        is_changed = is_again & now.notna().to_numpy() & differs
        is_blank = as_text(rows.column(ANSWER)).isna().to_numpy()
        if is_blank.all():
            column = truth
            if now.notna().all() and truth == label and is_again.all():
                _require_finished(np.asarray(is_changed, bool), rows.origin, truth)
        elif (lost := np.asarray(is_changed & is_blank, bool)).any():
            raise HoldfairError(
                f"Row {lost.argmax() + 1} of {rows.origin} has its answer in {truth!r}, and other "
                f"rows have theirs in {ANSWER!r}. Put every answer in {ANSWER!r}."
            )
    values, text = rows.column(column), as_text(rows.column(column)).fillna("")
    is_unsure = text.str.strip("()").str.casefold() == CANNOT_TELL.strip("()")
    if (is_named := text.str.contains(MEANS, regex=False)).any() or is_unsure.any():
        classes = as_categories(train.column(label)).categories
        is_unsure, is_named = (each & ~text.isin(classes) for each in (is_unsure, is_named))
        values = text.mask(is_named, text.str.partition(MEANS)[0]).mask(is_unsure | (text == ""))
    name = rows.find(truth) if has_column(rows, truth) else truth
    rows = replace(rows, table=rows.table.assign(**{name: values}))
    is_blank = is_again & np.asarray(as_categories(rows.column(truth)) == BLANK)
    is_unsure = is_again & is_unsure.to_numpy(bool)
    is_reached = np.maximum.accumulate((~is_blank | is_unsure)[::-1])[::-1]
    status = np.select([is_unsure, ~is_reached, is_blank], [CANNOT_TELL, UNREACHED, SKIPPED], "")
    who: Any = rows.origin
    if CHECKER in rows.columns:
        who = as_text(rows.column(CHECKER)).fillna(rows.origin).to_numpy(object)
    return rows, pd.DataFrame({"status": status, "by": who})


def _require_finished(is_changed: Any, origin: str, truth: str) -> None:
    """Labels that were corrected in place do not show how far the checker got.

    But the rows are in random order, so a finished round has corrections all the way down.
    """
    last = int(np.max(np.flatnonzero(is_changed), initial=-1)) + 1
    earlier = np.arange(is_changed.sum())
    if np.prod((last - earlier) / (len(is_changed) - earlier)) < _TOO_UNLIKELY:
        raise HoldfairError(
            f"In {origin}, {counted(len(earlier), 'label')} were corrected down to row {last}, and "
            f"none in the {len(is_changed) - last:,} rows below. If the checking stopped early, "
            f"delete the rows that it never reached. If not, delete the empty column {ANSWER!r}."
        )
    log.warning(
        f"{origin} has nothing in {ANSWER!r}, so every row counts as checked, with its {truth!r} "
        "as the answer. If some were not checked, delete them."
    )


def gap_notes(record: pd.DataFrame, train: Rows, columns: Sequence[str]) -> Iterator[str]:
    """How many rows got no class from anyone, and in which values of `columns` they gather."""
    ranks = record["status"].map({"": 0, CANNOT_TELL: 1, SKIPPED: 2, UNREACHED: 3})
    best = ranks.groupby(record["original"].to_numpy()).min().drop(-1, errors="ignore")
    _, unsure, skipped, unreached = np.bincount(best, minlength=4)
    if unreached:
        yield f"The checking stopped with {counted(unreached, 'row')} to go. They are left out."
    if not unsure + skipped:
        return
    from scipy.stats import hypergeom

    best = best[best < 3]
    yield (
        f"Of the {len(best):,} rows that checkers reached, they skipped {skipped:,} and could not "
        f"tell {unsure:,}. The figures assume that these are like the others of their group."
    )
    reached, is_gap = train.take(best.index.to_numpy()), (best > 0).to_numpy()
    attributes, flags = reached.attributes(columns), pd.Series(is_gap)
    by_value = {name: flags.groupby(np.asarray(attributes[name])) for name in attributes}
    counts = pd.concat({name: each.agg(["sum", "size"]) for name, each in by_value.items()})
    # Fisher's exact test of each value against the rest, with Bonferroni's correction.
    chances = hypergeom.sf(counts["sum"] - 1, len(best), is_gap.sum(), counts["size"])
    for (name, value), gaps, size in counts[chances < 0.05 / len(counts)].itertuples():
        yield (
            f"Rows with no answer gather where {name!r} is {value!r} in the table: {gaps:,} of "
            f"{size:,}, against {is_gap.sum() - gaps:,} of {len(best) - size:,} elsewhere. Figures "
            "that rest on such rows may be wrong by more than their intervals. Have them checked."
        )


def disagreement_notes(answers: pd.DataFrame) -> Iterator[str]:
    """A note on how often checkers disagree. `answers` has the columns `original` and `label`."""
    by_row = answers.groupby("original")["label"].agg(["size", "nunique"]).query("size > 1")
    if not len(by_row):
        return
    from scipy.stats import binomtest

    differing = int((by_row["nunique"] > 1).sum())
    low, high = binomtest(differing, len(by_row)).proportion_ci(method="wilson")
    note = (
        f"{counted(len(by_row), 'row')} got more than one answer, and the answers differ in "
        f"{differing:,}: {differing / len(by_row):.0%} ({low:.0%} to {high:.0%})."
    )
    if differing:
        same = answers.groupby(["original", "label"]).size().groupby("original").max()
        least = 1 - same[by_row.index].sum() / by_row["size"].sum()
        note += (
            f" So at least {least:.1%} of those answers are themselves wrong. The intervals take "
            "the checks as true, so a rate of mistakes or a gap of that size may be the checkers' "
            "own. Each row counts once, with its commonest answer, or in a tie its first."
        )
    yield note
