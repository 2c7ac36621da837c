"""The reader's terms: which error is the harm, whom to compare with, and the classes' names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from holdfair.core.errors import HoldfairError, listing, suggestion
from holdfair.core.structure import plain, structure
from holdfair.core.values import as_categories, name_of
from holdfair.metrics.wording import quoted

SMALLEST_IN_VERDICT = 30
_RATES = {"both": ("tpr", "fpr"), "miss": ("tpr",), "false-alarm": ("fpr",)}


@dataclass(frozen=True)
class Framing:
    harm: Literal["both", "miss", "false-alarm"] = "both"
    compare_with: tuple[str, ...] = ()  # each is `GROUP`, or `ATTRIBUTE=GROUP`
    smallest_group: int | None = None
    class_names: dict[str, str] = field(default_factory=dict)
    interval_width: float | None = None  # that more checks should reach

    def __post_init__(self) -> None:
        if self.smallest_group is not None and self.smallest_group < 1:
            raise HoldfairError(f"smallest_group is {self.smallest_group}, and must be 1 or more")

        if self.interval_width is not None and not 0 < self.interval_width < 1:
            raise HoldfairError(
                "interval_width must be between 0 and 1, such as 0.1 for ten points"
            )

    def updated(self, options: Mapping[str, Any]) -> Self:
        """A copy with those of the `options` that are its fields, and are set."""
        given = {k: v for k, v in options.items() if k in vars(self) and is_set(v)}
        given = {k: v.tolist() if hasattr(v, "tolist") else v for k, v in given.items()}
        if isinstance(names := given.get("compare_with"), Mapping):
            names = [f"{attribute}={group}" for attribute, group in names.items()]
        if names is not None:
            given["compare_with"] = list(as_categories(np.array(names, object).ravel()))
        if isinstance(pairs := given.get("class_names", {}), list):
            raise HoldfairError("Give `class_names` as a mapping, such as {1: 'readmitted'}.")
        if pairs:
            given["class_names"] = {name_of(label): name for label, name in dict(pairs).items()}
        return structure(plain(self) | given, type(self), "the report's terms")

    @property
    def harmful_rates(self) -> tuple[str, ...]:
        return _RATES[self.harm]

    @property
    def smallest_in_verdict(self) -> int:
        return self.smallest_group or SMALLEST_IN_VERDICT

    def called(self, label: str) -> str:
        return quoted(self.class_names.get(name_of(label), label))

    def renamed(self, classes: pd.Categorical) -> pd.Categorical:
        names = [self.class_names.get(name_of(name), name) for name in classes.categories]
        if len(set(names)) < len(names):
            raise HoldfairError("Two classes would have one name. Give each its own.")
        return classes.rename_categories(names)

    def check_classes(self, classes: Sequence[str], positive: str | None) -> None:
        known = [name_of(name) for name in classes]
        for label in self.class_names.keys() - {*known, name_of(positive)}:
            raise HoldfairError(f"There is no class {label!r} to name. {suggestion(label, known)}")
        if self.harm == "false-alarm" and positive is None:
            raise HoldfairError(
                "False alarms are compared among groups, for one class. Name it with --positive, "
                "and give a --group other than the label."
            )

    def reference_groups(self, attributes: Mapping[str, pd.Categorical]) -> dict[str, str]:
        """For each attribute that has one, the group that its others are compared with."""
        spellings = {
            (attribute, group): (group.casefold(), f"{attribute}={group}".casefold())
            for attribute, groups in (attributes if self.compare_with else {}).items()
            for group in groups.categories
        }
        chosen: dict[str, str] = {}
        for name in self.compare_with:
            fits = [pair for pair, names in spellings.items() if name.casefold() in names]
            fits = [pair for pair in fits if name in (pair[1], "=".join(pair))] or fits
            if not fits:
                remedy = suggestion(name, (group for _, group in spellings))
                raise HoldfairError(f"There is no group {name!r} to compare with. {remedy}")
            if len(fits) > 1:
                choices = listing(map("=".join, fits))
                raise HoldfairError(f"Several groups are called {name!r}. Write one of {choices}.")
            ((attribute, group),) = fits
            if chosen.setdefault(attribute, group) != group:
                raise HoldfairError(f"Name only one group of {attribute!r} to compare with.")
        return chosen


def is_set(option: Any) -> bool:
    """Whether an option was given. A repeatable flag that was not given is an empty tuple."""
    return option is not None and not (isinstance(option, tuple) and not option)
