"""A report's content, before it is laid out for a terminal or a browser."""

from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from typing import TYPE_CHECKING, Self

from holdfair.core.verdict import Verdict

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from PIL.Image import Image

_MOST_ROWS, _LEADING_ROWS = 25, 10
typed_command = ContextVar("typed_command", default="")  # what the user typed, for pages


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    text_columns: int = 1  # the rest hold numbers
    detail: bool = False  # folded away in a browser, and left out of the terminal
    ranked: bool = False  # the first rows matter most, so a long table may fold the rest

    @classmethod
    def ranking(
        cls, title: str, columns: Mapping[str, Sequence[str]], note: str = "", text_columns: int = 1
    ) -> Self:
        rows = list(zip(*columns.values(), strict=True))
        return cls(title, list(columns), rows, note, text_columns, ranked=True)

    @property
    def unfolded(self) -> int:
        return _LEADING_ROWS if self.ranked and len(self.rows) > _MOST_ROWS else len(self.rows)


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    draw: Callable[[], "Figure"]  # not called for the terminal


@dataclass(frozen=True)
class Gallery:
    title: str
    caption: str
    load: Callable[[], Mapping[str, "Image"]]  # by name; not called for the terminal


Evidence = Table | Chart | Gallery


@dataclass(frozen=True)
class Section:
    title: str
    findings: Sequence[str] = ()
    evidence: Sequence[Evidence] = ()

    @property
    def main_tables(self) -> list[Table]:
        return [part for part in self.evidence if isinstance(part, Table) and not part.detail]

    def folded(self) -> Self:
        """A copy that drops charts and galleries, and collapses every table."""
        tables = [replace(part, detail=True) for part in self.evidence if isinstance(part, Table)]
        return replace(self, evidence=tables)


@dataclass(frozen=True)
class Page:
    title: str
    sections: Sequence[Section]
    verdict: Verdict | None = None
    commands: Sequence[str] = ()  # to reproduce the result
    provenance: Mapping[str, str] = field(default_factory=dict)
    introduction: str = ""
    # Questions and their answers, which stand under the verdict.
    story: Mapping[str, Sequence[str]] = field(default_factory=dict)


def release() -> dict[str, str]:
    return {"Version": f"holdfair {version('holdfair')}"}
