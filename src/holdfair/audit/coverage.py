"""The holdout's rows against the target: by group, by class, and by class within group."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from holdfair.audit.adequacy import thin_notes
from holdfair.audit.findings import Tables, count_findings, untrained_groups
from holdfair.audit.result import Audit, Count, Coverage
from holdfair.audit.shortfall import TOLERANCE, cutoff, shortfall_p, telling_absences
from holdfair.core.attributes import attribute_frame, groups_of, joined
from holdfair.core.errors import HoldfairError
from holdfair.core.values import as_categories
from holdfair.data.targets import RULES, Target, target_shares

# With those for empty groups and for leaks, these tests alarm on under 5% of sound holdouts.
_GROUP_ALPHA, _CLASS_ALPHA = 0.025, 0.015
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
            table["short"], table["limit"] = table["p"] <= limit, limit
    for table in classes, *(groups[name] for name in train):
        table["short"] |= telling_absences(table, len(levels) + bool(len(classes)))
    for table in groups.values() if rule == "given" else ():  # the user asked for these by name
        table["short"] |= (table["holdout"] == 0) & (table["share"] * len(holdout) >= 1)

    members = values.set_axis(list(groups_of(values))).drop_duplicates()
    findings = count_findings(Tables(groups, within, classes, members))
    strays, unknown = untrained_groups({name: groups[name] for name in train})
    coverage = [Coverage(n, _counts(groups[n]), _counts(within[n], groups[n])) for n in levels]
    audit = Audit(len(train), len(holdout), rule, tuple(coverage), _counts(classes))
    audit = replace(audit, findings=(*findings, *strays))
    return replace(audit, notes=(*thin_notes(audit), *unknown))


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
    basis = trained if rule in ("auto", "train") else np.inf
    p = shortfall_p(table["holdout"], held, least, basis)
    return table.assign(
        label=None, out_of=held, wanted=table["share"], least=least, basis=basis, p=p
    )


def _classes(cells: pd.DataFrame, rule: str) -> pd.DataFrame:
    """Each class against its group's holdout rows, so that a short group is reported only once."""
    table = cells.groupby(["group", "label"], observed=True)[_AMOUNTS].sum().reset_index()
    trained, held, share = (_total(table[amount], table["group"]) for amount in _AMOUNTS)
    wanted = usual = (table["share"] / share).fillna(0)
    if rule != "train":  # as with groups, classes may be balanced on purpose
        equal = 1 / _total(table["train"] >= 0, table["group"])
        wanted = np.median([usual, (table["holdout"] / held).fillna(usual), equal], axis=0)
        wanted /= _total(wanted, table["group"]).clip(1e-12)
    least = np.minimum(wanted, usual)
    p = shortfall_p(table["holdout"], held, least, trained)
    return table.assign(
        share=share * wanted, out_of=held, wanted=wanted, least=least, basis=trained, p=p
    )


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
