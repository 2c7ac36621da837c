"""The registry of guides. It imports no guide until one is asked for, so it needs no torch."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from holdfair.core.errors import HoldfairError, suggestion

if TYPE_CHECKING:
    from holdfair.guided.guides.base import Guide

_ENTRY_POINTS = "holdfair.guides"
_REFERENCE = "reference_model", "reference_criterion"
_REPAIRED = "repair", *_REFERENCE
_SELECTING = *_REPAIRED, "keep"
_SCORING = "scoring", "scoring_chunk"
_WEIGHTS = "repair", "match_groups"

# Each guide's class, then the settings that it reads.
SHIPPED = {
    "uniform": ("guided.guides.baselines:Uniform",),
    "pooled": ("guided.guides.baselines:Pooled",),
    "balanced": ("guided.guides.baselines:Balanced",),
    "group-dro": ("guided.guides.baselines:GroupDro", "strength"),
    "rho-loss": ("guided.guides.rho_loss:RhoLoss", *_SELECTING, *_SCORING, "steer"),
    "reducr": ("guided.guides.reducr:Reducr", *_SELECTING, "strength"),
    "reweight": ("guided.guides.reweight:Reweight", *_REPAIRED, "strength"),
    "forml": ("guided.guides.forml:Forml", *_REPAIRED, "strength"),
    "divdis": ("guided.guides.divdis:DivDis", *_REPAIRED, "strength"),
    "relabel": ("guided.guides.relabel:Relabel", *_REFERENCE),
    "best": ("guided.guides.relabel:Best", *_REFERENCE),
    "fairgen": ("generation.fairgen:FairGen", *_WEIGHTS, "sharpen", "flatten", "clip"),
    "tiw": ("generation.tiw:TimeWeighting", *_WEIGHTS),
}


def settings_read_by(guide_name: str) -> tuple[str, ...]:
    """The settings that a guide reads, beside those that the run's models declare.

    A guide from another package is taken to read every setting that a shipped one does.
    """
    if guide_name in SHIPPED:
        return SHIPPED[guide_name][1:]
    return tuple(dict.fromkeys(name for _, *names in SHIPPED.values() for name in names))


def shipped_guides() -> dict[str, type["Guide"]]:
    return {name: guide_named(name) for name in SHIPPED}


def guide_named(name: str) -> type["Guide"]:
    """A shipped guide, or one that an installed package lists as an entry point."""
    if name in SHIPPED:
        return resolve_name(f"holdfair.{SHIPPED[name][0]}")
    from importlib.metadata import entry_points

    installed = entry_points(group=_ENTRY_POINTS)
    if name not in installed.names:
        known = [*SHIPPED, *sorted(installed.names)]
        raise HoldfairError(f"Unknown guide {name!r}. {suggestion(name, known)}")
    guide, base = installed[name].load(), resolve_name(f"{__name__}.base:Guide")
    if not (isinstance(guide, type) and issubclass(guide, base)):
        raise HoldfairError(f"{installed[name].value} must be a subclass of holdfair.Guide.")
    return guide
