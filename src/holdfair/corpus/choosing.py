"""From what is known of each row to the rows that are kept, within a budget of rows or tokens."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from holdfair.core.errors import HoldfairError
from holdfair.corpus.census import Census
from holdfair.corpus.duplicates import BANDS, find_duplicates
from holdfair.corpus.quality_filter import DUPLICATE, OVERLAP, cells_of
from holdfair.corpus.store import Parts
from holdfair.corpus.texts import Floats, Ints, Mask
from holdfair.io.targets import Target, target_shares

_UNDERSTOOD = 0.2  # with fewer undoubted rows, a group may be misjudged rather than junk
_UNTILTED = 0.6  # the share of a cell's quota that the holdout does not steer
PASSING = -1  # in place of a reason
_MOST_STAND_INS = 1_000_000


@dataclass(frozen=True)
class Candidates:
    """Every row's group, which is its cluster if none is named, and any reason to doubt it."""

    census: Census
    scored: Parts
    groups: NDArray[Any]
    attributes: pd.DataFrame
    reasons: NDArray[np.int8]
    costs: NDArray[Any]  # in the budget's unit

    @classmethod
    def of(cls, census: Census, scored: Parts, names: list[str], in_tokens: bool) -> Self:
        doubts, reasons = scored.column("doubt"), scored.column("reason")
        is_duplicate = find_duplicates(map(scored.column, BANDS), doubts)
        reasons[doubts < 1] = PASSING
        reasons[is_duplicate & (doubts < 1)] = DUPLICATE
        costs = census.parts.column("tokens") if in_tokens else np.ones(len(census), np.int8)
        if census.fields.groups:
            return cls(census, scored, census.groups, census.attributes, reasons, costs)
        attributes = pd.DataFrame({"cluster": pd.Categorical(names, names)}, names)
        return cls(census, scored, scored.column("cluster"), attributes, reasons, costs)

    @property
    def is_passing(self) -> Mask:
        return (self.reasons == PASSING) & self.census.has_text

    @property
    def is_eligible(self) -> Mask:
        """The other rows are never kept, whatever the budget."""
        return (self.reasons != OVERLAP) & self.census.has_text

    def spent(self, is_counted: Mask) -> Floats:
        return totals(self.groups, self.costs, is_counted, len(self.attributes))

    def target_shares(self, target: Target, trusted: Floats) -> Floats:
        """Junk falls into the nearest cluster, so only passing rows count toward its share."""
        is_counted = self.is_passing
        if self.census.fields.groups or not is_counted.any():
            is_counted = self.census.has_text
        return shares_of(target, self.attributes, self.spent(is_counted), trusted)

    def repaired(self, shares: Floats, budget: int, rng: np.random.Generator) -> Mask:
        """Each group's share of the budget, drawn from its passing rows first."""
        cells = cells_of(self.census.groups, self.scored.column("cluster"))
        keys, tilts = _resampled(self.scored.column("score"), rng), self.scored.column("tilt")
        if self.census.fields.groups or not tilts.any():
            keys += tilts
        else:
            keys = partly_tilted(cells, keys, tilts, self.is_passing)
        places = queue_places(cells, keys, self.scored.column("doubt"), self.is_passing, rng)
        del cells, keys, tilts
        places[~self.is_eligible] = np.inf
        least: Floats = np.zeros(len(shares))
        if self.census.fields.groups:
            is_duplicate = self.reasons == DUPLICATE
            undoubted = self.spent(self.is_passing | is_duplicate & self.is_eligible)
            least = least_quotas(undoubted, self.spent(self.is_eligible), shares, budget)
        return by_quota(places, self.costs, self.groups, shares, budget, least)

    def as_published(self, resamples: bool, budget: int, rng: np.random.Generator) -> Mask:
        scores = self.scored.column("score")
        scores = _resampled(scores, rng) if resamples else scores
        return by_score(scores, self.costs, self.is_eligible, budget)


def by_score(scores: Floats, costs: Ints, is_eligible: Mask, budget: int) -> Mask:
    """The published methods take the top of the whole corpus."""
    kept, order = np.zeros(len(scores), bool), np.argsort(-scores, kind="stable")
    kept[_affordable(order[is_eligible[order]], costs, budget)] = True
    return kept


def partly_tilted(cells: NDArray[Any], keys: Floats, tilts: Floats, is_passing: Mask) -> Floats:
    """Keys that merge two queues, so that part of any quota is filled as if there were no tilt.

    A cluster may hide a genre or a dialect, and this bounds what the holdout can take from it.
    """
    merged = np.zeros_like(keys)
    for _, rows in members(cells):
        rows = rows[is_passing[rows]]
        plain, tilted = (
            np.argsort(np.argsort(-each, kind="stable")) + 0.5
            for each in (keys[rows], keys[rows] + tilts[rows])
        )
        merged[rows] = -np.minimum(plain / _UNTILTED, tilted / (1 - _UNTILTED))
    return merged


def queue_places(
    cells: NDArray[Any], keys: Floats, doubts: Floats, is_passing: Mask, rng: np.random.Generator
) -> Floats:
    """Passing rows lie evenly from 0 to 1 within each cell, so any quota keeps the cells' shares.

    The others follow, the least doubted first. `keys` must be highest for the best rows.
    """
    places = np.maximum(doubts, 1)
    for _, rows in members(cells):
        rows = rows[is_passing[rows]]
        # With a fixed offset, a cell of one row would always be kept, or never.
        ranks = np.arange(len(rows), dtype=np.float32) + rng.random()
        places[rows[np.argsort(-keys[rows], kind="stable")]] = ranks * 0.999 / max(len(rows), 1)
    return places


