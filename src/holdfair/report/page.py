"""A report's content, before it is laid out for a terminal or a browser."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    text_columns: int = 1  # the rest hold numbers
    detail: bool = False  # folded away in a browser, and left out of the terminal


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    draw: Callable[[], "Figure"]  # not called for the terminal


@dataclass(frozen=True)
class Section:
    title: str
    findings: Sequence[str] = ()
    evidence: Sequence[Table | Chart] = ()


@dataclass(frozen=True)
class Page:
    title: str
    sections: Sequence[Section]
    introduction: str = ""
    glossary: dict[str, str] = field(default_factory=dict)
    provenance: dict[str, str] = field(default_factory=dict)
