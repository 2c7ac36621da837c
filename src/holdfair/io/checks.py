"""Checked rows: which training row each one is, and how it came to be checked.

That record is a table beside the rows. It has each row's inclusion `probability` and `round` if a
plan gave them, how it was `drawn` if the user said so, and its `original`: its position among the
training rows, or -1. What reports should say of the answers is in its `attrs["notes"]`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple, get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from holdfair.core.draws import Positions
from holdfair.core.errors import HoldfairError, listing, suggestion
from holdfair.core.fingerprint import fingerprint
from holdfair.core.progress import log
from holdfair.core.split import Split
from holdfair.core.values import BLANK, MISSING, as_categories, as_text, folded
from holdfair.io.answers import disagreement_notes, gap_notes, with_answers
from holdfair.io.column_types import only_numbers
from holdfair.io.rows import Picture, Pictures, Rows, has_column

Drawn = Literal["random", "by-class", "by-group", "chosen"]
Hashes = NDArray[np.uint64]
PROBABILITY, ROUND = "inclusion_probability", "round"
_BEYOND_CHANCE = 0.3  # the least agreement beyond chance (as a kappa) that shows rows are related


class Checks(NamedTuple):
    rows: Rows
    sampling: pd.DataFrame

    def take(self, positions: Positions) -> "Checks":
        return Checks(self.rows.take(positions), self.sampling.iloc[positions])


def unrecorded(rows: int, drawn: str = "") -> pd.DataFrame:
    return pd.DataFrame({"probability": np.full(rows, np.nan), "round": 0, "drawn": drawn})


def read_checks(
    rows: Rows, train: Rows, label: str, truth: str, inputs: Sequence[str], drawn: str = ""
) -> Checks:
    """Read checks. Those that match a training row take its columns, with `truth` as the `label`.

    Unanswered rows are kept here, so that `together` can count them before it drops them.
    """
    layout = rows.layout  # a file of answers need not have every column that it describes
    band = {name: edges for name, edges in layout.band.items() if has_column(rows, name)}
    types = {name: kind for name, kind in (layout.types or {}).items() if has_column(rows, name)}
    rows = replace(rows, layout=replace(layout, band=band, types=types or None))
    first = _originals(rows, train, inputs)
    rows, answers = with_answers(rows, train, label, truth, first)
    found = Checks(rows, recorded(rows, drawn).assign(original=first, **answers))
    if not len(answered := np.flatnonzero(answers["status"] == "")):
        raise HoldfairError(
            f"No row of {rows.origin} has a {truth!r} yet. Fill in the true labels."
        )
    rows.take(answered).labels(truth)  # raises on a blank, citing this file's row
    is_again, parts = first >= 0, []
    for ours in filter(len, (np.flatnonzero(is_again), np.flatnonzero(~is_again))):
        own, sampling = found.take(ours)
        source = train.take(first[ours]) if is_again[ours[0]] else own
        if source is not own or truth != label:
            source = source.in_memory()
            name = source.find(label) if has_column(source, label) else label
            table = source.table.assign(**{name: own.column(truth).array})
            source = replace(source, origin=rows.origin, table=table.set_axis(own.table.index))
        parts.append(Checks(replace(source, layout=layout), sampling))
    return _stacked(parts)


def checks_within(train: Rows, label: str, truth: str, drawn: str) -> Checks | None:
    """The training rows that have a trusted label beside their doubtful one."""
    if not len(known := np.flatnonzero(as_categories(train.grouping(truth)) != BLANK)):
        return None
    rows = train.take(known).in_memory()
    table = rows.table.assign(**{rows.find(label): rows.column(truth).array})
    record = recorded(rows, drawn).assign(original=known, status="", by=train.origin)
    return Checks(replace(rows, table=table), record)


def together(
    parts: Sequence[Checks], train: Rows, label: str | None, groups: Sequence[str]
) -> Checks:
    """The answered rows, each once, with its commonest answer, or in a tie its first.

    If a row was also chosen for a reason, that record stands, and its answer counts as the first.
    """
    every = _stacked(parts)
    record = every.sampling.reset_index(drop=True)
    if not label or (record["original"] < 0).all():
        return Checks(every.rows, record.drop(columns=["status", "by"], errors="ignore"))
    notes = [*gap_notes(record, train, train.attribute_names([*groups, label], label))]
    kept = np.flatnonzero(record["status"] == "")
    answers = record.iloc[kept].assign(label=np.asarray(every.rows.take(kept).labels(label)))
    # An earlier and a later save of one person's work are not two opinions.
    answers = (
        answers.query("original >= 0")
        .sort_values("drawn", key=lambda drawn: drawn != "chosen", kind="stable")
        .drop_duplicates(["original", "by", "label"])
    )
    notes += disagreement_notes(answers)
    by_row = answers.groupby("original")
    votes = answers.groupby(["original", "label"])["by"].transform("size")
    best = votes.groupby(answers["original"]).idxmax()
    record = record.drop(columns=["status", "by"])
    # The answer that won takes the first one's record of how its row was drawn.
    record.loc[best] = record.loc[by_row.head(1).sort_values("original").index].set_axis(best)
    if len(best) < len(answers):  # so that repeat answers change the fingerprint of the design
        record["answers"] = record["original"].map(by_row.size())
    if len(disputed := best.index[by_row["label"].nunique() > 1]):
        names = train.take(disputed.to_numpy()).names.iloc[:, -1]
        log.warning(f"The checkers differ on {listing(names)}. Have someone else check these.")
    for note in notes:
        log.warning(note)
    found = Checks(every.rows, record)
    kept = np.union1d(best, np.flatnonzero(record["original"] < 0))
    found = found.take(kept) if len(kept) < len(record) else found
    found.sampling.attrs["notes"] = notes
    return found


def originals(train: Split, holdout: Split) -> Positions:
    """For each holdout row, the training row of which it is a second check, or else -1."""
    if holdout.sampling is not None and "original" in holdout.sampling:
        return pd.Index(train.ids).get_indexer(holdout.sampling["original"])
    if train.keys is None or holdout.keys is None:
        return np.full(len(holdout), -1)
    # Without a record, an id alone is not enough: two sets may each number their rows from 1.
    near = np.flatnonzero(pd.Series(train.keys).isin(holdout.keys) & (train.keys != 0))
    marks, first = np.unique(train.keys[near] + train.digests[near], return_index=True)
    return np.append(near[first], -1)[pd.Index(marks).get_indexer(holdout.keys + holdout.digests)]


def input_hashes(first: Split, second: Split) -> tuple[Hashes, Hashes]:
    """A hash for each row of two splits, which rows with the same inputs share."""
    if first.contents is None or second.contents is None:
        return first.digests, second.digests
    return first.contents, second.contents


def recorded(rows: Rows, drawn: str) -> pd.DataFrame:
    """The record of how rows were chosen, from a plan's columns and from what the user said."""
    if drawn not in ("", *get_args(Drawn)):
        raise HoldfairError(f"drawn is {drawn!r}. {suggestion(drawn, get_args(Drawn))}")
    sampling = unrecorded(len(rows), drawn)
    if not has_column(rows, PROBABILITY):
        return sampling
    chances = only_numbers(rows.column(PROBABILITY), rows.origin).to_numpy(float)
    if (odd := (chances <= 0) | (chances > 1)).any():
        raise HoldfairError(
            f"Row {rows.table.index[odd.argmax()] + 1} of {rows.origin} has the {PROBABILITY} "
            f"{chances[odd][0]:g}, and it must be above 0 and at most 1. Restore the plan's value, "
            "with all of its digits."
        )
    if has_column(rows, ROUND):
        sampling["round"] = only_numbers(rows.column(ROUND), rows.origin).fillna(1).to_numpy(int)
    # A row that was added to a plan by hand was not drawn by it.
    added = drawn or ("" if np.isnan(chances).all() else "chosen")
    return sampling.assign(probability=chances, drawn=np.where(np.isnan(chances), added, ""))


