"""What a reader who stops at the first screen should know."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any, Self

_LISTS = "reasons", "affected", "actions"


class Tone(Enum):
    """From the gravest down. Each has a sign and words, so that colour is never the only cue."""

    PROBLEM = "▲ Needs attention"
    UNCLEAR = "◆ Not settled"
    CLEAR = "● No problem found"


@dataclass(frozen=True)
class Verdict:
    """A `headline`, the `reasons` for it, who is `affected`, and the `actions` to take.

    It claims no more than the intervals support. In JSON, its `tone` is `problem`, `unclear` or
    `clear`.
    """

    tone: Tone
    headline: str
    reasons: Sequence[str] = ()
    affected: Sequence[str] = ()
    actions: Sequence[str] = ()

    @classmethod
    def combined(cls, parts: Sequence[Self]) -> Self:
        """One verdict, led by the gravest part. It also names the others that are not clear."""
        first, *others = ranked = sorted(parts, key=lambda part: list(Tone).index(part.tone))
        also = " ".join(part.headline for part in others if part.tone is not Tone.CLEAR)
        return cls(
            first.tone,
            first.headline,
            [*first.reasons, *filter(None, [also]), *(line for p in others for line in p.reasons)],
            [line for part in ranked for line in part.affected],
            [
                line
                for part in ranked
                if part is first or part.tone is not Tone.CLEAR
                for line in part.actions
            ],
        )

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        return cls(
            Tone[stored["tone"].upper()], stored["headline"], *map(stored.__getitem__, _LISTS)
        )

    def to_dict(self) -> dict[str, Any]:
        """Ready for JSON."""
        lists = {name: list(getattr(self, name)) for name in _LISTS}
        return {"tone": self.tone.name.lower(), "headline": self.headline, **lists}

    def led_by(self, reason: str, action: str) -> Self:
        return replace(self, reasons=[reason, *self.reasons], actions=[action, *self.actions])

    def with_caution(self, reason: str, action: str) -> Self:
        """Add a reason and an action, and lower an all-clear to `UNCLEAR`."""
        tone = Tone.UNCLEAR if self.tone is Tone.CLEAR else self.tone
        return replace(self, tone=tone).led_by(reason, action)
