"""The holdout's rows against the target: by group, by class, and by class within group."""

from collections.abc import Iterator
from dataclasses import replace
from math import ceil
from typing import Any

import numpy as np
import pandas as pd

from holdfair.audit.result import Audit, Count, Coverage, Finding
from holdfair.audit.shortfall import TOLERANCE, cutoff, shortfall_p
from holdfair.core.attributes import attribute_frame, groups_of, joined
from holdfair.core.errors import HoldfairError, counted, listing, suggestion
from holdfair.core.values import as_categories
from holdfair.data.targets import RULES, Target, target_shares
from holdfair.metrics.estimates import exact_interval

# With the tests for leaks, these add up to the 5% of sound holdouts that may raise an alarm.
_GROUP_ALPHA, _CLASS_ALPHA = 0.025, 0.015
_FEW_ROWS = 10
_AMOUNTS = ["train", "holdout", "share"]


def audit_counts(
    train_groups: Any,
    holdout_groups: Any,
    train_labels: Any = None,
    holdout_labels: Any = None,
    target: Target = "auto",
) -> Audit:
    """Audit the composition alone. Groups are one array, or a frame with a column per attribute."""
    train, holdout = attribute_frame(train_groups), attribute_frame(holdout_groups)
    if train.empty or holdout.empty or set(train) != set(holdout):
        raise HoldfairError("Give the training rows and the holdout rows the same group columns.")
    if (train_labels is None) != (holdout_labels is None):
        raise HoldfairError("Give labels for both the training rows and the holdout, or neither.")
    rule = target if isinstance(target, str) and target in RULES else "given"
    values, cells = _tally(train, holdout[train.columns], train_labels, holdout_labels)
    cells["share"] = _cell_shares(cells, groups_of(values), target_shares(target, train, holdout))

    levels = {name: [name] for name in train}
    if len(levels) > 1:
        levels[joined(levels)] = list(train)
    groups, within = {}, {}
    for name, attributes in levels.items():
        grouped = cells.assign(group=groups_of(values[attributes]))
        groups[name], within[name] = _groups(grouped, rule), _classes(grouped, rule)
    classes = _classes(cells.assign(group=""), rule).assign(group=None)
    # Where the label is an attribute, the tables of groups have said it all.
    if len(classes) == 1 or any(len(groups[n]) == len(within[n]) == len(classes) for n in levels):
        classes = classes[:0]
    within = {n: each[:0] if len(each) == len(groups[n]) else each for n, each in within.items()}

    of_classes = [classes, *within.values()]
    for tables, alpha in (list(groups.values()), _GROUP_ALPHA), (of_classes, _CLASS_ALPHA):
        limit = cutoff([table["p"] for table in tables], alpha)
        for table in tables:
            table["short"] = table["p"] <= limit
    # A cell may be empty by chance. An empty group or class is unguided, whatever the cause.
    for table in classes, *groups.values():
        table["short"] |= (table["holdout"] == 0) & (table["share"] > 0)

    findings = [
        *_hidden_skew(groups, len(holdout)),
        *(f for name in levels for f in _shortages(groups[name], name)),
        *_shortages(classes, None),
        *(f for name in levels for f in _shortages(within[name], name)),
        *(f for name in train for f in _untrained(groups[name], name)),
    ]
    coverage = [Coverage(n, _counts(groups[n]), _counts(within[n], groups[n])) for n in levels]
    audit = Audit(len(train), len(holdout), rule, tuple(coverage), _counts(classes))
    return replace(audit, findings=tuple(findings), notes=tuple(_notes(coverage[-1], len(holdout))))


