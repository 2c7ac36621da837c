"""The groups of an attribute, and of several attributes together."""

import json
import logging
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from holdfair.core.errors import HoldfairError, listing
from holdfair.core.values import as_categories

log = logging.getLogger("holdfair")

MOST_GROUPS = 10_000


def as_groups(column: pd.Series) -> pd.Categorical:
    groups = as_categories(column)
    names = groups.categories
    if len(names) > MOST_GROUPS:
        raise HoldfairError(
            f"{column.name!r} has {len(names):,} different values, so it looks like an id or a "
            f"measurement. Group by a column with at most {MOST_GROUPS:,}, or bin this one."
        )
    if len(alike := names[names.str.casefold().duplicated(keep=False)]):
        log.warning(
            "In %r, the groups %s differ only by letter case. They are counted apart; "
            "respell them if they are the same.",
            column.name,
            listing(sorted(alike, key=str.casefold)),
        )
    return groups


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


def groups_of(attributes: pd.DataFrame) -> pd.Categorical:
    """Each row's group across all the columns, named like `Female & Asian`."""
    return intersect([as_categories(attributes[name]) for name in attributes])


def joined(names: Iterable[str]) -> str:
    """`a & b`, with quotes round any name that could be misread as two."""
    return " & ".join(
        json.dumps(name, ensure_ascii=False) if " & " in f" {name} " or name[:1] == '"' else name
        for name in names
    )
