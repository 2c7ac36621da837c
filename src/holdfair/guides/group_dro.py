from typing import Any, Self

import torch
from torch import Tensor

from holdfair.guides.balanced import Balanced
from holdfair.guides.base import Workbench
from holdfair.guides.batch import Batch
from holdfair.guides.losses import LossFn, cross_entropy, sums_by
from holdfair.parallel import ddp_group

_STEP_SIZE = 0.01


class GroupDro(Balanced):
    """Group distributionally robust optimisation (Sagawa et al., 2020): train for the worst group.

    Rows are drawn as by `Balanced`. At each step, a group's weight is multiplied by
    `exp(0.01 * strength * its loss)`; a group that the batch lacks is left alone. It needs no
    holdout, and a step costs a uniform one. It cannot tell a hard group from a noisy one.

    Unlike the paper, it scales the weights of the groups in a batch to sum to 1, and it has no
    adjustment for group size.
    """

    saved = ("_log_weights",)

    def __init__(
        self, groups: Any, *, strength: float = 1.0, loss_fn: LossFn = cross_entropy, seed: int = 0
    ) -> None:
        super().__init__(groups, loss_fn=loss_fn, seed=seed)
        self._step_size = _STEP_SIZE * strength
        self._log_weights = torch.zeros(len(self._sizes))

    @classmethod
    def for_run(cls, bench: Workbench) -> Self:
        strength, seed = bench.settings.strength, bench.settings.seed
        return cls(bench.groups, strength=strength, loss_fn=bench.loss_fn, seed=seed)

    def _weights(self, batch: Batch, losses: Tensor) -> Tensor:
        codes = self._codes[batch.rows]
        every = ddp_group.gathered(codes), ddp_group.gathered(losses)
        sums, counts = sums_by(*every, len(self._sizes))
        means = sums / counts.clamp(min=1)
        self._log_weights = (self._log_weights.to(means) + self._step_size * means).log_softmax(0)
        shares = self._log_weights.masked_fill(counts == 0, -torch.inf).softmax(0)
        return counts.sum() * shares[codes] / counts[codes]
