"""Numbers and names as people read them. Rates are in percent, and differences in points."""

from collections.abc import Mapping, Sequence
from math import isnan
from typing import Any

from holdfair.metrics.estimates import Estimate, Mean

UNDEFINED = "n/a"
_JOINERS = "\u200c\u200d"  # unprintable, yet part of Persian and Indic spelling

MOST_NAMED = 5
SMALL = 0.05  # a verdict is clear only if the intervals rule out a larger gap

METRIC_NAMES = {
    "accuracy": "Accuracy",
    "tprd": "Gap in recall (TPRD)",
    "max_fnr": "Worst miss rate (maxFNR)",
    "fpr_gap": "Gap in false positives",
}
RATE_NAMES = {"accuracy": "accuracy", "tpr": "recall", "fpr": "false positive rate"}
RATE_HEADINGS = {"tpr": "Recall (%)", "fpr": "False positives (%)"}


def number(value: float | None, scale: float = 100, digits: int = 1, sign: str = "") -> str:
    if value is None or isnan(value):
        return UNDEFINED
    rounded = round(value * scale, digits)
    return f"{rounded:{sign if rounded else ''}z.{digits}f}"


def with_interval(
    estimate: Mapping[str, Any], scale: float = 100, digits: int = 1, sign: str = ""
) -> str:
    """`80.0 (74.0 to 85.0)`"""
    value, low, high = (number(estimate[k], scale, digits, sign) for k in ("value", "low", "high"))
    return value if UNDEFINED in (value, low) else f"{value} ({low} to {high})"


def likely(estimate: Mapping[str, Any], what: str) -> str:
    """`80.0% of the rows (likely 74.0% to 85.0%)`"""
    value, low, high = (number(estimate[part]) for part in ("value", "low", "high"))
    return f"{value}% of {what} (likely {low}% to {high}%)"


def with_error(mean: Mean, scale: float = 100, digits: int = 1) -> str:
    """`80.0 ± 0.3`"""
    value, error = number(mean.value, scale, digits), number(mean.error, scale, digits)
    return value if error == UNDEFINED else f"{value} ± {error}"


def moved(
    subject: str, change: Mean, scale: float = 100, digits: int = 1, unit: str = " points"
) -> str:
    """`TPRD rose 19.1 points (17.0 to 21.2)`. A change that chance could explain says so."""
    if isnan(change.value):
        return f"{subject} could not be compared"
    if change.value == 0:
        return f"{subject} did not change"
    size = number(abs(change.value), scale, digits)
    verb = "rose" if change.value > 0 else "fell"
    if change.seeds < 2:
        return f"{subject} {verb} {size}{unit} (one seed)"
    if change.is_resolved:
        ends = sorted([abs(change.low), abs(change.high)])
        low, high = (number(end, scale, digits) for end in ends)
        return f"{subject} {verb} {size}{unit} ({low} to {high})"
    figures = change.value, change.low, change.high
    value, low, high = (number(figure, scale, digits, "+") for figure in figures)
    return f"{subject} showed no clear change ({value}{unit}, {low} to {high})"


def shortened(name: object, most: int) -> str:
    """On one line, and cut in the middle, since long names often differ only at the end."""
    shown = "".join(c if c.isprintable() or c in _JOINERS else " " for c in str(name))
    text = " ".join(shown.split())
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-((most - 1) // 2) :]}"


def signed(estimate: Estimate) -> str:
    """`+4.8 (-0.1 to +9.6)`"""
    return with_interval(vars(estimate), sign="+")


def quoted(name: object) -> str:
    return f"'{shortened(name, 50)}'"


def named(attribute: str, groups: Sequence[str]) -> str:
    """`digit '3', '5' and '8'`"""
    names = [quoted(group) for group in groups[:MOST_NAMED]]
    rest = [f"{len(groups) - MOST_NAMED:,} more"] if len(groups) > MOST_NAMED else []
    return f"{shortened(attribute, 50)} {series(names + rest)}".strip()


def leading(lines: Sequence[str], most: int = MOST_NAMED) -> list[str]:
    """The first few findings, and a count of the rest."""
    rest = [f"The tables show {len(lines) - most:,} more like this."] if len(lines) > most else []
    return [*lines[:most], *rest]


def sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:]}."


def series(items: Sequence[str]) -> str:
    """`a, b and c`"""
    return " and ".join([", ".join(items[:-1]), items[-1]] if len(items) > 1 else items)