def by_quota(
    places: Floats, costs: Ints, groups: NDArray[Any], shares: Floats, budget: int, least: Floats
) -> Mask:
    """Each group gets its share. One that runs out of passing rows leaves the rest to the others.

    A group gets its `least` even from doubted rows. Rows whose place is infinite are never kept.
    """
    passing, everything = (totals(groups, costs, places < end, len(shares)) for end in (1, np.inf))
    quotas = _filled(shares, budget, 0 * passing, np.maximum(passing, least))
    quotas = _filled(shares, budget, quotas, everything)
    kept, owed = np.zeros(len(places), bool), 0.0
    for group, rows in members(groups):
        if quotas[group] == 0:
            continue
        rows = rows[np.argsort(places[rows], kind="stable")]
        # What one group cannot spend goes to the next, as long as that buys no junk.
        owed += quotas[group]
        needs_junk = quotas[group] > passing[group]
        rows = rows[places[rows] < (np.inf if needs_junk else 1)]
        taken = _affordable(
            rows, costs, min(owed + 1e-3, np.ceil(quotas[group]) if needs_junk else np.inf)
        )
        kept[taken] = True
        owed -= costs[taken].sum(dtype=np.int64)
    if (left := budget - costs[kept].sum(dtype=np.int64)) > 0:
        rows = np.flatnonzero(~kept & (places < 1) & (costs <= left) & (shares > 0)[groups])
        kept[_affordable(rows[np.argsort(places[rows], kind="stable")], costs, left)] = True
    return kept


def least_quotas(undoubted: Floats, everything: Floats, shares: Floats, budget: int) -> Floats:
    """Minimum quotas for groups that are nearly all flagged as junk, which may be a mistake."""
    is_misjudged = undoubted < _UNDERSTOOD * everything
    return is_misjudged * np.minimum(shares * budget, everything * budget / everything.sum())


def totals(groups: NDArray[Any], amounts: NDArray[Any], is_counted: Mask, size: int) -> Floats:
    sums = np.zeros(size)
    for start in range(0, len(groups), 1 << 20):  # `bincount` copies its input at 8 bytes a row
        part = slice(start, start + (1 << 20))
        sums += np.bincount(groups[part], amounts[part] * is_counted[part], size)
    return sums


def members(groups: NDArray[Any]) -> Iterator[tuple[int, Ints]]:
    """Yield each non-empty group's code, and its rows in ascending order."""
    order = np.argsort(groups, kind="stable")
    ordered = groups[order]
    for rows in np.split(order, np.flatnonzero(ordered[1:] != ordered[:-1]) + 1):
        yield int(groups[rows[0]]), rows


def _affordable(rows: Ints, costs: Ints, budget: float) -> Ints:
    """The first rows that fit the budget. A row that costs more than is left is skipped."""
    taken, left = [rows[:0]], int(budget)
    while left > 0 and len(rows := rows[costs[rows] <= left]):
        spent = np.cumsum(costs[rows], dtype=np.int64)
        count = np.searchsorted(spent, left, "right")
        taken.append(rows[:count])
        rows, left = rows[count:], left - int(spent[count - 1])
    return np.concatenate(taken)


def _filled(shares: Floats, budget: int, least: Floats, most: Floats) -> Floats:
    """Quotas in proportion to the shares, within the bounds, that add up to the budget."""
    low, high = 0.0, budget / shares[shares > 0].min()
    for _ in range(200):
        level = (low + high) / 2
        is_short = np.clip(shares * level, least, most).sum() < budget - 1e-7
        low, high = (level, high) if is_short else (low, level)
    return np.clip(shares * high, least, most)


def shares_of(target: Target, attributes: pd.DataFrame, amounts: Floats, trusted: Floats) -> Floats:
    """Each group's target share. `target_shares` takes rows, so counts are expanded into rows."""

    def stand_ins(counts: Floats) -> pd.DataFrame:
        scaled = np.ceil(counts * min(_MOST_STAND_INS / counts.sum(), 1)).astype(np.int64)
        return attributes.reset_index(drop=True).take(np.repeat(np.arange(len(counts)), scaled))

    trusted = trusted * (amounts > 0)
    shares = target_shares(
        target, stand_ins(amounts), stand_ins(trusted) if trusted.any() else None
    )
    return np.array([shares.get(name, 0.0) for name in attributes.index])


def matched(census: Census, subset: Census) -> tuple[Mask, int]:
    """The rows that another tool kept, by their text, and how many of its rows match none."""
    digests = census.parts.column("digest")
    wanted, counts = np.unique(subset.parts.column("digest")[subset.has_text], return_counts=True)
    rows: Ints = np.flatnonzero(np.isin(digests, wanted) & census.has_text)
    if not len(rows):
        raise HoldfairError(
            f"No text of {subset.corpus.name} is in {census.corpus.name}. Give --train the corpus "
            "that the subset was chosen from, with its texts as the subset has them."
        )
    rows = rows[np.argsort(digests[rows], kind="stable")]
    ordered = digests[rows]
    earlier_twins = np.arange(len(rows)) - np.searchsorted(ordered, ordered)
    kept = np.zeros(len(census), bool)
    kept[rows[earlier_twins < counts[np.searchsorted(wanted, ordered)]]] = True
    return kept, int(counts.sum() - kept.sum())


def _resampled(log_weights: Floats, rng: np.random.Generator) -> Floats:
    """Add Gumbel noise, so that the top rows are a weighted sample without replacement."""
    log_weights -= np.log(rng.standard_exponential(len(log_weights), np.float32).clip(min=1e-30))
    return log_weights
