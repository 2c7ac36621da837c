"""Rates by group and the gaps between them, each with an interval.

The generative metrics are imported by module: `distances`, `shares` and `generative`.
"""

from holdfair.metrics.breakdown import Breakdown, Cell, Group
from holdfair.metrics.classes import positive_class
from holdfair.metrics.classification import GroupMetrics, group_metrics
from holdfair.metrics.estimates import Estimate, exact_interval
from holdfair.metrics.gaps import Gap, highest_rate, rate_gap

__all__ = [
    "Breakdown",
    "Cell",
    "Estimate",
    "Gap",
    "Group",
    "GroupMetrics",
    "exact_interval",
    "group_metrics",
    "highest_rate",
    "positive_class",
    "rate_gap",
]