def _tally(
    train: pd.DataFrame, holdout: pd.DataFrame, train_labels: Any, holdout_labels: Any
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """For each class within each intersection: the attributes' values, and each split's rows."""
    tallies = {}
    for name, split, labels in ("train", train, train_labels), ("holdout", holdout, holdout_labels):
        labels = np.zeros(len(split), int) if labels is None else labels
        keys = [*(split[column] for column in split), attribute_frame(labels, len(split))["group"]]
        tallies[name] = split.groupby(keys, observed=True).size()
    counts = pd.concat(tallies, axis=1).fillna(0).astype(int)
    *values, labels = (counts.index.get_level_values(i) for i in range(counts.index.nlevels))
    cells = counts.reset_index(drop=True).assign(label=as_categories(labels))
    return pd.DataFrame(dict(zip(train, values, strict=True))), cells


def _cell_shares(
    cells: pd.DataFrame, groups: pd.Categorical, shares: dict[str, float]
) -> pd.Series:
    """Each group's target, divided among the classes as its training rows are."""
    is_trained = _total(cells["train"], groups) > 0
    rows = cells["train"].where(is_trained, cells["holdout"])
    return rows / _total(rows, groups) * [shares[group] for group in groups]


def _total(amounts: pd.Series, groups: Any) -> Any:
    """For each entry, the sum over its group."""
    codes, _ = pd.factorize(groups)
    return np.bincount(codes, amounts)[codes]


def _groups(cells: pd.DataFrame, rule: str) -> pd.DataFrame:
    table = cells.groupby("group", observed=True)[_AMOUNTS].sum().reset_index()
    trained, held = table["train"].sum(), table["holdout"].sum()
    # `auto` follows the holdout's own noise, which must not raise the bar that it is held to.
    least = np.minimum(table["share"], table["train"] / trained if rule == "auto" else 1)
    p = shortfall_p(table["holdout"], held, least, trained if rule in ("auto", "train") else np.inf)
    return table.assign(label=None, out_of=held, wanted=table["share"], p=p)


def _classes(cells: pd.DataFrame, rule: str) -> pd.DataFrame:
    """Each class against its group's holdout rows, so that a short group is reported only once."""
    table = cells.groupby(["group", "label"], observed=True)[_AMOUNTS].sum().reset_index()
    trained, held, share = (_total(table[amount], table["group"]) for amount in _AMOUNTS)
    wanted = usual = (table["share"] / share).fillna(0)
    if rule != "train":  # as with groups, classes may be balanced on purpose
        equal = 1 / _total(table["train"] >= 0, table["group"])
        wanted = np.median([usual, (table["holdout"] / held).fillna(usual), equal], axis=0)
        wanted /= _total(wanted, table["group"]).clip(1e-12)
    p = shortfall_p(table["holdout"], held, np.minimum(wanted, usual), trained)
    return table.assign(share=share * wanted, out_of=held, wanted=wanted, p=p)


def _counts(table: pd.DataFrame, groups: pd.DataFrame | None = None) -> tuple[Count, ...]:
    """A cell is also at risk when it is short because its group is."""
    short = table["short"]
    if groups is not None:
        is_low = table["holdout"] < TOLERANCE * table["share"] * groups["holdout"].sum()
        short = short | is_low & table["group"].isin(groups["group"][groups["short"]])
    is_absent = (table["holdout"] == 0) & (table["share"] > 0)
    status = np.select([is_absent, short], ["absent", "at_risk"], "ok")
    columns = (table[name].tolist() for name in ["group", "label", *_AMOUNTS])
    return tuple(map(Count, *columns, status.tolist()))


def _shortages(table: pd.DataFrame, attribute: str | None) -> Iterator[Finding]:
    """Worst first."""
    short = table[table["short"]]
    for row in sorted(short.itertuples(), key=lambda row: (row.holdout / row.wanted, row.p)):
        if row.label is None:
            kind, subject, whole = "group", f"{attribute} {row.group!r}", "the holdout"
        elif row.group is None:
            kind, subject, whole = "class", f"class {row.label!r}", "the holdout"
        else:
            kind, subject = "cell", f"class {row.label!r} within {attribute} {row.group!r}"
            whole = "the group's holdout rows"
        expected = row.wanted * row.out_of
        # Each row added raises the total too.
        needed = ceil((expected - row.holdout) / ((1 - row.wanted) or 1) - 1e-9)
        low, high = exact_interval(row.holdout, row.out_of)
        yield Finding(
            f"{'short' if row.holdout else 'absent'}_{kind}",
            f"The holdout has {counted(row.holdout, 'row')} of {subject}, and the target calls for "
            f"{expected:,.{0 if expected >= _FEW_ROWS else 1}f} ({row.wanted:.1%} of {whole}).",
            f"Label about {needed:,} more, which allows for the holdout's growth, or train with "
            "--repair auto.",
            measured=f"share of {whole}",
            support=int(row.out_of),
            value=row.holdout / row.out_of,
            low=float(low),
            high=float(high),
            expected=row.wanted,
            attribute=attribute,
            group=row.group,
            label=row.label,
        )


def _hidden_skew(groups: dict[str, pd.DataFrame], rows: int) -> Iterator[Finding]:
    *alone, together = groups
    sound = [name for name in alone if not groups[name]["short"].any()]
    skewed = [name for name, table in groups.items() if table["short"].any()]
    if sound and skewed:
        yield Finding(
            "hidden_skew",
            f"The holdout meets the target on {listing(sound)}, but is skewed on {skewed[0]!r}.",
            f"Balance it on {together!r}: `holdfair plan` takes every --group at once.",
            measured="groups that are short",
            support=rows,
            value=int(groups[skewed[0]]["short"].sum()),
            expected=0,
            attribute=skewed[0],
        )


def _untrained(table: pd.DataFrame, attribute: str) -> Iterator[Finding]:
    is_trained = table["train"] > 0
    for row in table[~is_trained].itertuples():
        yield Finding(
            "untrained_group",
            f"No training row has {attribute} {row.group!r}, yet the holdout has {row.holdout:,}.",
            "Add training rows of it, or respell it. "
            + suggestion(row.group, table["group"][is_trained]),
            measured="training rows",
            support=row.holdout,
            value=0,
            attribute=attribute,
            group=row.group,
        )


def _notes(coverage: Coverage, rows: int) -> Iterator[str]:
    sound = {c.group: c for c in coverage.groups if c.status == "ok" and c.target_share}
    if thin := [name for name, count in sound.items() if count.holdout_rows < _FEW_ROWS]:
        yield (
            f"Fewer than {_FEW_ROWS} holdout rows stand for {listing(thin)}. That may be their "
            "share, but it is too few to guide training well, or for a shortage to show."
        )
    empty = [c for c in coverage.cells if c.status == "absent" and c.target_share * rows >= 1]
    if names := [f"{cell.label} in {cell.group}" for cell in empty if cell.group in sound]:
        yield f"These classes within groups have no holdout rows: {listing(names)}."
