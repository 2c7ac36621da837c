"""From tables of counts to findings: single attributes first, and no shortage told twice."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import gammainc

from holdfair.audit.adequacy import FEW_ROWS
from holdfair.audit.result import Finding
from holdfair.audit.shortfall import shortfall_p
from holdfair.core.errors import counted, listing, suggestion
from holdfair.metrics.estimates import exact_interval

_STRAY_ALPHA = 0.005


@dataclass(frozen=True)
class Tables:
    """`groups` and the classes `within` them are by attribute, and then for the intersection."""

    groups: Mapping[str, pd.DataFrame]
    within: Mapping[str, pd.DataFrame]
    classes: pd.DataFrame
    members: pd.DataFrame  # by intersection, its group of each attribute


def count_findings(tables: Tables) -> list[Finding]:
    alone, together = list(tables.members), list(tables.groups)[-1]
    by_class = {n: _fill(tables.classes, each["label"]) for n, each in tables.within.items()}
    leading = [f for name in alone for f in _shortages(tables.groups[name], name)]
    leading += _shortages(tables.classes, None)
    cells = [f for n in alone for f in _shortages(_beyond(tables.within[n], by_class[n]), n)]
    crossed: list[Finding] = []
    if len(alone) > 1:
        groups, within = tables.groups[together], tables.within[together]
        ours, theirs = (tables.members.loc[list(each["group"])] for each in (groups, within))
        fill = np.prod([_fill(tables.groups[name], ours[name]) for name in alone], axis=0)
        crossed += _shortages(_beyond(groups, fill), together)
        fills = [_fill(tables.within[name], theirs[name], within["label"]) for name in alone]
        crossed += _shortages(
            _beyond(within, np.min([by_class[together], *fills], axis=0)), together
        )
    return [*_ranked(leading), *_ranked(cells), *_hidden_skew(tables), *_ranked(crossed)]


def untrained_groups(groups: Mapping[str, pd.DataFrame]) -> tuple[list[Finding], list[str]]:
    """Findings, and notes. Where training has groups of one row, so will a fair holdout have."""
    findings, notes = [], []
    for attribute, table in groups.items():
        strays, known = table[table["train"] == 0], table["group"][table["train"] > 0]
        odds, singletons = (
            table["holdout"].sum() / table["train"].sum(),
            (table["train"] == 1).sum(),
        )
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
    """Only what is shorter than the broader shortages that it lies in would leave it."""
    p = shortfall_p(table["holdout"], table["out_of"], table["least"] * fill, table["basis"])
    return table[(fill == 1) | (p <= table["limit"])]


def _ranked(findings: list[Finding]) -> list[Finding]:
    """By the rows that are surely lacking, which weighs a shortfall's size and its evidence."""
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
        low, high = exact_interval(row.holdout, row.out_of)
        yield Finding(
            f"{'short' if row.holdout else 'absent'}_{kind}",
            f"The holdout has {counted(row.holdout, 'row')} of {subject}, and the target calls for "
            f"{expected:,.{0 if expected >= FEW_ROWS else 1}f} ({row.wanted:.1%} of {whole}).",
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


def _hidden_skew(tables: Tables) -> Iterator[Finding]:
    *alone, together = groups = tables.groups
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
