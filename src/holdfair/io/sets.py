"""The sets of rows that a user names or draws, and what their columns are for."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from holdfair.core.attributes import as_groups
from holdfair.core.draws import shuffled
from holdfair.core.errors import HoldfairError, counted
from holdfair.core.progress import log
from holdfair.core.values import BLANK, as_categories
from holdfair.io.layout import Layout
from holdfair.io.matching import completed
from holdfair.io.reading import as_rows
from holdfair.io.rows import Role, Rows
from holdfair.io.targets import Target

USUAL_SHARES = (0.1, 0.2)
_OPTIONS = "test", "label", "positive", "target", "images", "split", "split_seed"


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


def split_table(sets: dict[Role, Rows]) -> pd.DataFrame:
    """Each row of the one table, in its order, with the set that it went to."""
    parts = [rows.names.assign(split=role) for role, rows in sets.items()]
    return pd.concat(parts).sort_values("row", ignore_index=True)


def _owners(rows: Rows) -> np.ndarray:
    """A number for each entity. A row without one is its own."""
    alone = np.arange(len(rows))
    if not rows.layout.entity:
        return alone
    entities = as_categories(rows.column(rows.layout.entity))
    return np.where(entities == BLANK, alone, entities.codes.astype(np.int64) + len(rows))


@dataclass(frozen=True)
class Sets:
    """`train`, `holdout` and `test` are each a path, a data frame or a Hugging Face data set."""

    train: Any
    holdout: Any = None
    test: Any = None
    label: str | None = None
    groups: Sequence[str] = ()
    positive: str | None = None
    target: Target = "auto"
    images: Path | None = None
    split: Sequence[float] = ()
    split_seed: int = 0
    layout: Layout = field(default_factory=Layout)

    @classmethod
    def of(cls, train: Any, holdout: Any = None, **options: Any) -> tuple[Self, dict[str, Any]]:
        """With the options that do not describe the data, which are settings. None is a default."""
        given = {name: value for name, value in options.items() if value is not None}
        own = {name: given.pop(name) for name in _OPTIONS if name in given}
        if not isinstance(split := own.get("split", ()), Sequence):
            own["split"] = USUAL_SHARES if split is True else (split,) if split else ()
        layout = Layout.of({name: given.pop(name) for name in vars(Layout()) if name in given})
        group = given.pop("group", ())
        own |= {"layout": layout, "groups": [group] if isinstance(group, str) else list(group)}
        return cls(train, holdout, **own), given

    @cached_property
    def rows(self) -> dict[Role, Rows]:
        given: dict[Role, Any] = {"train": self.train, "holdout": self.holdout, "test": self.test}
        for role in self._drawn[1:]:
            if given[role] is not None:
                remedy = (
                    "Leave one out." if role == "holdout" else "Draw only a holdout: --split 0.1."
                )
                raise HoldfairError(
                    f"--split would draw {role} rows, and --{role} is given. {remedy}"
                )
        rows = {
            role: as_rows(each, role, self.images, self.layout)
            for role, each in given.items()
            if each is not None
        }
        if self.layout.id and self.label and "holdout" in rows:
            rows["holdout"] = completed(rows["holdout"], rows["train"], self.label, [*self.groups])
        if self.split:
            by = [*self.groups, *([self.label] if self.label else [])]
            rows |= split_rows(rows["train"], self.split, by, self.split_seed)
        return {role: rows[role] for role in given if role in rows}

    @property
    def split_table(self) -> pd.DataFrame | None:
        return split_table({role: self.rows[role] for role in self._drawn}) if self.split else None

    @property
    def sources(self) -> dict[str, str]:
        """By flag, what a command needs to find these rows again. A data frame has no path."""
        named = {name: getattr(self, name) for name in ("train", "holdout", "test", "images")}
        if self.target != "auto":
            named["target"] = self.target
        if self.split:
            named["split"] = ",".join(map(str, self.split))
            named["split_seed"] = str(self.split_seed) if self.split_seed else None
        return {name: str(each) for name, each in named.items() if isinstance(each, str | PathLike)}

    @property
    def _drawn(self) -> tuple[Role, ...]:
        roles: tuple[Role, ...] = "train", "holdout", "test"
        return roles[: len(self.split) + 1]
