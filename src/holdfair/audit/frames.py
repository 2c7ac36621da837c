"""A caller's tables, as rows with groups."""

from collections.abc import Sequence
from typing import TypeAlias

import pandas as pd

from holdfair.core.attributes import as_groups
from holdfair.core.errors import HoldfairError, listing
from holdfair.data.rows import Rows

Table: TypeAlias = pd.DataFrame | Rows
Names = str | Sequence[str] | None


def as_rows(table: Table, origin: str) -> Rows:
    if isinstance(table, Rows):
        return table
    if not isinstance(table, pd.DataFrame) or table.empty:
        raise HoldfairError(f"{origin} must be a data frame with at least one row.")
    table = table.rename(columns=str).reset_index(drop=True)
    if len(repeated := table.columns[table.columns.duplicated()]):
        raise HoldfairError(f"{origin} has several columns named {listing(repeated)}. Keep one.")
    return Rows(origin, table)


def attribute_names(rows: Rows, group: Names, label: str | None) -> list[str]:
    """As `rows` spells them. Without groups, the classes are the groups."""
    names = [group] if isinstance(group, str) else [] if group is None else list(group)
    if not names and label:
        names = [label]
    return list(dict.fromkeys(rows.find(str(name)) for name in names))


def attributes(rows: Rows, names: Sequence[str]) -> pd.DataFrame:
    return pd.DataFrame({name: as_groups(rows.column(name)) for name in names})
