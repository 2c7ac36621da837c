"""Numbers as people read them. Rates are shown in percent, and their differences in points."""

from collections.abc import Mapping, Sequence
from math import isnan
from typing import Any

from holdfair.metrics.seeds import Mean

UNDEFINED = "n/a"

METRIC_NAMES = {"tprd": "TPRD", "max_fnr": "maxFNR", "accuracy": "Accuracy", "fpr_gap": "FPR gap"}

RATE_GLOSSARY = {
    "Holdout": "A small, trusted set of rows that steers training. It is not the test set.",
    "TPR": "True positive rate, or recall: the share of a group's positive rows that the model "
    "finds. With more than two classes, the share of the group's rows that it gets right.",
    "FPR": "False positive rate: the share of a group's negative rows that the model flags.",
    "TPRD": "The best group's TPR minus the worst group's. Lower is fairer.",
    "maxFNR": "The share of its positive rows that the worst group loses: 100 minus its TPR.",
    "Noise floor": "The gap that chance alone would give groups of these sizes if the model "
    "treated them all alike. A gap near its floor is no evidence of unfairness.",
}


def number(value: float | None, scale: float = 100, digits: int = 1, sign: str = "") -> str:
    return UNDEFINED if value is None or isnan(value) else f"{value * scale:{sign}.{digits}f}"


def with_interval(estimate: Mapping[str, Any], scale: float = 100, digits: int = 1) -> str:
    """`80.0 (74.0 to 85.0)`"""
    value, low, high = (number(estimate[part], scale, digits) for part in ("value", "low", "high"))
    return value if UNDEFINED in (value, low) else f"{value} ({low} to {high})"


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
        low, high = (
            number(end, scale, digits) for end in sorted(map(abs, (change.low, change.high)))
        )
        return f"{subject} {verb} {size}{unit} ({low} to {high})"
    value, low, high = (
        number(v, scale, digits, "+") for v in (change.value, change.low, change.high)
    )
    return f"{subject} showed no clear change ({value}{unit}, {low} to {high})"


def series(items: Sequence[str]) -> str:
    """`a, b and c`"""
    return " and ".join([", ".join(items[:-1]), items[-1]] if len(items) > 1 else items)
