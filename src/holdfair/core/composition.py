"""The composition of a set of rows: how much of it each group is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from holdfair.core.errors import HoldfairError, listing

SHORT_BELOW = 0.5  # a repair calls a group short below this much of its target share


@dataclass(frozen=True)
class Composition:
    """Each group's amount, as a count, a share or a percentage. Only the proportions matter."""

    amounts: Mapping[str, float]

    def __post_init__(self) -> None:
        if bad := [group for group, amount in self.amounts.items() if not 0 <= amount < np.inf]:
            raise HoldfairError(f"The share of {listing(bad)} must be a number, 0 or more.")
        if not any(self.amounts.values()):
            raise HoldfairError("The shares add up to 0. Give some group a positive share.")

    @classmethod
    def geometric(cls, groups: Sequence[str], ratio: float) -> Self:
        """Shares that fall by a constant factor, until the first is `ratio` times the last."""
        return cls(dict(zip(groups, np.geomspace(ratio, 1, len(groups)).tolist(), strict=True)))

    @property
    def shares(self) -> dict[str, float]:
        total = sum(self.amounts.values())
        return {group: amount / total for group, amount in self.amounts.items()}

    def counts(self, rows: int) -> dict[str, int]:
        """Whole counts that add up to `rows`, each within one row of its exact share."""
        exact = rows * np.array(list(self.shares.values()))
        counts = np.floor(exact).astype(int)
        largest_remainders = np.argsort(counts - exact, kind="stable")
        counts[largest_remainders[: rows - counts.sum()]] += 1
        return dict(zip(self.amounts, counts.tolist(), strict=True))
