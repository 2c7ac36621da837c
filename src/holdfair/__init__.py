"""Train under a holdout's guidance, and see what its composition does to each group.

The public names are listed in `__init__.pyi`. Each loads when it is first used, so measuring
never waits for torch.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
