"""Checked rows: which training row each one is, and how it came to be checked.

That record is a table beside the rows. It has each row's inclusion `probability` and `round` if a
plan gave them, how it was `drawn` if the user said so, and its `original`: its position among the
training rows, or -1.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple, get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from holdfair.core.draws import Positions
from holdfair.core.errors import HoldfairError, counted, listing, suggestion
from holdfair.core.fingerprint import fingerprint
from holdfair.core.progress import log
from holdfair.core.split import Split
from holdfair.core.values import BLANK, as_categories, as_text, folded
from holdfair.io.column_types import read_numbers
from holdfair.io.rows import Picture, Pictures, Rows

Drawn = Literal["random", "by-class", "by-group", "chosen"]
Hashes = NDArray[np.uint64]
PROBABILITY, ROUND = "inclusion_probability", "round"
_BEYOND_CHANCE = 0.3  # of the rows that would not agree in a column if they were unrelated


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
    """Rows of the table become the table's own, with their `truth` in the column `label`."""
    found = Checks(rows, recorded(rows, drawn).assign(original=_originals(rows, train, inputs)))
    is_again = (found.sampling["original"] >= 0).to_numpy()
    is_skipped = is_again & (as_categories(rows.grouping(truth)) == BLANK)
    if is_skipped.all():
        raise HoldfairError(
            f"No row of {rows.origin} has a {truth!r} yet. Fill in the true labels."
        )
    if is_skipped.any():
        log.warning(
            f"{rows.origin}: {counted(is_skipped.sum(), 'row')} with no {truth!r} count as not "
            "checked."
        )
    rows.take(np.flatnonzero(~is_skipped)).labels(truth)  # which names a blank by its row here
    parts = []
    for ours in filter(len, (np.flatnonzero(is_again & ~is_skipped), np.flatnonzero(~is_again))):
        own, sampling = found.take(ours)
        source = train.take(sampling["original"].to_numpy()) if is_again[ours[0]] else own
        if source is not own or truth != label:
            source = source.in_memory()
            name = source.find(label) if has_column(source, label) else label
            table = source.table.assign(**{name: own.column(truth).array})
            source = replace(source, origin=rows.origin, table=table.set_axis(own.table.index))
        parts.append(Checks(source, sampling))
    return _stacked(parts)


def checks_within(train: Rows, label: str, truth: str, drawn: str) -> Checks | None:
    """The training rows that have a trusted label beside their doubtful one."""
    if not len(known := np.flatnonzero(as_categories(train.grouping(truth)) != BLANK)):
        return None
    rows = train.take(known).in_memory()
    table = rows.table.assign(**{rows.find(label): rows.column(truth).array})
    return Checks(replace(rows, table=table), recorded(rows, drawn).assign(original=known))


def together(parts: Sequence[Checks]) -> Checks:
    """A row that is listed twice counts once. If it was chosen for a reason, that stands."""
    every = _stacked(parts)
    sampling = every.sampling.reset_index(drop=True)
    twice = sampling[sampling["original"] >= 0].sort_values(
        "drawn", key=lambda drawn: drawn != "chosen", kind="stable"
    )
    repeats = twice.index[twice["original"].duplicated()]
    return every.take(np.delete(np.arange(len(sampling)), repeats)) if len(repeats) else every


def require_one_answer(parts: Sequence[Checks], label: str) -> None:
    answers = (
        pd.concat(
            pd.DataFrame(
                {
                    "row": each.sampling["original"].to_numpy(),
                    "label": np.asarray(each.rows.labels(label)),
                    "file": each.rows.origin,
                    "at": each.rows.table.index + 1,
                }
            )
            for each in parts
        )
        .query("row >= 0")
        .drop_duplicates(["row", "label"])
    )
    if len(
        twice := answers[answers.duplicated("row", keep=False)].sort_values("row", kind="stable")
    ):
        first, second = (
            f"{each.label!r} in row {each.at} of {each.file}" for each in twice[:2].itertuples()
        )
        raise HoldfairError(
            f"One row was checked twice, as {first} and as {second}. Keep one answer."
        )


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
    """Which are equal where two splits' rows have the same inputs."""
    if first.contents is None or second.contents is None:
        return first.digests, second.digests
    return first.contents, second.contents


def has_column(rows: Rows, name: str) -> bool:
    return any(name.casefold() == each.casefold() for each in rows.columns)


def recorded(rows: Rows, drawn: str) -> pd.DataFrame:
    if drawn not in ("", *get_args(Drawn)):
        raise HoldfairError(f"drawn is {drawn!r}. {suggestion(drawn, get_args(Drawn))}")
    sampling = unrecorded(len(rows), drawn)
    if not has_column(rows, PROBABILITY):
        return sampling
    chances = read_numbers(rows.column(PROBABILITY), rows.origin)[0].to_numpy(float)
    if (odd := (chances <= 0) | (chances > 1)).any():
        raise HoldfairError(
            f"Row {rows.table.index[odd.argmax()] + 1} of {rows.origin} has the {PROBABILITY} "
            f"{chances[odd][0]:g}, and it must be above 0 and at most 1. Restore the plan's value, "
            "with all of its digits."
        )
    if has_column(rows, ROUND):
        sampling["round"] = read_numbers(rows.column(ROUND), rows.origin)[0].fillna(1).to_numpy(int)
    # A row that was added to a plan by hand was not drawn by it.
    added = drawn or ("" if np.isnan(chances).all() else "chosen")
    return sampling.assign(probability=chances, drawn=np.where(np.isnan(chances), added, ""))


