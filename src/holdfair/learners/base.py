"""The seam between what a holdout says about the training rows, and whatever learns from them."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from holdfair.core.models import Objective
from holdfair.core.split import Split
from holdfair.metrics.estimates import Floats

_NOISE_RATES = np.array([0.001, 0.01, 0.03, 0.1, 0.2, 0.3, 0.4, 0.5])[:, None]


class Fitted(Protocol):
    @property
    def details(self) -> dict[str, Any]:
        """What the fit chose, such as the step at which it stopped."""

    def losses(self, rows: Split) -> NDArray[np.float32]: ...

    def log_probabilities(self, rows: Split) -> NDArray[np.float32]:
        """By row and class, where the objective has classes."""


class Learner(Protocol):
    @property
    def objective(self) -> Objective: ...

    def fit(
        self,
        rows: Split,
        *,
        targets: Floats | None = None,
        weights: Floats | None = None,
        adjustment: Floats | None = None,
        check_on: Split | None = None,
        effort: float = 1.0,
        start: Fitted | None = None,
        choices: dict[str, Any] | None = None,
    ) -> Fitted:
        """A new model of `rows`, which may repeat. The same call gives the same model.

        `targets` are soft labels, by row and class. `adjustment` is the shift in each class's logit
        that these rows would teach, and that the model must not have. Rows to `check_on` choose
        where to stop. The last three are hints: spend this share of the usual `effort`; go on
        from the model `start`, which stays as it is; and in place of a check, take the `choices`
        in another model's details.
        """


def robust_loss(losses: NDArray[np.floating], chance: float) -> float:
    """The mean loss, if some best-fitting share of labels were random and had the loss `chance`.

    Wrong labels punish confidence, so on noisy rows the plain mean prefers a model that has barely
    begun to learn, and RHO-Loss then holds the learner down to its level.
    """
    losses = np.nan_to_num(losses, nan=np.inf)
    mixed = np.logaddexp(np.log1p(-_NOISE_RATES) - losses, np.log(_NOISE_RATES) - chance)
    return float(-mixed.mean(axis=1).max())
