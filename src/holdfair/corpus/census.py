"""The first pass, which checks and counts a corpus's rows and groups, and samples from them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from holdfair.core.attributes import MOST_GROUPS, groups_of
from holdfair.core.errors import HoldfairError, listing
from holdfair.core.values import as_categories
from holdfair.corpus.fields import Fields, Group, missing
from holdfair.corpus.reading import Block, Corpus
from holdfair.corpus.store import Parts
from holdfair.corpus.texts import Arrays, Floats, Ints, Mask, Texts, count_tokens

_MOST_CHARACTERS, _MOST_ROWS = 12_000_000, 60_000  # of a sample
_LONGEST, _CUT = 120_000, 2000  # characters of a sampled row, whole or cut


@dataclass(frozen=True)
class Counting:
    """The first pass's work on one block."""

    fields: Fields
    tokenizer: Any

    def __call__(self, block: Block) -> Arrays:
        texts, groups, present = self.fields.read(block)
        if len(texts) and self.fields.text not in present:
            raise missing(self.fields.text, block.origin, block)
        whole = texts.whole()
        codes = {group: code for code, group in enumerate(dict.fromkeys(groups))}
        return {
            "tokens": count_tokens(whole, self.tokenizer).astype(np.int32),
            "characters": np.array(
                [len(each) if body else 0 for body, each in zip(texts.bodies, whole, strict=True)],
                np.int32,
            ),
            "digest": texts.digests,
            "group": np.array([codes[group] for group in groups], np.int32),
            "groups": _as_json(list(codes)),
            "fields": _as_json(sorted(present)),
        }


def _as_json(value: object) -> Any:
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


@dataclass(frozen=True)
class Census:
    """What the first pass found."""

    corpus: Corpus
    fields: Fields
    parts: Parts
    has_text: Mask
    groups: NDArray[np.int16]
    codes: dict[Group, int]
    attributes: pd.DataFrame  # by group's name, in the order of the codes
    present: set[str]

    @classmethod
    def of(cls, corpus: Corpus, fields: Fields, parts: Parts) -> Self:
        has_text = parts.column("characters") > 0 if parts.paths else np.zeros(0, bool)
        if not has_text.any():
            raise HoldfairError(
                f"No row of {corpus.name} has any text in {fields.text!r}. Name another field with "
                "--text. In a chat, only the assistant's messages count."
            )
        spelt: dict[Group, int] = {}
        local = []
        for stored in parts.each("groups"):
            local.append([spelt.setdefault(tuple(g), len(spelt)) for g in _from_json(stored)])
            if len(spelt) > MOST_GROUPS:
                raise HoldfairError(
                    f"{listing(fields.groups)} makes over {MOST_GROUPS:,} groups, and looks like "
                    "an id or a measurement. Give --group a field with fewer values."
                )
        renamed, attributes = _named(list(spelt), fields.groups)
        pairs = zip(local, parts.each("group"), strict=True)
        groups = np.concatenate([renamed[codes][rows] for codes, rows in pairs])
        present = {name for stored in parts.each("fields") for name in _from_json(stored)}
        codes = dict(zip(spelt, renamed.tolist(), strict=True))
        return cls(corpus, fields, parts, has_text, groups, codes, attributes, present)

    def __len__(self) -> int:
        return len(self.groups)

    def require(self, names: Sequence[str]) -> None:
        if absent := [name for name in names if name not in self.present]:
            block = next(block for _, block in self.corpus.blocks(None) if len(block))
            raise missing(absent[0], self.corpus.name, block)

    def sample(self, rng: np.random.Generator) -> tuple[Ints, Texts]:
        """Whole rows, with equal chances, in random order."""
        return self._drawn(rng.random(len(self), np.float32), _MOST_CHARACTERS, _LONGEST, rng)

    def wide_sample(self, rng: np.random.Generator) -> tuple[Ints, Texts]:
        """A sample that favours small groups, and cuts long rows to make room for others."""
        total = int(self.parts.column("characters").sum(dtype=np.int64))
        room = min(max(total // 20, _MOST_CHARACTERS // 2), _MOST_CHARACTERS)
        places = rng.random(len(self), np.float32)
        places *= np.sqrt(np.bincount(self.groups)).astype(np.float32)[self.groups]
        return self._drawn(places, room, _CUT if total > room else _LONGEST, rng)

    def _drawn(
        self, places: Floats, room: int, longest: int, rng: np.random.Generator
    ) -> tuple[Ints, Texts]:
        places[~self.has_text] = np.inf
        last = min(_MOST_ROWS, int(self.has_text.sum())) - 1
        rows = np.flatnonzero(places <= np.partition(places, last)[last])
        rows = rows[np.argsort(places[rows], kind="stable")]
        sizes = self.parts.column("characters")[rows].clip(max=longest)
        rows = rng.permutation(rows[np.cumsum(sizes) <= room])
        return rows, self.texts(rows, longest)

    def texts(self, rows: Ints, characters: int) -> Texts:
        ascending, back = np.unique(rows, return_inverse=True)
        held = self.corpus.holding(ascending, self.fields.names)
        parts = [self.fields.read(block, places)[0].cut(characters) for block, places in held]
        return Texts.joined(parts).take(back)


def _from_json(stored: NDArray[np.uint8]) -> Any:
    return json.loads(stored.tobytes())


def _named(spelt: list[Group], fields: Sequence[str]) -> tuple[NDArray[np.int16], pd.DataFrame]:
    """Each spelling's group code, and the groups. `True` and `true` are one group."""
    if not fields:
        return np.zeros(1, np.int16), pd.DataFrame(index=[""])
    columns = zip(fields, zip(*spelt, strict=True), strict=True)
    attributes = pd.DataFrame({name: as_categories(values) for name, values in columns})
    groups = groups_of(attributes)
    _, firsts = np.unique(groups.codes, return_index=True)
    return groups.codes.astype(np.int16), attributes.iloc[firsts].set_axis(groups.categories)
