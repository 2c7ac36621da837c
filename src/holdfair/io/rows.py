"""What every reader gives: a table, and perhaps an image for each of its rows."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from holdfair.core.attributes import as_groups
from holdfair.core.disk import per_row
from holdfair.core.errors import HoldfairError, listing, suggestion
from holdfair.core.fingerprint import fingerprint
from holdfair.core.objects import TEXT
from holdfair.core.options import Names
from holdfair.core.progress import log
from holdfair.core.values import (
    BLANK,
    as_categories,
    id_hashes,
    name_of,
    places_among,
    refuse_measurement,
    refuse_unlabelled,
)
from holdfair.io.cells import HEADERLESS, UNNAMED, copies_of
from holdfair.io.column_types import ColumnType, Typed, banded, inferred, is_marked, read_as
from holdfair.io.layout import Kind, Layout
from holdfair.io.tables import Scan, is_within

# Where one path holds several splits, as a data set's folder does, the role chooses among them.
Role = Literal["train", "holdout", "test"]

_INDEX = "Unnamed: 0"  # pandas' row numbers, once they have been read and saved again
_SPLIT_NAME = re.compile(r"(?:(train)(?:ing)?|(test)|val|valid|validation|holdout)(?![a-z])")


def role_named(name: str, *, whole: bool = False) -> Role | None:
    """The role of a shard or folder with a name like `train-00000` or `validation`."""
    named = (_SPLIT_NAME.fullmatch if whole else _SPLIT_NAME.match)(name.lower())
    return None if named is None else "train" if named[1] else "test" if named[2] else "holdout"


class Picture(NamedTuple):
    row: int
    name: str  # for messages
    content: bytes | NDArray[np.uint8]  # an image file, or pixels of shape (height, width, 3)


@dataclass(frozen=True)
class Pictures:
    """Images not yet decoded. `read` yields each row once, in whatever order is fastest."""

    key: str  # changes whenever the images may have
    count: int
    read: Callable[[], Iterator[Picture]]

    def take(self, positions: NDArray[np.int64]) -> "Pictures":
        def read() -> Iterator[Picture]:
            places = pd.Series(positions).groupby(positions).indices
            return (p._replace(row=int(at)) for p in self.read() for at in places.get(p.row, ()))

        return Pictures(fingerprint(self.key, positions), len(positions), read)


@dataclass(frozen=True, eq=False)
class Rows:
    """The table's index holds each row's position in its file, from 0.

    With a `scan`, the table has no columns, and each is read from disk when it is asked for.
    """

    origin: str
    table: pd.DataFrame
    pictures: Pictures | None = None
    layout: Layout = field(default_factory=Layout)
    scan: Scan | None = None
    is_callers: bool = False  # whether it came from a frame, whose values have the caller's types
    _typed: dict[str, Typed] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.table)

    @property
    def head(self) -> pd.DataFrame:
        """A few rows of the file, which show what columns it has."""
        return self.scan.heads[0] if self.scan else self.table.head(20)

    @cached_property
    def columns(self) -> pd.Index:
        return self.head.columns

    def in_memory(self) -> Self:
        if not self.scan:
            return self
        wanted = self.table.index
        table = pd.concat(self.scan.chunks(wanted.unique().sort_values())).loc[wanted]
        return replace(self, table=table, scan=None)

    def find(self, name: str) -> str:
        """The table's own spelling of a column name. Letter case is forgiven."""
        if name in self.columns:
            return name
        alike = _alike(name, self.columns)
        if not alike and (copies := copies_of(name, self.columns)):
            raise HoldfairError(
                f"{self.origin} has {len(copies)} columns named {name!r}, and they differ. "
                f"Choose one as {listing(copies)}, in the file's order."
            )
        if len(alike) != 1:
            is_data = any(column.isdecimal() for column in self.columns) and not self.layout.columns
            remedy = HEADERLESS if is_data else suggestion(name, self.columns)
            raise HoldfairError(f"{self.origin} has no column {name!r}. {remedy}")
        return alike[0]

    def column(self, name: str) -> pd.Series:
        """As written, except that the layout's marks for a missing value are missing."""
        name = self.find(name)
        column = self.scan.column(name).loc[self.table.index] if self.scan else self.table[name]
        if not self.layout.missing:
            return column
        if column.dtype.kind == "i":
            column = column.astype("Int64")  # as floats, long ids would lose digits
        return column.mask(is_marked(column, self.layout.missing))

    def typed(self, name: str, wanted: ColumnType | None = None) -> Typed:
        """An input column, as the type that is `wanted`, or stated, or shown. It is read once."""
        name = self.find(name)
        if not ((found := self._typed.get(name)) and wanted in (None, found.type)):
            column, text = self.column(name), self.layout.text and self.find(self.layout.text)
            if wanted:
                found = read_as(wanted, column, self.origin)
            else:
                kind = self._stated(name)
                found = inferred(column, self.origin, "text" if name == text else kind)
            if not self.scan:
                self._typed.setdefault(name, found)
        return found if wanted else found._replace(people=self._people)

    def grouping(self, name: str) -> pd.Series:
        """A column of classes or groups, banded and renamed as the layout says."""
        column = self.column(name)
        for banded_name, edges in self.layout.band.items():
            if self.find(banded_name) == column.name:
                return banded(column, edges, self.origin)
        if not (self.layout.rename or self._stated(column.name) == "category"):
            return column
        values = as_categories(column)
        renamed = {name_of(old): new for old, new in self.layout.rename.items()}
        names = as_categories([renamed.get(each, each) for each in values.categories])
        return pd.Series(names[values.codes], column.index, name=column.name)

    def labels(self, name: str) -> pd.Categorical:
        names = as_categories(self.grouping(name))
        if BLANK in names.categories:
            raise HoldfairError(
                f"Row {self.table.index[(names == BLANK).argmax()] + 1} of {self.origin} has no "
                f"value for the label {name!r}. Label or remove that row."
            )
        return names

    def classes(self, name: str) -> pd.Categorical:
        """The labels of training rows, which say what the classes are."""
        labels, place = self.labels(name), f"The label {name!r} of {self.origin}"
        if self._stated(self.find(name)) != "category":
            refuse_unlabelled(labels, place, self.table.index)
            refuse_measurement(self.head[self.find(name)], labels, place)
        return labels

    def class_ids(self, name: str, classes: Sequence[str]) -> NDArray[np.int64]:
        """Each row's place among the training rows' `classes`."""
        names = self.labels(name)
        ids = per_row(places_among(classes, names.categories)[names.codes], dtype="i8")
        if (ids < 0).any():
            row = int(ids.argmin())
            raise HoldfairError(
                f"Row {self.table.index[row] + 1} of {self.origin} has the class {names[row]!r}, "
                f"which no training row has. {suggestion(names[row], classes)} "
                "Spell each class alike in every file, or map it with --rename OLD NEW."
            )
        return ids

    def attribute_names(self, group: Names, label: str | None) -> list[str]:
        """As this table spells them. Without groups, the classes are the groups."""
        names = [group] if isinstance(group, str) else [] if group is None else list(group)
        names = names or ([label] if label else [])
        return list(dict.fromkeys(self.find(str(name)) for name in names))

    def attributes(self, names: Sequence[str]) -> pd.DataFrame:
        groups = {name: as_groups(self.grouping(name)) for name in names}
        return pd.DataFrame(groups, index=range(len(self)))

    def require_pictures(self) -> Pictures:
        if not self.pictures:
            raise HoldfairError(
                f"{self.origin} has no images, and the training rows do. Give it images too."
            )
        return self.pictures

    def input_names(self, label: str | None, groups: Sequence[str]) -> list[str]:
        """The text, and the columns chosen. By default, those are all that have no other use."""
        layout = self.layout
        if strays := {*map(self.find, layout.band)} - {self.find(n) for n in (*groups, label) if n}:
            raise HoldfairError(f"--band makes groups, so add --group {strays.pop()}.")
        grouped = [self.find(name) for name in groups]
        ignored = [c for n in layout.ignore for c in copies_of(n, self.columns) or self._fields(n)]
        barred = {self.find(n) for n in (label, layout.id, layout.entity, *ignored) if n}
        chosen = [name for each in layout.inputs for name in self._fields(each)]
        chosen += [self.find(layout.text)] if layout.text else []
        if clash := barred.intersection(chosen):
            raise HoldfairError(
                f"{clash.pop()!r} cannot be an input: it is the label, an id, or ignored."
            )
        if not layout.inputs:
            chosen += [name for name in self.columns if name not in (*grouped, UNNAMED, _INDEX)]
            self._refuse_copies([name for name in chosen if name not in barred])
            if UNNAMED in self.columns or _INDEX in self.columns:
                log.info("%s: the column without a name is taken for row numbers.", self.origin)
        names = {*chosen, *(grouped if layout.group_inputs else ())} - barred
        return sorted(names, key=lambda name: (name.casefold(), name))  # whatever the file's order

    @property
    def names(self) -> pd.DataFrame:
        """What outputs call each row: its position, and the user's id."""
        names = pd.DataFrame({"row": self.table.index})
        if self.layout.id:
            ids = self.column(self.layout.id)
            ids = ids.astype(TEXT) if ids.dtype == object else ids  # JSON may mix 1 and "A2"
            is_taken = ids.name in ("row", "label", "prediction", "confidence", "split", "weight")
            names[f"id_{ids.name}" if is_taken else ids.name] = ids.array
        return names

    def hashed(self, name: str | None) -> NDArray[np.uint64] | None:
        """A hash of each row's id or entity, the same in every file, or 0 where it is blank."""
        if not name or name.casefold() not in self.columns.str.casefold():
            return None
        return id_hashes(self.column(name))

    def take(self, positions: NDArray[np.int64]) -> Self:
        pictures = self.pictures and self.pictures.take(positions)
        taken = replace(self, table=self.table.iloc[positions], pictures=pictures)
        for name, (kind, values, _) in self._typed.items():
            taken._typed[name] = Typed(kind, values.iloc[positions])
        return taken

    def _fields(self, name: str) -> list[str]:
        """The column of that name, or else the fields of the record that has it."""
        fields = [column for column in self.columns if is_within(column, name)]
        is_record = fields and name.strip().casefold() not in map(str.casefold, fields)
        return fields if is_record else [self.find(name)]

    @cached_property
    def _people(self) -> NDArray[np.uint64] | None:
        """Each row's entity hash, if some repeat. Two or fewer are taken as sites, not people."""
        people = self.hashed(self.layout.entity or self.layout.id)
        return people if people is not None and 2 < len(pd.unique(people)) < len(self) else None

    def _stated(self, name: str) -> Kind | None:
        return {self.find(n): kind for n, kind in (self.layout.types or {}).items()}.get(name)

    def _refuse_copies(self, inputs: list[str]) -> None:
        for name in {each.rpartition("#")[0] for each in inputs if each.endswith("#2")}:
            if copies := copies_of(name, inputs):
                raise HoldfairError(
                    f"{self.origin} has {len(copies)} columns named {name!r}, and they differ. "
                    f"They are {listing(copies)}: --ignore all but one, or choose with --inputs."
                )


def has_column(rows: Rows, name: str) -> bool:
    return name in rows.columns or bool(_alike(name, rows.columns))


def _alike(name: str, columns: Iterable[str]) -> list[str]:
    return [column for column in columns if column.casefold() == name.strip().casefold()]
