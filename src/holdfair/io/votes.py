"""Labels from several sources, each of which may abstain: annotators, rules or models."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from holdfair.core.draws import Positions
from holdfair.core.errors import HoldfairError, counted, listing
from holdfair.core.progress import log
from holdfair.core.values import BLANK, MISSING, as_categories, as_text, in_natural_order, name_of
from holdfair.io.column_types import only_numbers
from holdfair.io.rows import Rows, has_column

_MARKS = {"-1", "skip", "skipped", "abstain", "unknown", "unsure", "unclear", "cannot tell"}
_ABSTENTIONS = {*MISSING, *_MARKS} - {"none", "-"}
_BOOLEANS = {"false": "0", "true": "1"}
_RARE = 0.02  # of the labels


@dataclass(frozen=True, eq=False)
class Votes:
    """One entry for each label that was given, in the order of the table's `size` rows."""

    size: int
    names: tuple[str, ...]  # of the sources
    classes: tuple[str, ...]
    rows: NDArray[np.int32]
    sources: NDArray[np.int32]
    labels: NDArray[np.int16]
    confidence: NDArray[np.float32] | None = None  # NaN where a source gives none

    def counts(self) -> NDArray[np.float64]:
        """By row and class."""
        cells = self.rows.astype(np.int64) * len(self.classes) + self.labels
        counts = np.bincount(cells, minlength=self.size * len(self.classes))
        return counts.reshape(self.size, -1).astype(float)

    def likeliest(self) -> Positions:
        """Each row's commonest label. A tie, or a row with no vote, goes to the commonest class."""
        counts = self.counts()
        return (counts + 0.5 * counts.sum(axis=0) / counts.sum()).argmax(axis=1)

    def entries(self, rows: Positions) -> tuple[Positions, Positions]:
        """The entries of some rows, and for each entry, its row's place among them."""
        rows = rows.astype(self.rows.dtype)  # or searching would copy every entry
        starts, ends = self.rows.searchsorted(rows), self.rows.searchsorted(rows, "right")
        places = np.repeat(np.arange(len(rows)), ends - starts)
        return np.arange(len(places)) + (ends - np.cumsum(ends - starts))[places], places

    def among(self, classes: tuple[str, ...]) -> Self:
        """With its labels numbered as these classes are."""
        numbers = pd.Index(classes).get_indexer(self.classes).astype(np.int16)
        return replace(self, classes=classes, labels=numbers[self.labels])

    def take(self, rows: Positions) -> Self:
        kept, places = self.entries(rows)
        confidence = None if self.confidence is None else self.confidence[kept]
        taken = places.astype(np.int32), self.sources[kept], self.labels[kept], confidence
        return type(self)(len(rows), self.names, self.classes, *taken)


def source_columns(rows: Rows, labels: Sequence[str], taken: Collection[str | None]) -> list[str]:
    """The columns that some names and patterns stand for. A pattern leaves out those `taken`."""
    found, others = [], {name.casefold() for name in taken if name}
    for name in labels:
        if has_column(rows, name) or not re.search(r"[*?\[]", name):
            found.append(rows.find(name))
            continue
        fits = [each for each in rows.columns if fnmatchcase(each.casefold(), name.casefold())]
        if not (fits := [each for each in fits if each.casefold() not in others]):
            raise HoldfairError(
                f"No column of {rows.origin} fits {name!r}. It has {listing(rows.columns)}."
            )
        found += fits
    return list(dict.fromkeys(found))