def _originals(rows: Rows, train: Rows, inputs: Sequence[str]) -> Positions:
    """Each row's place in `train` by its id, or -1. Their inputs must agree, but for rounding."""
    name, nowhere = train.layout.id, np.full(len(rows), -1)
    if not (name and has_column(rows, name)):
        return nowhere
    ours, theirs = as_text(train.column(name)), as_text(rows.column(name))
    near = pd.Series(range(len(ours)), ours)[ours.isin(theirs.dropna()).to_numpy()]
    places = near[~near.index.duplicated()].reindex(theirs, fill_value=-1).to_numpy()
    if is_plan(rows):
        places = _planned_places(rows, train, ours, theirs, places)
    # A plan has columns of its own by these names, and shows groups as they are banded or renamed.
    is_renamed = train.layout.rename and train.layout.group_inputs
    respelled = ROUND, "row", *train.layout.band, *(inputs if is_renamed else ())
    own = [each.casefold() for each in respelled] if has_column(rows, PROBABILITY) else []
    shared = [each for each in inputs if has_column(rows, each) and each.casefold() not in own]
    lacking = ["the images"] if train.pictures and not rows.pictures else []
    lacking += [each for each in inputs if each not in shared and not train.pictures]
    matched = np.flatnonzero(places >= 0)
    pairs = train.take(places[matched]), rows.take(matched)
    compared = shared if len(matched) and not train.pictures else []
    alike = {each: _alike(train, *pairs, each) for each in compared}
    unlike = [each for each in alike if not alike[each][0].all()]
    looked_up = (
        f"{rows.origin} lacks {listing(lacking, most=3)}, so its rows are looked up by {name!r}."
    )
    if unlike and not lacking and not any(beyond_chance for _, beyond_chance in alike.values()):
        log.info(f"{rows.origin} and {train.origin} use the same ids for unrelated rows.")
        return nowhere
    if unlike:
        row = int(alike[unlike[0]][0].argmin())
        was, now = (str(each.column(unlike[0]).iloc[row])[:60] for each in pairs)
        raise HoldfairError(
            f"{looked_up + ' ' if lacking else ''}The id {theirs.iloc[matched[row]]!r} has "
            f"{unlike[0]!r} = {now!r} in {rows.origin}, and {was!r} in {train.origin}. If they "
            "are the same row, restore or delete that column there. If not, give them different "
            "ids, and every input column."
        )
    if lacking and not is_plan(rows) and near.index.has_duplicates:
        raise HoldfairError(
            f"{looked_up} But several rows of {train.origin} have the id "
            f"{near.index[near.index.duplicated()][0]!r}. Give each row an id of its own."
        )
    if lacking and (places < 0).any():
        raise HoldfairError(
            f"{looked_up} But the id {theirs.iloc[places.argmin()]!r} is not in {train.origin}. "
            "Correct it, or give every column."
        )
    if train.pictures and rows.pictures:
        places[matched[~_same_images(*pairs)]] = -1
    return places


