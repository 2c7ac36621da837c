"""Rows and entities that are in two splits, or twice in the holdout."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations
from math import prod
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import betainc

from holdfair.audit.result import Finding, Overlap
from holdfair.core.errors import HoldfairError
from holdfair.core.values import BLANK, MISSING, as_text, folded
from holdfair.io.column_types import as_models_read
from holdfair.io.rows import Rows
from holdfair.metrics.estimates import rates

Keys = NDArray[np.uint64]

_SURVEYED = 10_000
_ODD = np.uint64(0x9E3779B97F4A7C15)
_ALPHA = 0.0025  # for each of at most four tests
_HEAVY_DUPLICATION, _MANY_VALUES = 0.2, 200
_NOUNS = {"train": "training", "holdout": "holdout", "test": "test"}

Checked = tuple[Overlap, Finding | None]
Excused = Mapping[tuple[str, str], NDArray[np.bool_]]  # the second split's rows that are no leak


class Contents(NamedTuple):
    keys: list[Keys]  # for each table
    variety: list[int]  # each column's distinct values, in the first table's first rows
    notes: list[str]

    @property
    def is_distinctive(self) -> bool:
        """Whether rows cannot be equal by chance: two columns differ in most of them."""
        surveyed = min(len(self.keys[0]), _SURVEYED)
        return sum(each > max(surveyed / 2, 50) for each in self.variety) >= 2


class Comparable(NamedTuple):
    """One column of several tables, end to end: floats that have an order, or else codes."""

    values: NDArray[Any]
    doubt: str | None = None


def contents_of(tables: Sequence[Rows], inputs: Sequence[str]) -> Contents:
    sizes = [len(rows) for rows in tables]
    keys, variety, notes = np.zeros(sum(sizes), np.uint64), [], []

    def hashed(name: str) -> tuple[Keys, int, str | None]:
        values, doubt = comparable(tables, name)
        return pd.util.hash_array(values), len(pd.unique(values[: min(sizes[0], _SURVEYED)])), doubt

    # Rows are left on disk to save memory, so those are read one column at a time.
    with ThreadPoolExecutor(1 if any(rows.scan for rows in tables) else 2) as pool:
        for name, (hashes, distinct, doubt) in zip(inputs, pool.map(hashed, inputs), strict=True):
            keys *= _ODD  # so that the order of the columns counts
            keys += hashes
            variety.append(distinct)
            notes += [f"{doubt} Until then, {name!r} is compared as it is spelt."] if doubt else []
    return Contents(np.split(keys, np.cumsum(sizes[:-1])), variety, notes[:3])


def comparable(tables: Sequence[Rows], name: str) -> Comparable:
    """Read a column as the first table's type. If training would refuse it, compare it as text."""
    try:
        first = tables[0].typed(name)
        parts = [first.values, *(rows.typed(name, first.type).values for rows in tables[1:])]
    except HoldfairError as error:
        return Comparable(np.concatenate(text_codes([t.column(name) for t in tables])), str(error))
    if first.type.kind == "category":
        names = [pd.Series(map(folded, part.cat.categories), dtype="str") for part in parts]
        places = text_codes([each.mask(each.isin([*MISSING, BLANK])) for each in names])
        codes = (np.append(at, -1)[part.cat.codes] for at, part in zip(places, parts, strict=True))
        return Comparable(np.concatenate(list(codes)))
    if first.type.kind == "text":
        return Comparable(pd.factorize(pd.concat(parts))[0])
    numbers = np.concatenate(parts)
    if any(rows.head[rows.find(name)].dtype == np.float32 for rows in tables):
        # A float32 file has lost the digits of large whole numbers too.
        numbers = numbers.astype(np.float32).astype(np.float64)
    return Comparable(as_models_read(numbers) if first.type.kind == "number" else numbers)


def text_codes(parts: Sequence[pd.Series]) -> list[NDArray[np.int64]]:
    """One code for each name, and -1 for a blank. Fast even where every value is distinct."""
    codes, _ = pd.factorize(pd.concat(map(as_text, parts)))
    return np.split(codes, np.cumsum([len(part) for part in parts[:-1]]))


# Real tables repeat some rows by chance. How often a split repeats its own rows tells how often an
# honest sample from the same source would repeat them too, and only an excess is a finding.


