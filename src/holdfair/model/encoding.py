"""From rows as read to a `Split`, by one rule that is fitted on the training rows."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from holdfair.core.disk import Piece, per_row
from holdfair.core.errors import HoldfairError, counted
from holdfair.core.fingerprint import files_key, fingerprint
from holdfair.core.progress import log, progress
from holdfair.core.settings import InputForm, Settings
from holdfair.core.split import Split
from holdfair.core.structure import plain
from holdfair.core.values import in_natural_order, name_of
from holdfair.io.column_types import as_models_read
from holdfair.io.layout import Layout
from holdfair.io.pixels import Digests, ImageShape, cached_rows, choose_shape, decode
from holdfair.io.rows import Rows
from holdfair.io.tables import Scan
from holdfair.model.columns import (
    Categories,
    Column,
    Expanding,
    Numbers,
    Text,
    fit_column,
    warn_of_cut_categories,
)
from holdfair.model.input_checks import Drift, warn_of_leakage

MAX_CLASSES = 10_000
_MOST_HELD_VALUES = 50_000_000
_VALUES_AT_ONCE = 4_000_000


@dataclass(frozen=True)
class Encoding:
    """Stored with a run, so that new rows are read exactly as the training rows were."""

    label: str | None
    classes: tuple[str, ...]
    columns: tuple[Column, ...] = ()
    image: ImageShape | None = None
    layout: Layout = field(default_factory=Layout)
    text_classes: tuple[str, ...] | None = None  # the caller's spellings, if labels were text
    blank_shares: dict[str, float] | None = None  # in training

    @classmethod
    def fit(
        cls,
        train: Rows,
        label: str | None,
        groups: Sequence[str],
        settings: Settings,
        classes: tuple[str, ...] = (),
    ) -> Self:
        """An image is the only input. Otherwise the layout chooses among the columns."""
        is_callers = train.is_callers and not classes  # voted labels lose the caller's type
        classes = _classes(train, label, classes) if label else ()
        names = train.input_names(label, groups)
        spelled = _text_classes(train, label) if label and is_callers else None
        if train.pictures:
            if train.layout.inputs or train.layout.group_inputs:
                raise HoldfairError(
                    f"{train.origin} has images, which are then the only input. "
                    "Leave out --inputs and --group-inputs."
                )
            shape = choose_shape(train.pictures, settings.image_size, settings.largest_side)
            return cls(label, classes, image=shape, layout=train.layout, text_classes=spelled)
        if not names:
            raise HoldfairError(
                f"{train.origin} has no columns besides the label and the groups, which are not "
                "inputs. Add columns to learn from."
            )
        columns, blank = [], {}
        for name in names:
            columns.append(fit_column(name, typed := train.typed(name), len(names), settings))
            if share := round(float(typed.values.isna().mean()), 2):
                blank[name] = share
        warn_of_cut_categories(train, columns, settings.declared)
        warn_of_leakage(train, columns, label)
        return cls(label, classes, tuple(columns), None, train.layout, spelled, blank or None)

    def apply(
        self,
        rows: Rows,
        groups: Sequence[str] = (),
        *,
        labelled: bool = True,
        form: InputForm = "streamed",
    ) -> Split:
        """The `form` says how a table will be read. It changes no value."""
        labels = rows.class_ids(self.label, self.classes) if labelled and self.label else None
        attributes = rows.attributes(groups)
        entities = rows.hashed(rows.layout.entity if labelled else None)
        keys = rows.hashed(rows.layout.id if labelled else None)
        if entities is None and keys is not None and pd.Series(keys[keys > 0]).duplicated().any():
            entities = keys  # rows with one id belong together
        return Split(
            **self._pixels(rows, labelled) if self.image else self._features(rows, form),
            ids=per_row(np.arange(len(rows))),
            labels=labels,
            classes=self.classes,
            groups=attributes,
            given_names=rows.names,
            entities=entities,
            keys=keys,
        )

    def _pixels(self, rows: Rows, labelled: bool) -> dict[str, Any]:
        assert self.image
        source, digests = decode(rows.require_pictures(), self.image, is_only_scored=not labelled)
        return {"source": source, "digests": digests}

    def _features(self, rows: Rows, form: InputForm) -> dict[str, Any]:
        if rows.scan and not self.layout.text and form == "streamed":
            return self._streamed(rows, rows.scan)
        columns, digests, contents = self._parsed(rows, notes := Drift())
        notes.tell(rows.origin, len(rows), self.blank_shares or {})
        is_held = form != "columns" and np.prod(columns.shape) <= _MOST_HELD_VALUES
        source = columns[:] if is_held else columns
        return {"source": source, "digests": digests, "contents": contents, "columns": columns}

    def _parsed(self, rows: Rows, notes: Drift) -> tuple[Expanding, Digests, Digests]:
        """The parsed columns, and two digests per row: exact, and rounded as models read it."""
        parsed, (digests, contents) = [], np.zeros((2, len(rows)), np.uint64)
        for column in self.columns:
            typed = rows.typed(column.name, column.type).values
            parsed.append(values := column.compact(typed))
            hashes = pd.util.hash_array(values)
            # A string hashes differently as text than as a category, since its features differ.
            digests = pd.util.hash_array(digests) + hashes + isinstance(column, Text)
            if isinstance(column, Numbers):
                hashes = pd.util.hash_array(as_models_read(typed.to_numpy()))
            contents = pd.util.hash_array(contents) + hashes
            notes.blanks[column.name] += int(typed.isna().sum())
            if isinstance(column, Categories):
                notes.unseen[column.name].update(column.unseen(values))
        return Expanding(self.columns, parsed), digests, contents

    def _streamed(self, rows: Rows, scan: Scan) -> dict[str, Any]:
        """Encoded a chunk at a time, once, into the cache."""

        def pieces(digests: NDArray[np.uint64]) -> Iterator[Piece]:
            done, notes = 0, Drift()
            with progress("Encoding", len(rows), "row") as bar, _once_for_each_column():
                for chunk in scan.chunks(rows.table.index):
                    part = Rows(rows.origin, chunk, None, rows.layout)
                    source, found, _ = self._parsed(part, notes)
                    digests[done : done + len(chunk)] = found
                    size = max(1, _VALUES_AT_ONCE // source.shape[1])
                    for start in range(0, len(chunk), size):
                        features = source[start : start + size]
                        yield done + start + np.arange(len(features)), features
                    done += len(chunk)
                    bar.update(len(chunk))
            notes.tell(rows.origin, len(rows), self.blank_shares or {})

        columns = [plain(column) for column in self.columns], rows.layout.missing
        key = fingerprint(files_key(scan.files), columns, rows.table.index.to_numpy())
        source, digests = cached_rows("tables", key, len(rows), pieces)
        return {"source": source, "digests": digests}


@contextmanager
def _once_for_each_column() -> Iterator[None]:
    """Log each warning once per column, not per chunk. The column must be its first argument."""
    seen: set[object] = set()

    def is_new(record: logging.LogRecord) -> bool:
        key = record.msg, next(iter(record.args or ()), None)
        is_first = key not in seen
        seen.add(key)
        return is_first

    log.addFilter(is_new)
    try:
        yield
    finally:
        log.removeFilter(is_new)


def _classes(train: Rows, label: str, voted: tuple[str, ...]) -> tuple[str, ...]:
    classes = tuple(in_natural_order([*train.classes(label).categories, *voted]))
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise HoldfairError(
            f"The label {label!r} has {counted(len(classes), 'distinct value')} in {train.origin}, "
            f"and must have 2 to {MAX_CLASSES:,}. Check that --label names the class column."
        )
    spellings: dict[str, str] = {}
    for name in classes:
        # Single letters may well be classes in both cases, as in handwriting.
        if (other := spellings.setdefault(name.casefold(), name)) != name and len(name) > 1:
            raise HoldfairError(
                f"The label {label!r} of {train.origin} has both {other!r} and {name!r}. "
                "Map one to the other with --rename, or spell them further apart if they differ."
            )
    return classes


def _text_classes(train: Rows, label: str) -> tuple[str, ...] | None:
    """The caller's spelling of each class if the labels are strings, so that "1" stays a string."""
    distinct = train.grouping(label).drop_duplicates().tolist()
    if not all(isinstance(each, str) for each in distinct) or train.layout.rename:
        return None
    spelled = {name_of(each): each for each in distinct}
    return tuple(spelled[name] for name in in_natural_order(spelled))
