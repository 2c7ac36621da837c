from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from holdfair.core.attributes import groups_of
from holdfair.core.errors import HoldfairError
from holdfair.guides.base import Guide, Workbench
from holdfair.guides.batch import Batch, Shortlist
from holdfair.guides.losses import LossFn, cross_entropy, row_losses
from holdfair.parallel import ddp_group


class Balanced(Guide):
    """Group-balanced sampling: every group is drawn equally often. The baseline for skewed data.

    It needs each training row's group and no holdout, and a step costs a uniform one. Under its own
    `loader` it draws the rows. A batch from another loader is weighted instead, which is noisier.
    """

    reads_holdout = False
    trains = ("classifier", "generator")
    saved: ClassVar[tuple[str, ...]] = ("_draws",)

    def __init__(self, groups: Any, *, loss_fn: LossFn = cross_entropy, seed: int = 0) -> None:
        super().__init__(loss_fn=loss_fn, groups=groups)
        if self.tally.attributes.empty:
            raise HoldfairError("This guide needs each training row's group. Give --group.")
        groups = groups_of(self.tally.attributes).remove_unused_categories()
        self._codes = torch.from_numpy(groups.codes.astype(np.int64))
        self._members = np.argsort(groups.codes, kind="stable")
        self._sizes = np.bincount(groups.codes)
        self._seed, self._draws = seed, 0

    @classmethod
    def for_run(cls, bench: Workbench) -> Self:
        return cls(bench.groups, loss_fn=bench.loss_fn, seed=bench.settings.seed)

    def shortlist(self, rows: Tensor) -> Tensor:
        rng = np.random.default_rng([self._seed, self._draws, ddp_group.rank()])
        self._draws += 1
        groups = np.resize(rng.permutation(len(self._sizes)), len(rows))
        starts = np.cumsum(self._sizes) - self._sizes
        drawn = self._members[starts[groups] + rng.integers(self._sizes[groups])]
        return torch.from_numpy(drawn).to(rows.device)

    def batch_loss(self, model: nn.Module, batch: Batch) -> Tensor:
        losses = row_losses(self.loss_fn, model, batch)
        self._codes = self._codes.to(losses.device)
        weights = self._weights(batch, losses.detach())
        self.tally.add(batch.rows, weights)
        return (weights * losses).mean()

    def _weights(self, batch: Batch, losses: Tensor) -> Tensor:
        if isinstance(batch, Shortlist):
            return torch.ones_like(losses)
        by_group = torch.from_numpy(self._sizes.mean() / self._sizes).to(losses)
        return by_group[self._codes[batch.rows]]
