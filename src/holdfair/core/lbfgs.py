"""SciPy's L-BFGS, with its own BLAS held to one thread so that the objective gets the cores."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray
from scipy.optimize import minimize
from threadpoolctl import ThreadpoolController

Vector = NDArray[np.float64]


def lbfgs(
    objective: Callable[[Vector], tuple[float, Any]], start: Vector, **limits: float
) -> Vector:
    """The `objective` gives its value and its gradient."""
    with _scipys_own_blas().limit(limits=1):
        return minimize(objective, start, jac=True, method="L-BFGS-B", options=limits).x


@cache
def _scipys_own_blas() -> ThreadpoolController:
    """The BLAS bundled with SciPy. Its idle threads spin, and can double a fit's time."""
    loaded, own = ThreadpoolController(), str(Path(scipy.__file__).resolve().parent)
    paths = [library["filepath"] for library in loaded.info()]
    return loaded.select(filepath=[path for path in paths if path.startswith(own)])
