"""What the user says about a table's columns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from math import isfinite
from typing import Any, Literal, Self

import numpy as np

from holdfair.core.errors import HoldfairError, listing, refuse_unknown_options
from holdfair.core.structure import structure
from holdfair.core.values import as_categories

Kind = Literal["number", "date", "category"]


@dataclass(frozen=True)
class Layout:
    """Stored with a run, so that `predict` reads new files in the same way."""

    columns: tuple[str, ...] = ()  # the names, for a file without a header
    inputs: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    group_inputs: bool = False
    text: str | None = None
    id: str | None = None
    entity: str | None = None
    band: dict[str, tuple[float, ...]] = field(default_factory=dict)  # each column's edges
    rename: dict[str, str] = field(default_factory=dict)  # of classes and groups
    types: dict[str, Kind] | None = None  # by column
    missing: tuple[str, ...] | None = None  # marks, in any column
    sheet: str | None = None
    encoding: str | None = None  # of files that are not UTF-8

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise HoldfairError(
                f"{self.encoding!r} is no encoding. Name one such as cp1252"
            ) from None
        if repeated := {name for name in self.columns if self.columns.count(name) > 1}:
            raise HoldfairError(f"--columns repeats {listing(repeated)}. Give each its own name")
        for name, edges in self.band.items():
            if not (edges and all(map(isfinite, edges)) and all(a < b for a, b in pairwise(edges))):
                raise HoldfairError(f"the bands of {name!r} need rising edges, such as 25,45,65")

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        """One name may stand for a list."""
        refuse_unknown_options(options, cls.__match_args__)
        given = {name: value for name, value in options.items() if value}
        if (marks := options.get("missing")) is not None:  # which may be 0
            given["missing"] = list(as_categories(np.array(marks, object).ravel())) or None
        for name in given.keys() & {"columns", "inputs", "ignore"}:
            given[name] = [given[name]] if isinstance(given[name], str) else list(given[name])
        for name in given.keys() & {"band", "rename", "types"}:
            given[name] = given[name] if isinstance(given[name], Mapping) else dict(given[name])
        return structure(given, cls, "the columns")
