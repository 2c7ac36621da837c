"""One file for each method. Nothing outside this package branches on a method's name."""

from holdfair.core.errors import HoldfairError, suggestion
from holdfair.guides.base import Guide
from holdfair.guides.fairgen import FairGen
from holdfair.guides.pooled import Pooled
from holdfair.guides.rho_loss import RhoLoss
from holdfair.guides.tiw import TimeWeighting
from holdfair.guides.uniform import Uniform

GUIDES: dict[str, type[Guide]] = {
    "uniform": Uniform,
    "pooled": Pooled,
    "rho-loss": RhoLoss,
    "fairgen": FairGen,
    "tiw": TimeWeighting,
}


def guide_named(name: str) -> type[Guide]:
    if name not in GUIDES:
        raise HoldfairError(f"Unknown guide {name!r}. {suggestion(name, GUIDES)}")
    return GUIDES[name]
