"""The sets of rows that a user names or draws, and what their columns are for."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from holdfair.core.attributes import as_groups
from holdfair.core.draws import shuffled
from holdfair.core.errors import HoldfairError, counted
from holdfair.core.objects import is_frame
from holdfair.core.progress import log, silenced
from holdfair.core.values import BLANK, as_categories, as_text
from holdfair.io.answers import ANSWER, CHECKER, NOTE, from_label_studio
from holdfair.io.checks import (
    PROBABILITY,
    ROUND,
    Checks,
    checks_within,
    is_plan,
    read_checks,
    together,
    unrecorded,
)
from holdfair.io.layout import Layout
from holdfair.io.reading import as_rows, read_predictions
from holdfair.io.rows import Role, Rows, has_column
from holdfair.io.targets import Target
from holdfair.io.votes import Votes, read_votes, refuse_strays, source_columns

USUAL_SHARES = (0.1, 0.2)
_FILES_AND_COLUMNS = "test", "images", "appeals", "drawn", "truth", "source"
_OPTIONS = *_FILES_AND_COLUMNS, "positive", "target", "split", "split_seed"
_MERGED_LABEL = "label"


def split_rows(
    rows: Rows, shares: Sequence[float], by: Sequence[str], seed: int
) -> dict[Role, Rows]:
    """`shares` are the holdout's and, if there are two, the test set's. Training gets the rest.

    Each combination of the columns `by` is spread in proportion, as far as entities allow.
    """
    if len(shares) not in (1, 2) or not (min(shares) > 0 and sum(shares) < 1):
        raise HoldfairError(
            "--split takes the holdout's share, or the holdout's and the test set's, such as "
            "0.1,0.2. Each is above 0, and together they are under 1."
        )
    _, first_rows, owner, sizes = np.unique(_owners(rows), True, True, True)
    columns = pd.DataFrame({name: as_groups(rows.grouping(name))[first_rows] for name in by})
    strata = columns.groupby(list(columns), observed=True).ngroup() if by else None
    order = shuffled(len(first_rows), seed, strata)
    passed = np.empty(len(order))
    passed[order] = (np.cumsum(sizes[order]) - sizes[order] / 2) / len(rows)
    parts = np.searchsorted(np.cumsum(shares), passed)[owner]
    roles: list[Role] = ["holdout", "test", "train"] if len(shares) == 2 else ["holdout", "train"]
    sets = {role: rows.take(np.flatnonzero(parts == part)) for part, role in enumerate(roles)}
    if empty := [role for role, each in sets.items() if not len(each)]:
        unit = counted(len(order), "distinct entity value" if rows.layout.entity else "row")
        raise HoldfairError(
            f"With only {unit} in {rows.origin}, the {empty[0]} set would be empty. "
            "Give more rows, or other shares to --split."
        )
    sets = {"train": sets.pop("train"), **sets}
    sizes_told = ", ".join(f"{len(each):,} {role}" for role, each in sets.items())
    log.info("%s is split into rows: %s.", rows.origin, sizes_told)
    return sets


def _owners(rows: Rows) -> np.ndarray:
    """A number for each entity, or failing that for each id. A row without one is its own."""
    alone = np.arange(len(rows))
    if not (name := rows.layout.entity or rows.layout.id):
        return alone
    if not rows.layout.entity:
        ids = pd.factorize(as_text(rows.column(name)))[0]
        has_repeats = ids.max(initial=-1) + 1 < np.sum(ids >= 0)
        return np.where(ids < 0, alone, ids + len(rows)) if has_repeats else alone
    entities = as_categories(rows.column(name))
    return np.where(entities == BLANK, alone, entities.codes.astype(np.int64) + len(rows))


@dataclass(frozen=True)
class Sets:
    """Each set is a path, a data frame or a Hugging Face data set."""

    train: Any
    holdouts: Sequence[Any] = ()
    test: Any = None
    labels: Sequence[str] = ()  # names or patterns, with a column for each source
    groups: Sequence[str] = ()
    positive: str | None = None
    target: Target = "auto"
    images: Path | None = None
    split: Sequence[float] = ()
    split_seed: int = 0
    layout: Layout = field(default_factory=Layout)
    appeals: Any = None
    drawn: str = ""
    truth: str | None = None
    source: str | None = None
    confidence: Mapping[str, str] = field(default_factory=dict)
    unlabelled: Sequence[str] = ()
    has_inputs: bool = True  # False for a file of predictions

    @classmethod
    def of(cls, train: Any, holdout: Any = None, **options: Any) -> tuple[Self, dict[str, Any]]:
        """The sets, and the options that are left, which are settings. None means the default."""
        given = {name: value for name, value in options.items() if value is not None}
        own = {name: given.pop(name) for name in _OPTIONS if name in given}
        if not isinstance(split := own.get("split", ()), Sequence):
            own["split"] = USUAL_SHARES if split is True else (split,) if split else ()
        for name, option in ("labels", "label"), ("groups", "group"), ("unlabelled",) * 2:
            own[name] = np.array(given.pop(option, ()), object).ravel().tolist()
        own["confidence"] = dict(given.pop("confidence", ()))
        layout = Layout.of({name: given.pop(name) for name in vars(Layout()) if name in given})
        is_several = isinstance(holdout, list | tuple) and all(
            isinstance(each, str | PathLike) or is_frame(each) for each in holdout
        )
        if not is_several:
            holdout = [] if holdout is None else [holdout]
        return cls(train, holdout, layout=layout, **own), given

    @property
    def label(self) -> str | None:
        """The column of `rows` that has each row's label: with several sources, their vote."""
        return self._table[1]

    @property
    def votes(self) -> Votes | None:
        """The votes on the table before any split, or None if one source labelled every row."""
        return self._table[2]

    @property
    def rows(self) -> dict[Role, Rows]:
        return {role: each.rows for role, each in self.checks.items()}

    @cached_property
    def checks(self) -> dict[Role, Checks]:
        """Each set, with the record of how its rows were chosen, as `io.checks` describes it."""
        taken = [("holdout", bool(self.holdouts)), ("test", self.test is not None)]
        if role := next((role for role, is_given in taken[: len(self.split)] if is_given), None):
            remedy = "Leave one out." if role == "holdout" else "Draw only a holdout: --split 0.1."
            raise HoldfairError(f"--split would draw {role} rows, and --{role} is given. {remedy}")
        train, label, _ = self._table
        held = [self._read(each, "holdout", self.drawn) for each in self.holdouts]
        held += [] if self.appeals is None else [self._read(self.appeals, "holdout", "chosen")]
        if label and self.truth and self.truth != label and has_column(train, self.truth):
            held += filter(None, [checks_within(train, label, self.truth, self.drawn)])
        if self.split and held:
            raise HoldfairError(
                "--split would draw a holdout, and there are checked rows. Leave it out."
            )
        found: dict[Role, Checks] = {"train": Checks(train, pd.DataFrame())}
        if held:
            found["holdout"] = together(held, train, label, self.groups)
        if self.test is not None:
            found["test"] = together([self._read(self.test, "test")], train, label, self.groups)
        if self.split:
            found = self._split(train, found.get("test"))
        if self._given and held and not self._are_classes:
            refuse_strays(self._given[1], {*found["holdout"].rows.labels(str(label)).categories})
        return found

    def _split(self, table: Rows, test: Checks | None) -> dict[Role, Checks]:
        """Split the table, without the `test` file's rows or their entities' other rows."""
        if test and len(tested := test.sampling["original"].loc[lambda first: first >= 0]):
            owners = _owners(table)
            table = table.take(np.flatnonzero(~np.isin(owners, owners[tested])))
            test = test._replace(sampling=test.sampling.assign(original=-1))
            log.info("%s are left once the test rows are set aside.", counted(len(table), "row"))
        by = [*self.groups, *filter(None, [self.label])]
        found = {
            role: Checks(rows, unrecorded(len(rows), "split").assign(original=-1))
            for role, rows in split_rows(table, self.split, by, self.split_seed).items()
        }
        return found | ({"test": test} if test else {})

    @cached_property
    def _given(self) -> tuple[Rows, Votes] | None:
        if not self.labels:
            return None
        rows = self._rows_of(self.train, "train")
        taken = self.truth, self.layout.id, *self.confidence.values()
        columns = source_columns(rows, [str(each) for each in self.labels], taken)
        return read_votes(rows, columns, self.source, self.confidence, self.unlabelled, self.truth)

    @cached_property
    def _table(self) -> tuple[Rows, str | None, Votes | None]:
        """The training rows, the name of their one label, and any votes behind it."""
        if not self._given:
            return self._rows_of(self.train, "train"), None, None
        rows, votes = self._given
        if self.source:
            label = rows.find(str(self.labels[0]))
        elif len(votes.names) == 1:
            label = votes.names[0]
        elif has_column(rows, label := self.truth or _MERGED_LABEL):
            label = _MERGED_LABEL + "_" * has_column(rows, _MERGED_LABEL)
        # Evidence about labels is no input, since new rows will not have it.
        evidence = [self.source] if self.source else [*votes.names]
        evidence += [self.truth or "", *self.confidence.values()]
        evidence += [PROBABILITY, ROUND] if has_column(rows, PROBABILITY) else []
        evidence += ["row", ANSWER, NOTE, CHECKER] if is_plan(rows) else []
        ignored = [name for name in evidence if name and name != label and has_column(rows, name)]
        layout = replace(rows.layout, ignore=(*rows.layout.ignore, *ignored))
        if len(votes.names) == 1 and len(votes.rows) == len(rows) and not self.confidence:
            return (replace(rows, layout=layout) if ignored else rows), label, None
        rows, likeliest = rows.in_memory(), votes.likeliest()
        table = rows.table.assign(**{label: pd.Categorical.from_codes(likeliest, votes.classes)})
        return replace(rows, table=table, layout=layout), label, votes

    @property
    def _are_classes(self) -> bool:
        """Whether the label was typed as a category, so that every value counts as a class."""
        types = self.layout.types or {}
        stated = {name.casefold() for name in types if types[name] == "category"}
        return any(str(name).casefold() in stated for name in self.labels)

    def _rows_of(self, given: Any, role: Role) -> Rows:
        if self.has_inputs or not isinstance(given, str | PathLike):
            rows = as_rows(given, role, self.images, self.layout)
        else:
            rows = read_predictions(Path(given), self.layout)
        is_raw = any(str(name).startswith("annotations.") for name in self.labels)
        return rows if is_raw else from_label_studio(rows, role == "train")

    def _answers(self, given: Any, role: Role) -> Rows:
        """Read a holdout or test file. A returned plan has its own header, and needs no images."""
        if (self._table[0].pictures or self.layout.columns) and isinstance(given, str | PathLike):
            with suppress(HoldfairError), silenced():  # if it is no plan, it is read below
                table = read_predictions(Path(given), replace(self.layout, columns=()))
                if is_plan(rows := from_label_studio(table, False)):
                    return rows
        return self._rows_of(given, role)

    def _read(self, given: Any, role: Role, drawn: str = "") -> Checks:
        (train, label, _), rows = self._table, self._answers(given, role)
        if not label:
            return Checks(rows, unrecorded(len(rows), drawn).assign(original=-1))
        inputs = train.input_names(label, train.attribute_names(self.groups, label))
        return read_checks(rows, train, label, self.truth or label, inputs * self.has_inputs, drawn)

    @property
    def split_table(self) -> pd.DataFrame | None:
        """Each row of the one table, in its order, with the set that it went to."""
        if not self.split:
            return None
        roles: tuple[Role, ...] = "train", "holdout", "test"
        parts = [self.rows[role].names.assign(split=role) for role in roles[: len(self.split) + 1]]
        return pd.concat(parts).sort_values("row", ignore_index=True)

    @property
    def sources(self) -> dict[str, str | list[str]]:
        """By flag, what a command needs to find these rows again. A data frame has no path."""
        named = {name: getattr(self, name) for name in ("train", *_FILES_AND_COLUMNS)}
        if self.target != "auto":
            named["target"] = self.target
        if self.split:
            named["split"] = ",".join(map(str, self.split))
            named["split_seed"] = str(self.split_seed or "")
        found = {k: str(v) for k, v in named.items() if isinstance(v, str | PathLike) and v}
        repeated = {
            "holdout": [str(each) for each in self.holdouts if isinstance(each, str | PathLike)],
            "label": [*map(str, self.labels)] if self.votes else [],
            "confidence": [f"{label}={column}" for label, column in self.confidence.items()],
            "unlabelled": [*map(str, self.unlabelled)],
        }
        return found | {k: v[0] if len(v) == 1 else v for k, v in repeated.items() if v}
