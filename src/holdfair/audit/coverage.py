"""The holdout's rows against the target, and the shortfalls that chance cannot explain."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import betainc, gammainc

from holdfair.audit.result import Audit, Count, Coverage, Finding
from holdfair.core.attributes import attribute_frame, groups_of, joined
from holdfair.core.errors import HoldfairError, counted, listing, suggestion
from holdfair.core.values import as_categories
from holdfair.io.targets import RULES, Target, target_shares
from holdfair.metrics.estimates import Floats, exact_interval, rates
from holdfair.metrics.wording import named, quoted, series

# In a large holdout any departure is significant. To matter, it must pass a fifth of the target.
TOLERANCE = 0.8
_ABSENCE_ALPHA, _MANY_ALPHA = 0.025, 0.005
_STRAY_ALPHA = 0.005
# Together with the tests for empty groups and leaks, false alarms stay under 5% of holdouts.
_GROUP_ALPHA, _CLASS_ALPHA = 0.025, 0.015
_AMOUNTS = ["train", "holdout", "share"]
FEW_ROWS = 10
_FEW_POSITIVES, _ENOUGH_POSITIVES = 20, 30  # 30 positives give a recall to within 20 points
_MOST_TOLD = 3

Tables = Mapping[str, pd.DataFrame]  # one for each attribute, and last for their intersection


def shortfall_p(hits: ArrayLike, rows: ArrayLike, share: ArrayLike, basis: ArrayLike) -> Floats:
    """The chance of `hits` or fewer in `rows`, or 1 where the shortfall is too small to matter.

    `share` was itself measured on `basis` rows, which may be infinite. Its error is allowed for
    by shrinking the sample to the size that has the variance of both.
    """
    hits, rows, share, basis = (np.asarray(x, dtype=float) for x in (hits, rows, share, basis))
    kept = 1 / (1 + rows / np.maximum(basis, 1))
    p = betainc(kept * (rows - hits), kept * hits + 1, 1 - np.minimum(share, 1))
    return np.where(hits < TOLERANCE * share * rows, p, 1)


def cutoff(p_values: Sequence[pd.Series], alpha: float) -> float:
    """The Benjamini-Hochberg threshold.

    When nothing is short, it passes some test with probability `alpha`, as Bonferroni's does.
    When many groups are short, each lends weight to the others.
    """
    ordered = np.sort(np.concatenate([[], *p_values]))
    passing = ordered * len(ordered) <= alpha * np.arange(1, len(ordered) + 1)
    return float(ordered[passing].max(initial=-1))


def telling_absences(table: pd.DataFrame, tables: int) -> pd.Series:
    """The empty groups that chance cannot explain: each alone, or because there are so many.

    The first test spends its alpha on the groups least likely to be empty, so rare ones use none.
    """
    chance = pd.Series(shortfall_p(0, table["out_of"], table["least"], table["basis"]), table.index)
    is_empty = (table["holdout"] == 0) & (table["least"] * table["out_of"] >= 0.5)
    as_unlikely = chance.sort_values().cumsum().groupby(chance).transform("max")
    expected = chance[table["least"] * table["out_of"] >= 0.5].sum()
    are_many = is_empty.sum() > 2 and gammainc(is_empty.sum(), expected) < _MANY_ALPHA / tables
    return is_empty & ((as_unlikely <= _ABSENCE_ALPHA / tables) | are_many)


def count_findings(
    groups: Tables, within: Tables, classes: pd.DataFrame, members: pd.DataFrame
) -> list[Finding]:
    """The broadest shortages first. `members` has each intersection's group of each attribute."""
    alone, together = list(members), list(groups)[-1]
    by_class = {name: _fill(classes, table["label"]) for name, table in within.items()}
    leading = [f for name in alone for f in _shortages(groups[name], name)]
    leading += _shortages(classes, None)
    cells = [f for name in alone for f in _shortages(_beyond(within[name], by_class[name]), name)]
    crossed: list[Finding] = []
    if len(alone) > 1:
        ours, theirs = (members.loc[list(each[together]["group"])] for each in (groups, within))
        fill = np.prod([_fill(groups[name], ours[name]) for name in alone], axis=0)
        crossed += _shortages(_beyond(groups[together], fill), together)
        fills = [_fill(within[name], theirs[name], within[together]["label"]) for name in alone]
        fill = np.min([by_class[together], *fills], axis=0)
        crossed += _shortages(_beyond(within[together], fill), together)
    return [*_ranked(leading), *_ranked(cells), *_hidden_skew(groups), *_ranked(crossed)]


