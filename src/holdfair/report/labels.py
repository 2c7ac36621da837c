"""Users' names, made fit for a sentence or a chart. Tables give them in full."""

import textwrap
from unicodedata import east_asian_width

_JOINERS = "\u200c\u200d"  # unprintable, yet part of Persian and Indic spelling


def shortened(name: object, most: int) -> str:
    """On one line, and cut in the middle, since long names often differ only at the end."""
    shown = "".join(c if c.isprintable() or c in _JOINERS else " " for c in str(name))
    text = " ".join(shown.split())
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-((most - 1) // 2) :]}"


def fitted(name: object, ems: float, lines: int = 2) -> str:
    """Wrapped, and if need be shortened, to about this many font sizes across."""
    text = shortened(name, 200)
    if not text:
        return text
    across = max(4, int(ems * len(text) / sum(map(_ems, text))))
    if len(wrapped := textwrap.wrap(text, across)) > lines:
        text = shortened(text, across * lines)
        wrapped = [text[start : start + across] for start in range(0, len(text), across)]
    return "\n".join(wrapped)


def _ems(character: str) -> float:
    if east_asian_width(character) in "WF" or character in "MWmw@%":
        return 1.0
    return 0.72 if character.isupper() else 0.58
