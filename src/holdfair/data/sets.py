"""The sets of rows that a user names, and what their columns are for."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Self

import pandas as pd

from holdfair.core.errors import HoldfairError
from holdfair.data.layout import Layout
from holdfair.data.reading import as_rows
from holdfair.data.rows import Role, Rows
from holdfair.data.second_labels import completed
from holdfair.data.splitting import USUAL_SHARES, split_rows, split_table
from holdfair.data.targets import Target

_OPTIONS = "test", "label", "positive", "target", "images", "split", "split_seed"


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