def untrained_groups(groups: Tables) -> tuple[list[Finding], list[str]]:
    """Findings and notes on groups that only the holdout has. Chance explains a few rare ones."""
    findings, notes = [], []
    for attribute, table in groups.items():
        strays, known = table[table["train"] == 0], table["group"][table["train"] > 0]
        odds = table["holdout"].sum() / table["train"].sum()
        singletons = (table["train"] == 1).sum()
        # By Good and Turing's estimate, with one more singleton than was seen.
        chance = gammainc(strays["holdout"], odds * (singletons + 1))
        rare = []
        for row, is_many in zip(strays.itertuples(), chance < _STRAY_ALPHA, strict=True):
            if is_many or (not singletons and _is_misspelt(row.group, known)):
                findings.append(_untrained(row, attribute, known))
            else:
                rare.append(row.group)
        if rare:
            notes.append(
                f"Only the holdout has rows of {attribute} {listing(rare, most=5)}. They are few "
                "enough to be chance, but check how they are spelt."
            )
    return findings, notes


def _is_misspelt(name: str, known: pd.Series) -> bool:
    near = get_close_matches(name.casefold(), [each.casefold() for each in known], 1, 0.75)
    return bool(near) and not any(map(str.isdigit, name))


def _fill(table: pd.DataFrame, *keys: pd.Series) -> Any:
    """How much of its target each of these entries has, or 1 if it is not short."""
    short = table[table["short"]]
    names = [name for name in ("group", "label") if short[name].notna().all()]
    fills = short["holdout"] / (short["least"] * short["out_of"]).clip(lower=1e-9)
    known = dict(zip(zip(*(short[name] for name in names), strict=True), fills, strict=True))
    return np.array([known.get(key, 1.0) for key in zip(*keys, strict=True)])


def _beyond(table: pd.DataFrame, fill: Any) -> pd.DataFrame:
    """Keep the entries that are shorter than the broader shortages in `fill` would explain."""
    p = shortfall_p(table["holdout"], table["out_of"], table["least"] * fill, table["basis"])
    return table[(fill == 1) | (p <= table["limit"])]


def _ranked(findings: list[Finding]) -> list[Finding]:
    """Rank by the lower bound of the missing rows, which weighs size and evidence together."""
    return sorted(findings, key=lambda f: ((f.high - f.expected) * f.support, f.value / f.expected))


def _shortages(table: pd.DataFrame, attribute: str | None) -> Iterator[Finding]:
    for row in table[table["short"]].itertuples():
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
        yield Finding(
            f"{'short' if row.holdout else 'absent'}_{kind}",
            f"The holdout has {counted(row.holdout, 'row')} of {subject}, and the target calls for "
            f"{expected:,.{0 if expected >= FEW_ROWS else 1}f} ({row.wanted:.1%} of {whole}).",
            f"Label about {needed:,} more, which allows for the holdout's growth, or train with "
            "--repair auto.",
            measured=f"share of {whole}",
            support=int(row.out_of),
            **vars(rates(row.holdout, row.out_of)[0]),
            expected=row.wanted,
            attribute=attribute,
            group=row.group,
            label=row.label,
        )


def _hidden_skew(groups: Tables) -> Iterator[Finding]:
    *alone, together = groups
    sound = [name for name in alone if not groups[name]["short"].any()]
    skewed = [name for name, table in groups.items() if table["short"].any()]
    if sound and skewed:
        yield Finding(
            "hidden_skew",
            f"The holdout meets the target on {listing(sound)}, but is skewed on {skewed[0]!r}.",
            f"Balance it on {together!r}: `holdfair plan` takes every --group at once.",
            measured="groups that are short",
            support=int(groups[together]["holdout"].sum()),
            value=int(groups[skewed[0]]["short"].sum()),
            expected=0,
            attribute=skewed[0],
        )


