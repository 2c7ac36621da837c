"""Train under a holdout's guidance, and see what its composition does to each group.

The public names are listed in `__init__.pyi`. Each loads when it is first used, so measuring
never waits for torch, and works without it.
"""

from types import FunctionType
from typing import Any

import lazy_loader

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'holdfair' has no attribute {name!r}")
    from holdfair.core.errors import MissingExtraError
    from holdfair.extras import Unavailable, guarded, naming_extras

    try:
        with naming_extras(f"holdfair.{name}"):
            found = _load(name)
    except MissingExtraError as error:
        return Unavailable(error)
    if isinstance(found, FunctionType):
        found = guarded(found, f"holdfair.{name}")
        found.__module__ = __name__  # where pickle will look for it
    globals()[name] = found
    return found
