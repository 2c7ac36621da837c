"""Something wrong, with the evidence for it and what to do about it."""

from dataclasses import dataclass
from math import nan


@dataclass(frozen=True)
class Finding:
    """`value` is what was `measured`, on `support` rows; `low` to `high` is its interval."""

    kind: str
    message: str
    remedy: str
    measured: str
    support: int
    value: float = nan
    low: float = nan
    high: float = nan
    expected: float = nan
    attribute: str | None = None
    group: str | None = None
    label: str | None = None
