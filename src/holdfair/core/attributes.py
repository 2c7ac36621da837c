"""The groups of an attribute, and of several attributes together."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from holdfair.core.errors import HoldfairError, listing
from holdfair.core.objects import is_frame, numbered_like, to_column, to_frame
from holdfair.core.progress import log
from holdfair.core.values import BLANK, as_categories

MOST_GROUPS = 10_000
_FEW_GROUPS = 200


def as_groups(column: pd.Series) -> pd.Categorical:
    groups = as_categories(column)
    names = groups.categories
    if len(names) > min(MOST_GROUPS, max(_FEW_GROUPS, 0.9 * len(groups))):
        cause = f"the limit is {MOST_GROUPS:,}"
        if len(names) <= MOST_GROUPS:
            cause = "nearly every row is a group of its own"
        raise HoldfairError(
            f"With {len(names):,} values in {len(groups):,} rows, {column.name!r} looks like an id "
            f"or a measurement: {cause}. Group by a column with fewer, or --band this one."
        )
    _warn_of_lookalikes(column.name, names)
    return groups


def warn_of_other_spellings(train: pd.DataFrame, other: pd.DataFrame) -> None:
    """Warn where two sets spell one group differently, so that each seems to lack it."""
    for name in train:
        ours, theirs = train[name].cat.categories, other[name].cat.categories
        _warn_of_lookalikes(name, ours.symmetric_difference(theirs))


def _warn_of_lookalikes(attribute: str, names: pd.Index) -> None:
    folded = names.str.normalize("NFKC").str.casefold().str.rstrip(".")
    folded = folded.where(folded != "na", BLANK)  # as R writes a blank
    if len(alike := names[folded.duplicated(keep=False)]):
        log.warning(
            f"In {attribute!r}, the groups {listing(sorted(alike, key=str.casefold))} differ "
            "only by letter case, a full stop or how they are encoded. They are counted apart; "
            "if they are the same, map one to the other with --rename."
        )


def intersect(attributes: Sequence[pd.Categorical]) -> pd.Categorical:
    """One group for each combination that occurs."""
    if len(attributes) == 1:
        return attributes[0]
    codes = np.zeros(len(attributes[0]), dtype=np.int64)
    for attribute in attributes:
        codes, seen = pd.factorize(codes * len(attribute.categories) + attribute.codes, sort=True)
    if len(seen) > MOST_GROUPS:
        raise HoldfairError(
            f"Together the attributes make {len(seen):,} groups, and the limit is "
            f"{MOST_GROUPS:,}. Use fewer attributes, or coarser ones."
        )
    example = np.empty(len(seen), dtype=np.int64)
    example[codes] = np.arange(len(codes))
    names = map(joined, zip(*(attribute[example] for attribute in attributes), strict=True))
    return pd.Categorical.from_codes(codes, list(names))


def attribute_frame(groups: Any, rows: int | None = None) -> pd.DataFrame:
    """A column for each attribute, from one array of groups, a mapping or data frame, or None."""
    if is_frame(groups):
        groups = to_frame(groups, "groups")
        rows = len(groups) if rows is None else rows
    elif not isinstance(groups, Mapping):
        groups = {} if groups is None else {"group": groups}
    columns = {}
    for name, given in groups.items():
        remedy = "Pass several attributes as a mapping from name to values."
        columns[str(name)] = values = as_categories(to_column(given, str(name), remedy))
        rows = len(values) if rows is None else rows
        if len(values) != rows:
            raise HoldfairError(
                f"{name!r} has {len(values):,} values for {rows:,} rows. "
                "Give one group for each row, in order."
            )
    return pd.DataFrame(columns, index=range(rows or 0))


def paired_attributes(
    groups: Any, holdout_groups: Any, rows: int, holdout_rows: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    ours = attribute_frame(groups, rows)
    theirs = attribute_frame(numbered_like(groups, holdout_groups), holdout_rows)
    if set(ours) != set(theirs):
        raise HoldfairError("Give both `groups` and `holdout_groups`, with the same attributes.")
    return ours, theirs[ours.columns]


def groups_of(attributes: pd.DataFrame) -> pd.Categorical:
    """Each row's group across all the columns, named like `Female & Asian`."""
    return intersect([as_categories(attributes[name]) for name in attributes])


def joined(names: Iterable[str]) -> str:
    """`a & b`, with quotes round any name that could be misread as two."""
    return " & ".join(
        json.dumps(name, ensure_ascii=False) if " & " in f" {name} " or name[:1] == '"' else name
        for name in names
    )
