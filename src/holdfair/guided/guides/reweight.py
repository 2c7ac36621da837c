from typing import Any, Self

import torch
from torch import Tensor, nn

from holdfair.core.settings import Settings
from holdfair.guided import ddp_group
from holdfair.guided.batch import Batch
from holdfair.guided.derivatives import gradient_at, losses_and_derivatives, trainable
from holdfair.guided.guides.base import Guide, Workbench
from holdfair.guided.holdout import Holdout, drawn_beside
from holdfair.guided.losses import LossFn, cross_entropy


class Reweight(Guide):
    """Learning to reweight (Ren et al., 2018): train on rows as far as they help the holdout.

    A row's weight is the positive part of its gradient's product with the holdout's, scaled to
    mean 1 in the batch. The paper's look-ahead step at zero weights gives the same products. A
    step adds a pass over some holdout rows, and a forward-mode pass.

    Args:
        holdout: Clean, labelled rows: a `Holdout`, a data set or a tuple of arrays.
        strength: How many of them each step draws, as a multiple of the batch size.
        loss_fn: Gives each row's loss from `(model, data)`, as in `Guide`.
        groups: Each training row's group, for the tally.

    Examples:
        >>> model = train_under(hf.Reweight(holdout))
    """

    reference_kind = "borrowed"
    compiles = False

    def __init__(
        self,
        holdout: Any,
        *,
        strength: float = 1.0,
        loss_fn: LossFn = cross_entropy,
        groups: Any = None,
    ) -> None:
        self.holdout, self._strength = Holdout.of(holdout), strength
        super().__init__(loss_fn=loss_fn, groups=groups, repair=self.holdout.repair)

    @classmethod
    def for_run(cls, bench: Workbench) -> Self:
        strength = bench.settings.strength
        return cls(bench.holdout(), strength=strength, loss_fn=bench.loss_fn, groups=bench.groups)

    @classmethod
    def cost(cls, settings: Settings) -> float:
        return (2 + settings.strength) * settings.steps

    def _products(self, model: nn.Module, batch: Batch, held: Batch) -> tuple[Tensor, Tensor]:
        """Each row's loss, and its gradient's product with that of the mean loss on `held`."""
        direction = gradient_at(trainable(model), self.loss_fn, model, held, torch.mean)
        return losses_and_derivatives(direction, self.loss_fn, model, batch)

    def batch_loss(self, model: nn.Module, batch: Batch) -> Tensor:
        size = max(2, round(self._strength * len(batch.rows)))
        held = drawn_beside(batch, self.holdout, self.tally.steps, size)
        losses, products = self._products(model, batch, held)
        weights = products.relu() / ddp_group.gathered(products).relu().mean().clamp(min=1e-30)
        self.tally.add(batch.rows, weights)
        return (weights * losses).mean()
