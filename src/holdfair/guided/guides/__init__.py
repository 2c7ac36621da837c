"""One file for each method. Nothing outside this package branches on a method's name."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from holdfair.core.errors import HoldfairError, suggestion

if TYPE_CHECKING:
    from holdfair.guided.guides.base import Guide

_ENTRY_POINTS = "holdfair.guided.guides"
_REFERENCE = "repair", "reference_model", "reference_criterion"

# Each guide's class, then the settings that it reads.
SHIPPED = {
    "uniform": ("guided.guides.baselines:Uniform",),
    "pooled": ("guided.guides.baselines:Pooled",),
    "balanced": ("guided.guides.baselines:Balanced",),
    "group-dro": ("guided.guides.baselines:GroupDro", "strength"),
    "rho-loss": (
        "guided.guides.rho_loss:RhoLoss",
        *_REFERENCE,
        "keep",
        "scoring",
        "scoring_chunk",
        "steer",
    ),
    "reducr": ("guided.guides.reducr:Reducr", *_REFERENCE, "keep", "strength"),
    "reweight": ("guided.guides.reweight:Reweight", *_REFERENCE, "strength"),
    "forml": ("guided.guides.forml:Forml", *_REFERENCE, "strength"),
    "divdis": ("guided.guides.divdis:DivDis", *_REFERENCE, "strength"),
    "relabel": ("guided.guides.relabel:Relabel", *_REFERENCE[1:]),
    "best": ("guided.guides.relabel:Best", *_REFERENCE[1:]),
    "fairgen": (
        "generation.fairgen:FairGen",
        "repair",
        "match_groups",
        "sharpen",
        "flatten",
        "clip",
    ),
    "tiw": ("generation.tiw:TimeWeighting", "repair", "match_groups"),
}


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
