"""The population that a model is meant to serve, as each group's share of it."""

import json
from collections.abc import Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from holdfair.core.attributes import groups_of, joined
from holdfair.core.draws import Composition
from holdfair.core.errors import HoldfairError, listing, suggestion
from holdfair.core.structure import parse_toml
from holdfair.core.values import as_categories
from holdfair.io.cells import UNNAMED
from holdfair.io.tables import read_table

Target = str | PathLike[str] | Mapping[Any, Any]
# Some attributes, and the amount of each of their combinations, by name.
_Margin = tuple[list[str], list[tuple[str, Any]]]

RULES = ("auto", "equal", "train")
_AMOUNT_COLUMNS = ("share", "target_share", "target", "percent", "count", "rows", "weight")


def target_shares(
    target: Target, train: pd.DataFrame, holdout: pd.DataFrame | None = None
) -> dict[str, float]:
    """The share of each intersection that either split holds. Frames have a column per attribute.

    `auto` lets a holdout lie anywhere between the training rows' shares and equal shares, so that
    neither a representative holdout nor a deliberately balanced one counts as skewed. A file or a
    mapping gives the intersections, or some attributes alone, to which the training rows are raked.
    """
    groups, trained, held = _census(train, holdout)
    if isinstance(target, str) and target in RULES:
        shares = pd.Series(1.0, groups.index) if target == "equal" else trained
        if target == "auto" and held.any():
            shares = _between(groups, trained, held)
    else:
        given = target if isinstance(target, Mapping) else _read(Path(target))
        margins = (_from_table if isinstance(given, pd.DataFrame) else _from_mapping)(given, groups)
        wanted = [_checked(margin, groups, trained) for margin in margins]
        shares, error = _raked(trained.where(trained > 0, held), wanted, rounds=5000)
        if error > 1e-3:
            raise HoldfairError(
                "No mix of the intersections that have rows gives every attribute its target "
                "shares. Give shares for the intersections, or for one attribute only."
            )
    return Composition(shares.to_dict()).shares


def stated_target(
    target: Target, train: pd.DataFrame, holdout: pd.DataFrame | None = None
) -> str | dict[str, float]:
    """A rule's name, or else the checked shares: a target that no longer depends on a file."""
    is_rule = isinstance(target, str) and target in RULES
    return str(target) if is_rule else target_shares(target, train, holdout)


def _census(
    train: pd.DataFrame, holdout: pd.DataFrame | None
) -> tuple[pd.DataFrame, pd.Series, pd.Series]:
    """By intersection: its attributes' values, its training rows and its holdout rows."""
    if train.empty:
        raise HoldfairError("A target needs rows and groups. Name a column of groups with --group.")
    tallies = []
    for split in [train] if holdout is None else [train, holdout[train.columns]]:
        names = groups_of(split)
        _, first, counts = np.unique(names.codes, return_index=True, return_counts=True)
        values = {name: list(as_categories(split[name].iloc[first])) for name in split}
        index = pd.Index(list(names[first]), dtype=object)
        tallies.append((pd.DataFrame(values, index), pd.Series(counts, index)))
    groups = pd.concat([values for values, _ in tallies]).drop_duplicates()
    groups = groups.iloc[np.argsort(groups_of(groups).codes)]
    trained, *held = (counts.reindex(groups.index, fill_value=0) for _, counts in tallies)
    return groups, trained, held[0] if held else 0 * trained


def _between(groups: pd.DataFrame, trained: pd.Series, held: pd.Series) -> pd.Series:
    """The `auto` target. Each attribute gets the shares that it would have alone."""
    margins = []
    for _, member in reversed(list(groups.items())):  # the last that is raked is met exactly
        alone = _toward_equal(trained.groupby(member).sum(), held.groupby(member).sum())
        margins.append(pd.DataFrame({"group": member, "share": member.map(alone)}))
    return _raked(_toward_equal(trained, held), margins, rounds=200)[0]


def _toward_equal(trained: pd.Series, held: pd.Series) -> pd.Series:
    """Move the training shares toward equal, as far as the holdout over-samples small groups.

    Large groups pay for that, in proportion to their excess over an equal share. A group's target
    is never lowered because the holdout has few of its rows.
    """
    equal, trained, held = 1 / len(trained), trained / trained.sum(), held / held.sum()
    changes = (held.clip(upper=equal) - trained).where(trained < equal, 0)
    gains, excess = changes.clip(lower=0), (trained - equal).clip(lower=0)
    is_known = trained > 0
    gains[is_known] *= max(changes[is_known].sum(), 0) / (gains[is_known].sum() or 1)
    return trained + gains - excess * gains.sum() / (excess.sum() or 1)


def _read(path: Path) -> pd.DataFrame | Mapping[str, Any]:
    if not path.is_file():
        raise HoldfairError(
            f"The target {str(path)!r} is neither a file nor a rule. {suggestion(str(path), RULES)}"
        )
    if path.suffix.lower() == ".toml":
        return parse_toml(path.read_bytes(), path)
    if path.suffix.lower() != ".json":
        return read_table(path)
    try:
        document = json.loads(path.read_text(encoding="utf-8-sig"), object_pairs_hook=_unique)
    except (ValueError, RecursionError) as error:
        raise HoldfairError(f"Correct the target {path}: {error}") from None
    if not isinstance(document, dict):
        raise HoldfairError(f'{path} must map each group to its share, as in {{"a": 1, "b": 3}}.')
    return document


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    names = pd.Index([name for name, _ in pairs])
    if len(repeated := names[names.duplicated()]):
        raise HoldfairError(f"The target repeats {listing(repeated)}. Give each group one share.")
    return dict(pairs)