def _untrained(row: Any, attribute: str, known: pd.Series) -> Finding:
    return Finding(
        "untrained_group",
        f"No training row has {attribute} {row.group!r}, yet the holdout has {row.holdout:,}.",
        f"Add training rows of it, or respell it. {suggestion(row.group, known)}",
        measured="training rows",
        support=row.holdout,
        value=0,
        attribute=attribute,
        group=row.group,
    )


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
    # If the label is an attribute, the tables of classes would repeat those of groups.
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
    findings = count_findings(groups, within, classes, members)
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
    # `auto` moves with the holdout's own noise, so a group is held to at most its training share.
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
    """Each entry with its status. A cell that is low because its group is short is also at risk."""
    short = table["short"]
    if groups is not None:
        is_low = table["holdout"] < TOLERANCE * table["share"] * groups["holdout"].sum()
        short = short | is_low & table["group"].isin(groups["group"][groups["short"]])
    is_absent = (table["holdout"] == 0) & (table["share"] > 0)
    status = np.select([is_absent, short], ["absent", "at_risk"], "ok")
    columns = (table[name].tolist() for name in ["group", "label", *_AMOUNTS])
    return tuple(map(Count, *columns, status.tolist()))


def thin_notes(audit: Audit) -> Iterator[str]:
    """Notes on groups too small to guide training. One that is due under a row is passed over."""
    told = {(finding.attribute, finding.group) for finding in audit.findings}
    for level in _alone(audit):
        due = [c for c in level.groups if c.target_share * max(audit.holdout_rows, FEW_ROWS) >= 1]
        due = [c for c in due if (level.attribute, c.group) not in told]
        if thin := [c.group for c in due if c.holdout_rows < FEW_ROWS]:
            yield (
                f"Fewer than {FEW_ROWS} holdout rows stand for {level.attribute} {listing(thin)}. "
                "Chance or their size explains that, but it is too few to guide training well."
            )
        sound = {c.group for c in due if c.holdout_rows >= FEW_ROWS}
        empty = [c for c in level.cells if c.status == "absent" and c.group in sound]
        if names := [
            f"{c.label} in {c.group}" for c in empty if c.target_share * audit.holdout_rows >= 1
        ]:
            yield f"These classes within groups have no holdout rows: {listing(names)}."
    told_classes = {finding.label for finding in audit.findings}
    empty = [c for c in audit.classes if c.status == "absent" and c.label not in told_classes]
    if names := [str(c.label) for c in empty if c.target_share * audit.holdout_rows >= 1]:
        yield f"The holdout has no row of the class {listing(names)}, which chance can explain."


def few_positives(audit: Audit, positive: str) -> Iterator[str]:
    """Notes on groups with too few true cases to show a recall, the largest groups first."""
    for level in _alone(audit):
        sizes = {c.group: c.train_rows for c in level.groups if c.holdout_rows >= FEW_ROWS}
        cells = [c for c in level.cells if c.label == positive and c.group in sizes]
        few = [c for c in cells if 0 < c.holdout_rows < _FEW_POSITIVES]
        if not (few := sorted(few, key=lambda cell: -sizes[cell.group])):
            continue
        first, rows = few[0], few[0].holdout_rows
        low, high = exact_interval(rows / 2, rows)
        others = [f"{quoted(c.group)} ({c.holdout_rows})" for c in few[1:_MOST_TOLD]]
        others += [f"{len(few) - _MOST_TOLD:,} more"] if len(few) > _MOST_TOLD else []
        yield (
            f"The holdout has {counted(rows, 'true case')} of {quoted(positive)} for "
            f"{named(level.attribute, [str(first.group)])}, too few to show its recall: a measured "
            f"50% could be {low:.0%} to {high:.0%}."
            + (f" So it is with {series(others)}." if others else "")
            + f" About {_ENOUGH_POSITIVES} would show it to within 20 points."
        )


def _alone(audit: Audit) -> tuple[Coverage, ...]:
    return audit.coverage[:-1] or audit.coverage
