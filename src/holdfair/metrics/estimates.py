"""Values with their 95% intervals, and results as JSON, as data frames and in notebooks."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, is_dataclass
from html import escape
from math import isfinite, nan
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import betaincinv, stdtrit

from holdfair.core.errors import HoldfairError

Floats = NDArray[np.float64]
Floats32 = NDArray[np.float32]
Integers = NDArray[np.int64]

ALPHA = 0.05
IF_KNOWN = {"if_known": True}  # marks a field that JSON and frames leave out when it is None
_MOST_ROWS = 60


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% interval. What is undefined is NaN here, and null in JSON."""

    value: float = nan
    low: float = nan
    high: float = nan

    def to_dict(self) -> dict[str, Any]:
        """`value`, `low` and `high`, ready for JSON."""
        return as_json(self)

    def __format__(self, spec: str) -> str:
        """The format `%` gives `80.0% (74.0% to 85.0%)`."""
        if spec != "%":
            return super().__format__(spec)
        parts = f"{self.value:.1%} ({self.low:.1%} to {self.high:.1%})"
        return parts if isfinite(self.value) else "undefined"


def exact_interval(hits: ArrayLike, rows: ArrayLike, alpha: float = ALPHA) -> tuple[Floats, Floats]:
    """Clopper-Pearson bounds `(low, high)`, with `alpha / 2` in each tail. No rows give NaN."""
    hits, rows = np.asarray(hits, dtype=float), np.asarray(rows, dtype=float)
    misses = rows - hits
    if (hits < 0).any() or (misses < 0).any():
        raise HoldfairError("Hits must lie between 0 and the number of rows. Pass hits first.")
    low = np.where(hits > 0, betaincinv(hits, misses + 1, alpha / 2), 0)
    high = np.where(misses > 0, 1 - betaincinv(misses, hits + 1, alpha / 2), 1)
    return np.where(rows > 0, low, nan), np.where(rows > 0, high, nan)


def rates(hits: ArrayLike, rows: ArrayLike) -> list[Estimate]:
    """Each `hits / rows` with its exact interval."""
    with np.errstate(invalid="ignore"):
        return estimates(np.divide(hits, rows), *exact_interval(hits, rows))


def estimates(values: ArrayLike, lows: ArrayLike, highs: ArrayLike) -> list[Estimate]:
    return [Estimate(*row) for row in np.column_stack([values, lows, highs]).tolist()]


def as_json(value: Any) -> Any:
    """Results as the plain values that strict JSON allows."""
    if isinstance(value, float):  # which most are
        return float(value) if isfinite(value) else None
    if is_dataclass(value):
        value = shown_fields(value)
    if isinstance(value, dict):
        return {key: as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    return as_json(value.item()) if isinstance(value, np.generic) else value


def shown_fields(result: Any) -> dict[str, Any]:
    values = ((each, getattr(result, each.name)) for each in fields(result))
    return {f.name: v for f, v in values if v is not None or "if_known" not in f.metadata}


def as_frame(records: Iterable[dict[str, Any]]) -> pd.DataFrame:
    """An estimate such as `tpr` gives the columns `tpr`, `tpr_low` and `tpr_high`."""
    frame = pd.json_normalize(list(records), sep="_")
    frame = frame[sorted(frame, key="expected".__eq__)]  # last, to keep the others' places
    return frame.rename(columns=lambda name: name.removesuffix("_value"))


@dataclass(frozen=True)
class Mean(Estimate):
    """A mean over seeds, with Student's 95% interval. One seed gives no interval."""

    error: float = nan
    seeds: int = 0

    @classmethod
    def of(cls, figures: Iterable[float | None]) -> Self:
        values = np.array(list(figures), dtype=float)
        values = values[~np.isnan(values)]
        if len(values) < 2:
            return cls(value=float(values[0]) if len(values) else nan, seeds=len(values))
        value, error = float(values.mean()), float(values.std(ddof=1) / np.sqrt(len(values)))
        margin = error * float(stdtrit(len(values) - 1, 1 - ALPHA / 2))
        return cls(value, value - margin, value + margin, error, len(values))

    @classmethod
    def of_change(cls, before: Mapping[int, float], after: Mapping[int, float]) -> Self:
        """Paired by seed, which takes out the noise that two arms share."""
        return cls.of(after[seed] - before[seed] for seed in before if seed in after)

    @property
    def is_resolved(self) -> bool:
        """Whether the interval leaves out zero."""
        return self.low > 0 or self.high < 0


class Shown(ABC):
    @abstractmethod
    def to_frame(self) -> pd.DataFrame: ...

    @abstractmethod
    def to_dict(self) -> dict[str, Any]: ...

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=1, allow_nan=False)

    @abstractmethod
    def _headlines(self) -> list[str]: ...

    def _repr_html_(self) -> str:
        table = self.to_frame().to_html(max_rows=_MOST_ROWS, float_format="{:.3f}".format, border=0)
        return "".join(f"<p>{escape(line)}</p>" for line in self._headlines()) + table
