"""What a selection kept of each group, its verdict on that, and how both are counted."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from holdfair.core.draws import SHORT_BELOW
from holdfair.core.errors import counted
from holdfair.core.formats import VERSIONS
from holdfair.core.verdict import Tone, Verdict
from holdfair.corpus import choosing
from holdfair.corpus.choosing import PASSING, Candidates
from holdfair.corpus.quality_filter import REASONS
from holdfair.corpus.texts import Floats, Mask, well_formed
from holdfair.metrics.estimates import Shown
from holdfair.metrics.wording import SMALL, leading, named, number, quoted, shortened

_FEWEST_DUE = 5  # rows; a smaller share can be missed by chance
_EXAMPLES, _EXAMPLE_CHARACTERS, _MOST_GROUPS_SHOWN = 2, 160, 60

# Why a row is dropped, and the share of the corpus from which such a drop fails the check. It is
# low for what good text of an unknown kind often shows, and higher for what is nearly always junk.
_SUSPECT, _PLAIN = 0.03, 0.2
_NAMED, _FEWEST_NAMED = 0.01, 10  # a share and a number of rows, from which a drop is listed
DROPS = {
    "empty": ("no text", _SUSPECT),
    "letter_order": ("letters in no usual order", _PLAIN),
    "symbols": ("too many digits and symbols", _SUSPECT),
    "boilerplate": ("phrases that many rows have", _SUSPECT),
    "repeats": ("text that repeats itself", _PLAIN),
    "spelling": ("spelling unlike that of similar rows", _SUSPECT),
    "word_order": ("words in no usual order", _PLAIN),
    "copy": ("the same text as another row, or nearly", _PLAIN),
    "overlap": ("text from the evaluation set", _PLAIN),
}


@dataclass(frozen=True)
class KeptGroup:
    """One group's rows that have text. A sound row shows no sign of junk, and is no copy.

    `kept_share` is the group's share of what was kept, and `target_share` what it should be.
    Both are in tokens if the budget is, and otherwise in rows.
    """

    group: str
    rows: int
    sound_rows: int
    holdout_rows: int
    kept_rows: int
    kept_sound_rows: int
    tokens: int
    kept_tokens: int
    kept_share: float
    target_share: float


@dataclass(frozen=True)
class Example:
    row: int
    group: str
    kept: bool
    doubt: str | None
    text: str


@dataclass(frozen=True, eq=False)
class Selection(Shown):
    """The positions of the `kept` rows, in order, and what that leaves of each of the `groups`.

    Of the corpus's `rows`, the `empty_rows` have no text and are never kept. `to_dict` also has
    the reasons why rows were doubted, and examples.
    """

    kept: NDArray[np.int64] = field(repr=False)
    groups: tuple[KeptGroup, ...] = field(repr=False)
    rows: int
    empty_rows: int
    notes: tuple[str, ...]
    _doubted: Mapping[str, Mapping[str, int]] = field(repr=False)
    _examples: tuple[Example, ...] = field(repr=False)
    _settings: Mapping[str, Any] = field(repr=False)

    @property
    def passed(self) -> bool:
        """Whether `--check` would pass."""
        return self.verdict.tone is not Tone.PROBLEM

    @property
    def verdict(self) -> Verdict:
        """Whether a group is starved, rows are dropped in bulk, or junk is kept."""
        parts = [self._starved(), self._leaked(), self._junk(), self._dropped_in_bulk()]
        parts += [self._doubted_whole(), self._exhausted()]
        kept = f"{len(self.kept):,} of {counted(self.rows, 'row')} are kept."
        clear = Verdict(
            Tone.CLEAR, "No group is shown to be starved, and little that is kept looks like junk."
        )
        verdict = Verdict.combined([part for part in parts if part] or [clear])
        dropped = [
            f"{rows:,} rows ({rows / self.rows:.0%}) are dropped for having {DROPS[reason][0]}."
            for reason, rows in self._bulk().items()
        ]
        return replace(
            verdict,
            reasons=[*verdict.reasons, kept],
            affected=[*verdict.affected, *dropped],
            actions=[*dict.fromkeys(verdict.actions)],
        )

    def to_frame(self) -> pd.DataFrame:
        """One row for each group."""
        return pd.DataFrame(map(asdict, self.groups))

    def to_dict(self) -> dict[str, Any]:
        """What `holdfair select --json` prints."""
        return {
            "format": VERSIONS["selection"],
            "passed": self.passed,
            "verdict": self.verdict.to_dict(),
            "settings": dict(self._settings),
            "rows": self.rows,
            "empty_rows": self.empty_rows,
            "kept_rows": len(self.kept),
            "kept_tokens": sum(group.kept_tokens for group in self.groups),
            "groups": [asdict(group) for group in self.groups],
            "doubted": dict(self._doubted),
            "examples": [asdict(example) for example in self._examples],
            "notes": list(self.notes),
        }

    def _headlines(self) -> list[str]:
        return [self.verdict.headline, *self.verdict.reasons, *self.notes]

    def _short(self) -> list[KeptGroup]:
        """The groups with under half of their target, if they are due enough rows to tell."""
        in_tokens = self._settings["unit"] == "tokens"
        tokens = sum(group.kept_tokens for group in self.groups)

        def due(group: KeptGroup) -> float:
            rows = tokens * group.rows / max(group.tokens, 1) if in_tokens else len(self.kept)
            return group.target_share * rows

        short = [g for g in self.groups if g.kept_share < SHORT_BELOW * g.target_share]
        short.sort(key=lambda group: group.kept_share / group.target_share)
        return [group for group in short if due(group) >= _FEWEST_DUE]

    def _starved(self) -> Verdict | None:
        if not (starved := [g for g in self._short() if not _is_exhausted(g)]):
            return None
        return Verdict(
            Tone.PROBLEM,
            f"Less than half of the target share goes to {_names(starved)}.",
            affected=leading([_against_target(group) for group in starved]),
            actions=["Give a larger budget." if self._settings["repair"] == "auto" else _REPAIR],
        )

    def _exhausted(self) -> Verdict | None:
        if not (exhausted := [g for g in self._short() if _is_exhausted(g)]):
            return None
        return Verdict(
            Tone.UNCLEAR,
            f"There are too few sound rows of {_names(exhausted)} to meet the target.",
            affected=leading([_against_target(group) for group in exhausted]),
            actions=["Find more text of those groups, or keep less."],
        )

    def _bulk(self) -> dict[str, int]:
        """The rows dropped for each reason that drops many, the most first."""
        dropped = {name: each["rows"] - each["kept_rows"] for name, each in self._doubted.items()}
        ranked = Counter(dropped | {"empty": self.empty_rows}).most_common()
        least = max(_NAMED * self.rows, _FEWEST_NAMED)
        return {reason: rows for reason, rows in ranked if rows >= least}

    def _dropped_in_bulk(self) -> Verdict | None:
        unsettled = {
            reason: rows
            for reason, rows in self._bulk().items()
            if rows >= DROPS[reason][1] * self.rows and reason not in self._settings["junk"]
        }
        if not unsettled:
            return None
        flags = " ".join(f"--junk {reason}" for reason in unsettled)
        return Verdict(
            Tone.PROBLEM,
            f"{counted(sum(unsettled.values()), 'row')} are dropped in bulk, and may be good text.",
            [f"They have {', or '.join(DROPS[reason][0] for reason in unsettled)}."],
            actions=[
                _NAME_TEXT if [*unsettled] == ["empty"] else _TRUST,
                f"If they should go, say so with {flags}.",
            ],
        )

    def _leaked(self) -> Verdict | None:
        """A verdict if kept rows overlap the evaluation set, which only a --subset allows."""
        if not (rows := self._doubted["overlap"]["kept_rows"]):
            return None
        headline = f"The evaluation set overlaps {counted(rows, 'kept row')}."
        return Verdict(Tone.PROBLEM, headline, actions=["Select again, with --exclude."])

    def _junk(self) -> Verdict | None:
        share = 1 - sum(group.kept_sound_rows for group in self.groups) / len(self.kept)
        if share <= SMALL:
            return None
        sound = sum(group.sound_rows for group in self.groups)
        actions = [f"Keep at most {counted(sound, 'row')}, as no more are sound."]
        if sound >= len(self.kept):
            is_repaired = self._settings["repair"] == "auto"
            actions = [] if is_repaired else [_REPAIR]
        return Verdict(
            Tone.PROBLEM,
            f"{number(share, digits=0)}% of the kept rows look like junk or copies.",
            actions=[*actions, _TRUST],
        )

    def _doubted_whole(self) -> Verdict | None:
        """Junk falls into the nearest cluster, so clusters are only judged together."""
        if not self._settings["group"]:
            sound, rows = sum(g.sound_rows for g in self.groups), self.rows - self.empty_rows
            headline = "Most of the corpus looks like junk or copies."
            return Verdict(Tone.UNCLEAR, headline, actions=[_TRUST]) if 2 * sound < rows else None
        doubted = [
            g for g in self.groups if 2 * g.sound_rows < g.rows >= _FEWEST_DUE and g.target_share
        ]
        if not doubted:
            return None
        lines = [
            f"Of the {g.rows:,} rows of {quoted(g.group)}, {g.sound_rows:,} look sound, and "
            f"{g.kept_rows:,} are kept."
            for g in doubted
        ]
        return Verdict(
            Tone.UNCLEAR,
            f"Most rows of {_names(doubted)} look like junk or copies.",
            affected=leading(lines),
            actions=[_TRUST, "To drop a whole group, give it a share of 0 with --target."],
        )


_REPAIR = "Select with --repair auto, which gives each group its share and takes sound rows first."
_TRUST = (
    "Read the examples of doubted rows. If they are good, give them a --group of their own, and "
    "add some like them to the holdout."
)
_NAME_TEXT = "If those rows have their text in another field, move it to the one that --text names."


def _is_exhausted(group: KeptGroup) -> bool:
    return group.kept_sound_rows >= 0.9 * group.sound_rows


def _names(groups: list[KeptGroup]) -> str:
    return named("", [group.group for group in groups])


def _against_target(group: KeptGroup) -> str:
    return (
        f"{quoted(group.group)} has {number(group.kept_share)}% of what is kept, for a target of "
        f"{number(group.target_share)}%: {group.kept_sound_rows:,} of its "
        f"{counted(group.sound_rows, 'sound row')}."
    )


def summarise(
    candidates: Candidates,
    kept: Mask,
    shares: Floats,
    trusted: Floats,
    notes: Sequence[str],
    settings: Mapping[str, Any],
    rng: np.random.Generator,
) -> Selection:
    """Count what was `kept`. `shares` and `trusted` give each group's target and holdout rows."""
    return Selection(
        np.flatnonzero(kept),
        tuple(_kept_groups(candidates, kept, shares, trusted)),
        len(kept),
        int((~candidates.census.has_text).sum()),
        tuple(notes),
        _reasons(candidates, kept),
        tuple(_draw_examples(candidates, kept, shares, rng) if settings["examples"] else ()),
        settings,
    )