def _originals(rows: Rows, train: Rows, inputs: Sequence[str]) -> Positions:
    """By id. The inputs that both have must then agree, but for any rounding."""
    name, nowhere = train.layout.id, np.full(len(rows), -1)
    if not (name and has_column(rows, name)):
        return nowhere
    ours, theirs = as_text(train.column(name)), as_text(rows.column(name))
    near = pd.Series(range(len(ours)), ours)[ours.isin(theirs.dropna()).to_numpy()]
    places = near[~near.index.duplicated()].reindex(theirs, fill_value=-1).to_numpy()
    # A plan has columns of its own by these names, and shows groups as they are banded or renamed.
    respelled = [
        *train.layout.band,
        *(inputs if train.layout.rename and train.layout.group_inputs else ()),
    ]
    own = (
        [each.casefold() for each in (ROUND, "row", *respelled)]
        if has_column(rows, PROBABILITY)
        else []
    )
    shared = [each for each in inputs if has_column(rows, each) and each.casefold() not in own]
    lacking = ["the images"] if train.pictures and not rows.pictures else []
    lacking += [each for each in inputs if each not in shared and not train.pictures]
    matched = np.flatnonzero(places >= 0)
    pairs = train.take(places[matched]), rows.take(matched)
    alike = (
        {} if train.pictures or not len(matched) else {n: _alike(train, *pairs, n) for n in shared}
    )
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
    if lacking and (places < 0).any():
        raise HoldfairError(
            f"{looked_up} But the id {theirs.iloc[places.argmin()]!r} is not in {train.origin}. "
            "Correct it, or give every column."
        )
    if train.pictures and rows.pictures:
        places[matched[~_same_images(*pairs)]] = -1
    return places


def _alike(train: Rows, ours: Rows, theirs: Rows, name: str) -> tuple[NDArray[np.bool_], bool]:
    """Which pairs of rows agree in a column, and whether more do than would if unrelated."""
    kind = train.typed(name).type
    was, now = (rows.typed(name, kind).values.reset_index(drop=True) for rows in (ours, theirs))
    if kind.kind in ("category", "text"):
        was, now = (
            each.astype(object).fillna("").map(lambda v: folded(" ".join(str(v).split())))
            for each in (was, now)
        )

    def agree(was: pd.Series) -> NDArray[np.bool_]:
        if kind.kind in ("category", "text"):
            return was.to_numpy() == now.to_numpy()
        # A spreadsheet keeps the digits that it shows, and may drop a date's time of day.
        digits = next((d for d in range(8) if np.allclose(now, now.round(d), 1e-12, 0, True)), 8)
        step = (
            10.0**-digits * (0.5001 if kind.kind == "number" else 1) + (kind.kind == "date") / 1440
        )
        return np.isclose(was, now, 1e-5 * (kind.kind == "number"), step, equal_nan=True)

    found, by_chance = agree(was), agree(pd.Series(np.roll(was, len(was) // 2))).mean()
    return found, bool(
        found.mean() - by_chance > max(_BEYOND_CHANCE * (1 - by_chance), 2 / len(was) ** 0.5)
    )


def _same_images(ours: Rows, theirs: Rows) -> NDArray[np.bool_]:
    from holdfair.io.pixels import choose_shape, decode

    if not len(ours):
        return np.zeros(0, bool)
    shape = choose_shape(ours.require_pictures(), None, 64)
    return np.equal(*(decode(each.require_pictures(), shape)[1] for each in (ours, theirs)))


def _stacked(parts: Sequence[Checks]) -> Checks:
    """With the columns that all of them have, as the first spells them."""
    if len(parts) == 1:
        return parts[0]
    every = [each.rows.in_memory() for each in parts]
    names = [name for name in every[0].columns if all(has_column(rows, name) for rows in every)]
    tables = [rows.table[[*map(rows.find, names)]].set_axis(names, axis=1) for rows in every]
    origin, pictures = " and ".join(dict.fromkeys(rows.origin for rows in every)), None
    if every[0].pictures:
        each = [rows.require_pictures() for rows in every]

        def read() -> Iterator[Picture]:
            for start, images in zip(
                np.cumsum([0, *map(len, every[:-1])]).tolist(), each, strict=True
            ):
                yield from (one._replace(row=start + one.row) for one in images.read())

        pictures = Pictures(fingerprint([one.key for one in each]), sum(map(len, every)), read)
    table = pd.concat(tables, ignore_index=len({rows.origin for rows in every}) > 1)
    rows = replace(every[0], origin=origin, table=table, pictures=pictures)
    return Checks(rows, pd.concat([each.sampling for each in parts], ignore_index=True))
