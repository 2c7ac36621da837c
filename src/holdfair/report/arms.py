"""Naming a study's arms."""

from holdfair.results.grid import Grid
from holdfair.results.study import Arm


def holdout_name(grid: Grid, arm: Arm) -> str:
    """For a table's holdout column. The guide is named only to tell arms apart."""
    peers = {other.guide for other in grid.runs if (other.holdout is None) == (arm.holdout is None)}
    detail = arm.variant or (arm.guide if len(peers) > 1 else "")
    return (arm.holdout or "none") + (f", {detail}" if detail else "")


def arm_name(grid: Grid, arm: Arm) -> str:
    name = holdout_name(grid, arm)
    return name.replace("none", "no holdout", 1) if arm.holdout is None else f"{name} holdout"