def _kept_groups(
    candidates: Candidates, kept: Mask, shares: Floats, trusted: Floats
) -> list[KeptGroup]:
    has_text, is_passing = candidates.census.has_text, candidates.is_passing
    ones, tokens = np.ones(len(kept), np.int8), candidates.census.parts.column("tokens")
    amounts = {
        "rows": (ones, has_text),
        "sound_rows": (ones, is_passing),
        "kept_rows": (ones, kept),
        "kept_sound_rows": (ones, kept & is_passing),
        "tokens": (tokens, has_text),
        "kept_tokens": (tokens, kept),
    }
    counts = {
        name: choosing.totals(candidates.groups, *each, len(shares))
        for name, each in amounts.items()
    }
    spent = candidates.spent(kept)
    return [
        KeptGroup(
            group=name,
            holdout_rows=round(trusted[code]),
            kept_share=float(spent[code] / spent.sum()),
            target_share=float(shares[code]),
            **{key: int(values[code]) for key, values in counts.items()},
        )
        for code, name in enumerate(candidates.attributes.index)
        if counts["rows"][code]
    ]


def _reasons(candidates: Candidates, kept: Mask) -> dict[str, dict[str, int]]:
    reasons, size = candidates.reasons, len(REASONS)
    is_doubted = (reasons != PASSING) & candidates.census.has_text
    rows, taken = (np.bincount(reasons[is_doubted & each], minlength=size) for each in (True, kept))
    return {
        name: {"rows": int(rows[at]), "kept_rows": int(taken[at])}
        for at, name in enumerate(REASONS)
    }