def is_plan(rows: Rows) -> bool:
    return {"row", PROBABILITY, ROUND} <= {*rows.columns}


def _planned_places(
    rows: Rows, train: Rows, ours: pd.Series, theirs: pd.Series, by_id: Positions
) -> Positions:
    """A plan's `row` tells apart rows that share an id, or whose id a spreadsheet has respelled."""
    stated = train.table.index.get_indexer(pd.to_numeric(rows.column("row"), errors="coerce"))
    was, now = (each.fillna("").to_numpy(object) for each in (ours.iloc[stated], theirs))
    exact, saved = (
        pd.to_numeric([v.replace(",", ".") for v in each], "coerce") for each in (was, now)
    )
    # Leading zeros are dropped, and a long number may be left with three digits: 1.23E+18.
    is_rounded = np.isclose(exact, saved, rtol=5e-3 * (np.abs(exact) >= 1e11), atol=0)
    return np.where((stated >= 0) & ((was == now) | ((by_id < 0) & is_rounded)), stated, by_id)


def _alike(train: Rows, ours: Rows, theirs: Rows, name: str) -> tuple[NDArray[np.bool_], bool]:
    """Which pairs of rows agree in a column, and whether more do than would if unrelated."""
    kind = train.typed(name).type
    was, now = (rows.typed(name, kind).values.reset_index(drop=True) for rows in (ours, theirs))
    if kind.kind in ("category", "text"):
        was, now = (
            each.astype(object).fillna("").map(lambda v: folded(" ".join(str(v).split())))
            for each in (was, now)
        )
        was, now = (each.mask(each.isin([*MISSING, BLANK]), "") for each in (was, now))

    def agree(was: pd.Series) -> NDArray[np.bool_]:
        if kind.kind in ("category", "text"):
            return was.to_numpy() == now.to_numpy()
        # A spreadsheet keeps the digits that it shows, and may drop a date's time of day.
        digits = next((d for d in range(8) if np.allclose(now, now.round(d), 1e-12, 0, True)), 8)
        is_number, minute = kind.kind == "number", (kind.kind == "date") / 1440
        step = 10.0**-digits * (0.5001 if is_number else 1) + minute
        return np.isclose(was, now, 1e-5 * is_number, step, equal_nan=True)

    found, by_chance = agree(was), agree(pd.Series(np.roll(was, len(was) // 2))).mean()
    least = max(_BEYOND_CHANCE * (1 - by_chance), 2 / len(was) ** 0.5)
    return found, bool(found.mean() - by_chance > least)


def _same_images(ours: Rows, theirs: Rows) -> NDArray[np.bool_]:
    from holdfair.io.pixels import choose_shape, decode

    if not len(ours):
        return np.zeros(0, bool)
    shape = choose_shape(ours.require_pictures(), None, 64)
    return np.equal(*(decode(each.require_pictures(), shape)[1] for each in (ours, theirs)))


def _stacked(parts: Sequence[Checks]) -> Checks:
    """The parts' rows together, in the columns that all of them have, as the first spells them."""
    if len(parts) == 1:
        return parts[0]
    every = [each.rows.in_memory() for each in parts]
    names = [name for name in every[0].columns if all(has_column(rows, name) for rows in every)]
    tables = [rows.table[[*map(rows.find, names)]].set_axis(names, axis=1) for rows in every]
    origin, pictures = " and ".join(dict.fromkeys(rows.origin for rows in every)), None
    if every[0].pictures:
        each = [rows.require_pictures() for rows in every]

        def read() -> Iterator[Picture]:
            starts = np.cumsum([0, *map(len, every[:-1])]).tolist()
            for start, images in zip(starts, each, strict=True):
                yield from (one._replace(row=start + one.row) for one in images.read())

        pictures = Pictures(fingerprint([one.key for one in each]), sum(map(len, every)), read)
    table = pd.concat(tables, ignore_index=len({rows.origin for rows in every}) > 1)
    rows = replace(every[0], origin=origin, table=table, pictures=pictures)
    return Checks(rows, pd.concat([each.sampling for each in parts], ignore_index=True))