def read_votes(
    rows: Rows,
    columns: Sequence[str],
    source: str | None,
    confidence: Mapping[str, str],
    unlabelled: Collection[str],
    truth: str | None = None,
) -> tuple[Rows, Votes]:
    """From a column for each source, or with `source`, from a row for each annotation."""
    given = [as_categories(rows.grouping(name)) for name in columns]
    marks = {BLANK, *map(name_of, unlabelled)}
    names = {name for each in given for name in each.categories} - marks
    if names & {"0", "1"} and names & {*_BOOLEANS}:  # sources may spell one pair both ways
        spelled = [[_BOOLEANS.get(name, name) for name in each.categories] for each in given]
        given = [as_categories(new)[each.codes] for new, each in zip(spelled, given, strict=True)]
        names = {_BOOLEANS.get(n, n) for n in names}
    classes = pd.Index(in_natural_order(names))
    if len(classes) > np.iinfo(np.int16).max:
        raise HoldfairError(
            f"{listing(columns)} has {len(classes):,} values. Check that --label names classes."
        )
    codes = [classes.get_indexer(each.categories).astype(np.int16)[each.codes] for each in given]
    table = np.column_stack(codes)
    at, sources = (each.astype(np.int32) for each in np.nonzero(table >= 0))
    if not len(at):
        raise HoldfairError(
            f"No row of {rows.origin} has a label in {listing(columns)}. Give some."
        )
    votes = Votes(len(rows), tuple(columns), tuple(classes), at, sources, table[at, sources])
    sure = np.full(len(at) if confidence else 0, np.nan, np.float32)
    for label, column in confidence.items():
        if (name := rows.find(label)) not in columns:
            raise HoldfairError(
                f"--confidence names {label!r}, which is no --label. Choose from "
                f"{listing(columns)}."
            )
        ours = sources == columns.index(name)
        sure[ours] = only_numbers(rows.column(column), rows.origin).to_numpy(float)[at[ours]]
    votes = replace(votes, confidence=sure if confidence else None)
    return _gathered(rows, votes, source, truth) if source else (rows, votes)


def refuse_strays(votes: Votes, checked: Collection[str]) -> None:
    """Refuse label values that look like abstentions or slips, which would become classes.

    Absence from the `checked` labels is not enough, since a rare class may be absent too.
    """
    counts = pd.Series(np.bincount(votes.labels, minlength=len(votes.classes)), votes.classes)
    usual = {*counts.index[counts.index.isin(checked) | (counts > _RARE * counts.sum())]}
    for name in (each for each in votes.classes if each not in checked):
        parts = set(re.split(r"\s*[#|,;/+]\s*", name))
        is_mark = name.casefold() in _ABSTENTIONS and len(usual - {name}) >= 2
        is_third = len(usual) == 2 and name not in usual and len(votes.classes) < 6
        if is_mark or is_third or (len(parts) > 1 and parts <= usual):
            entry = int((votes.labels == votes.classes.index(name)).argmax())
            raise HoldfairError(
                f"{votes.names[votes.sources[entry]]!r} is {name!r} in row "
                f"{votes.rows[entry] + 1} ({counted(counts[name], 'label')} in all), and no "
                f"checked row is of that class. If it means no label, add `--unlabelled {name}`. "
                "If it is a slip, map it with --rename. If it is a class, check one such row, or "
                "give its column --type COL=category."
            )


def _gathered(rows: Rows, votes: Votes, source: str, truth: str | None) -> tuple[Rows, Votes]:
    """One row for each id, in the order in which they first come."""
    if not rows.layout.id or len(votes.names) > 1:
        raise HoldfairError(
            "--source is for a row for each annotation. Give one --label, and the --id to gather "
            "them by."
        )
    ids, who = as_text(rows.column(rows.layout.id)), as_categories(rows.column(source))
    if ids.isna().any():
        raise HoldfairError(
            f"Row {ids.isna().argmax() + 1} of {rows.origin} has no id. Give it one."
        )
    items = pd.factorize(ids)[0]
    columns = {"row": items[votes.rows], "source": who.codes[votes.rows], "label": votes.labels}
    entries = pd.DataFrame(columns).drop_duplicates().sort_values("row", kind="stable")
    if (again := entries.duplicated(["row", "source"])).any():
        at = votes.rows[again.idxmax()]
        raise HoldfairError(
            f"In {rows.origin}, {who[at]!r} gave the id {ids.iloc[at]!r} two labels, the second "
            f"in row {at + 1}. Keep one."
        )
    order = np.arange(len(rows))
    if truth and has_column(rows, truth):  # a check may stand beside any one of the annotations
        order = np.argsort(as_categories(rows.grouping(truth)) == BLANK, kind="stable")
    first = order[np.unique(items[order], return_index=True)[1]]
    log.info(
        f"{rows.origin}: {counted(len(rows), 'annotation')} of {counted(len(first), 'row')}. Each "
        "row's other columns are those of its first, or of the first with a trusted label."
    )
    sure = None if votes.confidence is None else votes.confidence[entries.index]
    at, sources = (entries[name].to_numpy(np.int32) for name in ("row", "source"))
    names, labels = tuple(who.categories), votes.labels[entries.index]
    return rows.take(first), Votes(len(first), names, votes.classes, at, sources, labels, sure)