def _from_table(table: pd.DataFrame, groups: pd.DataFrame) -> Iterator[_Margin]:
    if table.map(lambda cell: isinstance(cell, list | dict | np.ndarray)).any(axis=None):
        raise HoldfairError("The target holds lists or records. Give each cell one value.")
    columns = {name.casefold(): name for name in table if name != UNNAMED}
    named = {name: columns.pop(name.casefold()) for name in groups if name.casefold() in columns}
    amount = next((name for name in _AMOUNT_COLUMNS if name in columns), [*columns, ""][-2:][0])
    amounts = table[columns.pop(amount)] if amount else None
    if amounts is not None and named and not columns:
        names = groups_of(table[list(named.values())])
        yield list(named), list(zip(names, amounts, strict=True))
    elif amounts is not None and not named and len(columns) == 1:
        names = as_categories(table[columns.popitem()[1]])
        yield from _from_mapping(_unique(list(zip(names, amounts, strict=True))), groups)
    elif amounts is not None and not named and set(columns) == {"attribute", "group"}:
        names = as_categories(table[columns["group"]])
        for name, rows in table.groupby(columns["attribute"], dropna=False).indices.items():
            yield [_attribute(name, groups)], [(names[row], amounts.iloc[row]) for row in rows]
    else:
        raise HoldfairError(
            f"The target has the columns {listing(table.columns)}. Give it {listing(groups)} and "
            "'share'; or, for each attribute alone, 'attribute', 'group' and 'share'."
        )


def _from_mapping(given: Mapping[Any, Any], groups: pd.DataFrame) -> Iterator[_Margin]:
    def pairs(amounts: Mapping[Any, Any]) -> list[tuple[str, Any]]:
        keys = (joined(as_categories(k)) if isinstance(k, tuple) else k for k in amounts)
        return list(zip(as_categories(keys), amounts.values(), strict=True))

    if given and all(isinstance(amounts, Mapping) for amounts in given.values()):
        yield from (([_attribute(name, groups)], pairs(given[name])) for name in given)
        return
    # The names tell whether they are intersections, or the groups of one attribute.
    names = {name for name, _ in pairs(given)}
    readings = [list(groups), *([name] for name in groups)]
    known = [len(names & set(groups_of(groups[reading]))) for reading in readings]
    if len(groups.columns) > 1 and max(known) and known.count(max(known)) > 1:
        raise HoldfairError(
            f"The target's groups fit more than one of {listing(groups)}. Put them under their "
            f"attribute's name, as in {{{json.dumps(groups.columns[0])}: {{...}}}}."
        )
    yield readings[int(np.argmax(known))], pairs(given)


def _attribute(name: object, groups: pd.DataFrame) -> str:
    if alike := [known for known in groups if known.casefold() == str(name).casefold()]:
        return alike[0]
    raise HoldfairError(
        f"The target has the attribute {name!r}, which is not a --group. "
        + suggestion(str(name), groups)
    )


def _checked(margin: _Margin, groups: pd.DataFrame, trained: pd.Series) -> pd.DataFrame:
    """By intersection: the margin's group that it belongs to, and that group's share."""
    attributes, pairs = margin
    amounts = {name: _number(amount) for name, amount in _unique(pairs).items()}
    shares = Composition(amounts).shares
    member = pd.Series(list(groups_of(groups[attributes])), groups.index)
    known = dict.fromkeys(member)
    if unknown := [name for name, share in shares.items() if share and name not in known]:
        raise HoldfairError(
            f"The target names {listing(unknown)}, which no training or holdout row has. "
            + suggestion(unknown[0], known)
        )
    # Treating an omitted group as a share of 0 would silently exclude it.
    if omitted := [name for name in member[trained > 0].unique() if name not in shares]:
        raise HoldfairError(
            f"The target leaves out {listing(omitted)}, which the training rows have. "
            "Give every group a share, with 0 for one that is not to be served."
        )
    return pd.DataFrame({"group": member, "share": member.map(shares).fillna(0)})


def _number(amount: Any) -> float:
    try:
        return float(str(amount).removesuffix("%"))
    except ValueError:
        return np.nan


def _raked(counts: pd.Series, margins: list[pd.DataFrame], rounds: int) -> tuple[pd.Series, float]:
    """Iterative proportional fitting: meet each margin, and keep the attributes' association.

    It also gives how far the margins are still missed.
    """
    shares = counts.to_numpy(float)
    steps = [(pd.factorize(margin["group"])[0], margin["share"].to_numpy()) for margin in margins]
    for _ in range(rounds):
        error = 0.0
        for codes, wanted in steps:
            totals = np.bincount(codes, shares)[codes]
            error = max(error, np.abs(totals - wanted).max())
            shares = wanted * shares / np.where(totals > 0, totals, 1)
        if error < 1e-9:
            break
    return pd.Series(shares, counts.index), error
