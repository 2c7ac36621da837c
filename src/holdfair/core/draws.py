"""The groups' shares of some rows, and the draws and weights that give them stated shares."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from holdfair.core.attributes import attribute_frame, groups_of
from holdfair.core.errors import HoldfairError, listing
from holdfair.core.split import Split
from holdfair.core.values import as_categories

SHORT_BELOW = 0.5  # a repair calls a group short below this much of its target share
Positions = NDArray[np.int64]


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


def draw_holdout(
    groups: Any, shares: Mapping[Any, float], rows: int, *, seed: int = 0, stratify: Any = None
) -> Positions:
    """Draw rows of a pool, with each group at its share.

    Draws with one seed are nested: a group's smaller draw is part of its larger one, so two
    holdouts differ in their composition and in nothing else.

    Args:
        groups: Each row's group. A data frame gives intersections, named like `Female & Asian`.
        shares: Each group's share, by its name.
        rows: The number of rows to draw.
        seed: Fixes every draw.
        stratify: A value for each row. They keep their proportions within a group.

    Returns:
        The drawn rows' positions.

    Examples:
        >>> drawn = hf.draw_holdout(people["region"], {"north": 0.9, "south": 0.1}, 50)
        >>> people["region"].iloc[drawn].value_counts().tolist()
        [45, 5]
    """
    groups = groups_of(attribute_frame(groups))
    if rows < 1:
        raise HoldfairError(f"Cannot draw {rows} rows. Ask for at least one.")
    composition = Composition(dict(zip(as_categories(list(shares)), shares.values(), strict=True)))
    order = shuffled(len(groups), seed, stratify)
    in_order = groups[order]
    drawn = []
    for group, wanted in composition.counts(rows).items():
        members = order[in_order == group]
        if wanted > len(members):
            raise HoldfairError(
                f"The draw needs {wanted:,} rows of {group!r}, and the pool has {len(members):,}. "
                f"At these shares the pool can give {largest_draw(groups, composition):,} rows: "
                "ask for fewer, or lower that group's share."
            )
        drawn.append(members[:wanted])
    return np.sort(np.concatenate(drawn))


def largest_draw(groups: pd.Categorical | pd.Series, composition: Composition) -> int:
    available = groups.value_counts()
    limits = [available.get(g, 0) / share for g, share in composition.shares.items() if share]
    return int(min(limits) + 1e-6)


def shuffled(rows: int, seed: int, stratify: Any = None) -> Positions:
    """A random order, in which every prefix holds the strata in proportion."""
    order = np.random.default_rng(seed).permutation(rows)
    if stratify is None:
        return order
    codes = pd.Series(as_categories(stratify).codes[order])
    strata = codes.groupby(codes)
    quantile = (strata.cumcount() + 0.5) / strata.transform("size")
    return order[np.argsort(quantile.to_numpy(), kind="stable")]


def halves(
    rows: int, seed: int, stratify: Any = None, entities: Any = None
) -> tuple[Positions, Positions]:
    """Two halves of a pool. All the rows of one entity, such as a person, stay on one side."""
    owner = np.arange(rows) if entities is None else as_categories(entities).codes
    _, first_rows, owner = np.unique(owner, return_index=True, return_inverse=True)
    strata = None if stratify is None else as_categories(stratify)[first_rows]
    order = shuffled(len(first_rows), seed, strata)
    on_left = np.isin(owner, order[: len(order) // 2])
    return np.flatnonzero(on_left), np.flatnonzero(~on_left)


def with_label_noise(split: Split, share: float, seed: int) -> Split:
    """Redraw a share of the labels uniformly. A redrawn label may come out right."""
    if not share or split.labels is None:
        return split
    rng = np.random.default_rng([seed, 2])  # apart from the stream that drew the rows
    labels = split.labels.copy()
    redrawn = rng.choice(len(labels), round(share * len(labels)), replace=False)
    labels[redrawn] = rng.integers(len(split.classes), size=len(redrawn))
    return replace(split, labels=labels)


def resampled(weights: NDArray[np.floating], rows: int, seed: int) -> Positions:
    """Positions in proportion to `weights`, with repeats. Each count is within one of its mean."""
    edges = np.cumsum(weights, dtype=np.float64)
    points = (np.random.default_rng(seed).random() + np.arange(rows)) * edges[-1] / rows
    return np.searchsorted(edges, points, side="right")


def effective_share(weights: NDArray[np.floating]) -> float:
    """Kish's effective sample size, as a share of the rows."""
    return float(weights.mean() ** 2 / np.square(weights).mean())


def implied_shares(weights: NDArray[np.floating], groups: pd.Categorical) -> dict[str, float]:
    totals = np.bincount(groups.codes, weights, minlength=len(groups.categories))
    return dict(zip(groups.categories, (totals / totals.sum()).tolist(), strict=True))


def matching_weights(groups: pd.Categorical, shares: Mapping[str, float]) -> NDArray[np.float64]:
    """The weight that takes each row's group from its share of the rows to that in `shares`."""
    wanted = np.array([shares.get(group, 0.0) for group in groups.categories])
    return wanted[groups.codes] * len(groups) / np.bincount(groups.codes)[groups.codes]
