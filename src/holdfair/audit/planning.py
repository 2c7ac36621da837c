"""Which rows to label, to build a holdout or to mend one."""

import heapq
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from math import inf
from typing import Any, Unpack

import numpy as np
import pandas as pd

from holdfair.core.attributes import groups_of
from holdfair.core.draws import Composition, shuffled
from holdfair.core.errors import HoldfairError, counted, listing
from holdfair.core.objects import TEXT
from holdfair.core.options import ColumnOptions, Names
from holdfair.core.values import as_text
from holdfair.io.layout import Layout
from holdfair.io.reading import as_rows
from holdfair.io.rows import Role, Rows, has_column
from holdfair.io.targets import Target, target_shares
from holdfair.metrics.estimates import Shown


@dataclass(frozen=True, eq=False)
class Plan(Shown):
    """What `plan_holdout` chose: how many rows of which `groups` to label, and which `rows`.

    Both tables are in order of priority, so their first rows are the plan for a smaller budget.
    `rows` is None without a pool. Its first column counts the pool's rows from 0.
    """

    groups: pd.DataFrame
    rows: pd.DataFrame | None
    notes: tuple[str, ...]

    def to_frame(self) -> pd.DataFrame:
        """One row for each group, with the number to `add`."""
        return self.groups

    def _headlines(self) -> list[str]:
        return [f"Add {self.groups['add'].sum():,} rows to the holdout.", *self.notes]

    def to_dict(self) -> dict[str, Any]:
        """What `holdfair plan --json` prints."""
        rows = None if self.rows is None else self.rows.iloc[:, 0].tolist()
        return {"groups": self.groups.to_dict("records"), "rows": rows, "notes": list(self.notes)}


def plan_holdout(
    pool: Any = None,
    *,
    budget: int,
    group: Names = None,
    label: str | None = None,
    target: Target = "auto",
    holdout: Any = None,
    train: Any = None,
    seed: int = 0,
    **columns: Unpack[ColumnOptions],
) -> Plan:
    """Spend a budget of labels on a new holdout, or on the one given, as `holdfair plan` does.

    Args:
        pool: The rows to choose from. Without it, only numbers of rows are planned.
        budget: The number of rows to label.
        group: The column of groups, or several. By default, the classes are the groups.
        label: A column whose mix the chosen rows keep, within each group.
        target: The groups' shares to serve: `"auto"`, `"equal"`, `"train"`, a file or a mapping.
        holdout: The holdout to add to.
        train: Rows that stand for the population. Without them, the pool does.
        seed: Fixes every draw.
        **columns: The flags on columns and files, such as `id="person"` or `ignore=["notes"]`.

    Returns:
        The plan, with what to add to each of its `groups`, and the chosen `rows`.

    Examples:
        >>> hf.plan_holdout(people, budget=60, group="region").groups["add"].tolist()
        [30, 30]
    """
    images, layout, splits = columns.pop("images", None), Layout.of(columns), {}
    for name, given in ("train", train), ("pool", pool), ("holdout", holdout):
        if given is not None:
            role: Role = "holdout" if name == "holdout" else "train"
            splits[name] = as_rows(given, role, images, layout).in_memory()
    if not (source := next((role for role in ("train", "pool") if role in splits), None)):
        raise HoldfairError("Give --pool to choose rows from, or --train to stand for the target.")
    names = splits[source].attribute_names(group, label)
    groups = {role: rows.attributes(names) for role, rows in splits.items()}
    shares = target_shares(target, groups[source], groups.get("holdout"))
    notes = []
    if (
        layout.id
        and {"pool", "holdout"} <= splits.keys()
        and has_column(splits["holdout"], layout.id)
    ):
        ours, theirs = (as_text(splits[role].column(layout.id)) for role in ("pool", "holdout"))
        left = np.flatnonzero(~ours.isin(theirs.dropna()))
        if taken := len(ours) - len(left):
            notes = [f"{counted(taken, 'row')} of the pool had a holdout row's id, and stay out."]
            splits["pool"], groups["pool"] = splits["pool"].take(left), groups["pool"].iloc[left]
    tallies = {role: groups_of(frame).value_counts().to_dict() for role, frame in groups.items()}
    held, available = tallies.get("holdout", {}), tallies.get("pool")

    turns = turns_of(held, shares, budget, available)
    added, ideal = Counter(turns), Counter(turns_of(held, shares, budget))
    order = dict.fromkeys([*ideal, *added, *shares])
    table = pd.DataFrame(
        [
            (name, held.get(name, 0), added[name], ideal.get(name, 0), shares[name])
            for name in order
        ],
        columns=["group", "holdout_rows", "add", "wanted", "target_share"],
    )
    rows = None if pool is None else _choose(splits["pool"], groups["pool"], label, turns, seed)
    return Plan(table, rows, (*notes, *_notes(table, budget, available or {})))


def turns_of(
    counts: Mapping[str, int],
    target: Mapping[str, float],
    budget: int,
    available: Mapping[str, int] | None = None,
) -> list[str]:
    """The group of each row to add. Each goes to the group that is furthest below its share.

    Empty groups get one row first, and the rest follow Sainte-Laguë's rule of apportionment.
    """
    if budget < 1:
        raise HoldfairError(f"The budget is {budget} rows. Give at least 1.")

    def claims(name: str, share: float) -> Iterator[tuple[float, float, str]]:
        rows = counts.get(name, 0)
        most = rows + (inf if available is None else available.get(name, 0))
        while share and rows < most:
            yield (rows + 0.5) / share if rows else 0, -share, name
            rows += 1

    queue = heapq.merge(*(claims(*item) for item in Composition(target).shares.items()))
    return [name for *_, name in islice(queue, budget)]


def _choose(
    pool: Rows, groups: pd.DataFrame, label: str | None, turns: list[str], seed: int
) -> pd.DataFrame:
    names = groups_of(groups)
    columns = pool.attributes([*groups, *([pool.find(label)] if label else [])])
    order = shuffled(len(pool), seed, columns.groupby(list(columns), observed=True).ngroup())
    queues = {name: iter(rows) for name, rows in pd.Series(order).groupby(np.asarray(names[order]))}
    chosen = [next(queues[name]) for name in turns]
    rows = columns.iloc[chosen].astype(TEXT).reset_index(drop=True)
    ours = pool.names.iloc[chosen].reset_index(drop=True)
    return ours.rename(columns=lambda name: f"pool_{name}" if name in rows else name).join(rows)


def _notes(table: pd.DataFrame, budget: int, available: Mapping[str, int]) -> Iterator[str]:
    short = table[table["add"] < table["wanted"]]
    if len(short):
        lacking, unspent = (short["wanted"] - short["add"]).sum(), budget - table["add"].sum()
        outcome = (
            f"{unspent:,} of the budget is unspent"
            if unspent
            else "The other groups fill the budget, each in line with its share"
        )
        yield (
            f"The pool is {counted(lacking, 'row')} short of {listing(short['group'])}, and all "
            f"that it has of them are chosen. {outcome}. Collect more, or train with --repair auto."
        )
    is_empty = (table["holdout_rows"] + table["wanted"] == 0) & (table["target_share"] > 0)
    if empty := list(table["group"][is_empty & (table["add"] == 0)]):
        yield f"The budget is too small to give {listing(empty)} even one row."
    if strays := sorted(set(available) - set(table["group"])):
        yield f"The pool's {listing(strays)} are not in the training rows, so none is chosen."