def shared_inputs(
    keys: Mapping[str, Keys], groups: Mapping[str, pd.Series], distinctive: bool, excused: Excused
) -> Iterator[Checked]:
    """Check for rows in two splits. Equal rows are copies if `distinctive`, as images are."""
    for other, split in combinations(keys, 2):
        ours, theirs = pd.Series(keys[split]), pd.Series(keys[other])
        is_shared, has_twin = ours.isin(theirs), theirs.duplicated(keep=False)
        is_shared &= ~excused.get((other, split), np.False_)
        rate = has_twin.mean()
        if split in groups:  # a balanced holdout may favour the groups whose rows repeat most
            by_group = has_twin.groupby(groups[other], observed=True).mean()
            rate = max(rate, (by_group * groups[split].value_counts(normalize=True)).sum())
        overlap = Overlap(split, other, "inputs", int(is_shared.sum()), rate * len(ours))
        is_leak = _is_excess(overlap.rows, rate * len(ours), odds=2 * len(ours) / len(theirs))
        is_leak |= bool(distinctive and overlap.rows and not rate)
        yield overlap, _finding(overlap, is_shared.to_numpy()) if is_leak else None


def repeated_inputs(train: Keys, holdout: Keys) -> Iterator[Checked]:
    """Check the holdout for repeats, which make it look larger or better balanced than it is."""
    copies = np.unique(train, return_counts=True)[1]
    repeats, fraction = len(train) - len(copies), len(holdout) / len(train)
    yield Overlap("train", "train", "inputs", repeats), None

    if fraction < 1:  # the repeats in a random part of the training rows
        copies = copies[copies > 1]
        expected = float((fraction * copies - 1 + (1 - fraction) ** copies).sum())
    else:  # pairs grow with the square of the rows
        expected = min(repeats * fraction**2, len(holdout) - 1)
    is_repeat = pd.Series(holdout).duplicated().to_numpy()
    overlap = Overlap("holdout", "holdout", "inputs", int(is_repeat.sum()), expected)
    is_padded = _is_excess(overlap.rows, 2 * expected, odds=fraction**2)
    yield overlap, _finding(overlap, is_repeat) if is_padded else None


def duplication(train: Keys, variety: Sequence[int]) -> Iterator[str]:
    """A note, if many training rows are copies. A table of a few coarse columns has to repeat."""
    distinct = len(pd.unique(train))
    if distinct > (1 - _HEAVY_DUPLICATION) * len(train):
        return
    if not variety or prod(variety) >= 100 * distinct or max(variety) > _MANY_VALUES:
        yield (
            f"{1 - distinct / len(train):.0%} of the training rows repeat an earlier one's inputs, "
            f"so only {distinct:,} of {len(train):,} are distinct. Unless that is natural, "
            "remove them: they tilt the target and the model toward whoever was copied."
        )


def shared_entities(codes: Mapping[str, NDArray[np.int64]], excused: Excused) -> Iterator[Checked]:
    """Check for entities in two splits. A blank entity, coded -1, matches nothing."""
    for other, split in combinations(codes, 2):
        is_shared = np.isin(codes[split], codes[other]) & (codes[split] >= 0)
        is_shared &= ~excused.get((other, split), np.False_)
        overlap = Overlap(split, other, "entity", int(is_shared.sum()))
        yield overlap, _finding(overlap, is_shared) if overlap.rows else None


def _is_excess(count: int, expected: float, odds: float) -> bool:
    """Whether `count` matches exceed the `expected` ones, which another split's repeats gave.

    It is a binomial test, in which a chance match falls in this split with these `odds`.
    """
    if count <= 1.25 * expected:
        return False
    return bool(betainc(count, expected / odds + 1, odds / (1 + odds)) < _ALPHA)


def _finding(overlap: Overlap, matches: NDArray[np.bool_]) -> Finding:
    split, other = _NOUNS[overlap.split], _NOUNS[overlap.other]
    if overlap.matched_by == "entity":
        kind, fault = "shared_entities", f"have the entity of a {other} row"
        remedy = "Split by entity, so that all of one entity's rows are on one side."
    elif split == other:
        kind, fault = "duplicates", "repeat an earlier one"
        remedy = "Remove the copies and audit again: they make groups look better covered."
    else:
        kind, fault = "shared_rows", f"have the inputs of a {other} row"
        remedy = "Remove them from one side: a row that was learned from cannot also judge."
        if split == "holdout":
            remedy += " If they are training rows that were checked again, name their --id."
    chance = f", where chance explains {overlap.by_chance:,.0f}" if overlap.by_chance else ""
    return Finding(
        kind,
        f"{overlap.rows:,} of the {len(matches):,} {split} rows {fault}{chance}. "
        f"The first is row {matches.argmax() + 1}, counting from 1.",
        remedy,
        measured=f"share of the {split} rows that {fault}",
        support=len(matches),
        **vars(rates(overlap.rows, len(matches))[0]),
        expected=(overlap.by_chance or 0) / len(matches),
    )