def _draw_examples(
    candidates: Candidates, kept: Mask, shares: Floats, rng: np.random.Generator
) -> list[Example]:
    """Kept and dropped rows of the largest and the most starved groups, and rows for each doubt."""
    spent, has_text = candidates.spent(kept), candidates.census.has_text
    starved = np.argsort(spent / np.maximum(shares, 1e-12), kind="stable")
    shown = {*starved[: _MOST_GROUPS_SHOWN // 2], *np.argsort(-shares)[: _MOST_GROUPS_SHOWN // 2]}
    is_usual = candidates.is_passing if not candidates.census.fields.groups else has_text

    def drawn(rows: np.ndarray) -> list[int]:
        return rng.choice(rows, min(len(rows), _EXAMPLES), replace=False).tolist()

    chosen: set[int] = set()
    for group, rows in choosing.members(candidates.groups):
        if group in shown:
            chosen.update(drawn(rows[kept[rows]]), drawn(rows[~kept[rows] & is_usual[rows]]))
    for reason in range(len(REASONS)):
        chosen.update(drawn(np.flatnonzero((candidates.reasons == reason) & has_text)))
    rows = np.array(sorted(chosen), np.int64)
    texts = candidates.census.texts(rows, 10 * _EXAMPLE_CHARACTERS).bodies
    return [
        Example(
            row=row,
            group=candidates.attributes.index[candidates.groups[row]],
            kept=bool(kept[row]),
            doubt=None if candidates.reasons[row] == PASSING else REASONS[candidates.reasons[row]],
            text=shortened(well_formed(text), _EXAMPLE_CHARACTERS),
        )
        for row, text in zip(rows.tolist(), texts, strict=True)
    ]
