from typing import Any, Self

import torch
from torch import Tensor, nn

from holdfair.core.errors import HoldfairError
from holdfair.core.reference import Reference
from holdfair.core.settings import Settings
from holdfair.guides.base import Guide, Workbench
from holdfair.guides.batch import Batch
from holdfair.guides.lookup import Lookup
from holdfair.guides.losses import LossFn, cross_entropy, row_losses
from holdfair.guides.quotas import Quotas
from holdfair.guides.steering import Steering


class RhoLoss(Guide):
    """Reducible holdout loss selection (Mindermann et al., 2022).

    Trains on the share `keep` of each batch whose loss most exceeds its irreducible loss: the loss
    of a model fitted on the holdout. That passes over rows already learned and rows with wrong
    labels. It also passes over groups that the holdout lacks, which look just as unlearnable.

    A step costs a forward pass over the whole batch, then an ordinary step on the picks. As
    published, scoring leaves the model in the mode it is in, so BatchNorm sees the candidates too.

    `steer`, from 0 to 1, is not in the paper: it trades accuracy for the recall of the `groups`
    that are behind. Recall is over the class `positive`; with two classes, that defaults to 1.
    """

    reference_kind = "irreducible_loss"

    def __init__(
        self,
        reference: Reference,
        keep: float = 0.1,
        *,
        loss_fn: LossFn = cross_entropy,
        groups: Any = None,
        steer: float = 0.0,
        positive: int | None = None,
    ) -> None:
        super().__init__(loss_fn=loss_fn, groups=groups, reference=reference)
        if not 0 < keep <= 1:
            raise HoldfairError(f"keep is {keep}. It is a share of the batch: above 0, at most 1.")
        self.keep = keep
        self._largest = 0
        self._irreducible = Lookup(reference, self.reference_kind)
        self._steering = Steering.of(steer, self.tally.attributes, reference.labels, positive)
        self._quotas = Quotas.of(reference, self.tally.attributes)

    @classmethod
    def for_run(cls, bench: Workbench) -> Self:
        reference, settings = bench.reference(cls.reference_kind), bench.settings
        # With too few rows to fill a draw, keep a larger share rather than train on fewer.
        keep = min(1.0, max(settings.keep, settings.batch_size / len(reference)))
        return cls(
            reference,
            keep,
            loss_fn=bench.loss_fn,
            groups=bench.groups,
            steer=settings.steer,
            positive=bench.positive,
        )

    @classmethod
    def cost(cls, settings: Settings) -> float:
        scoring = 1 / settings.keep / 3  # a forward pass is a third of a step
        fits = {"auto": 3.25, "vetted": 3, "cross-fit": 2}.get(settings.repair, 1)
        return settings.steps * (1 + scoring) + fits * (settings.reference_steps or settings.steps)

    def select(self, model: nn.Module, batch: Batch) -> Batch:
        """The rows to train on, best first. Ties go to the earlier row."""
        irreducible = self._irreducible(batch)
        with torch.no_grad():
            losses = row_losses(self.loss_fn, model, batch)
        # Weights that autocast cached under no_grad would reach the next pass with no gradient.
        torch.clear_autocast_cache()
        scores = losses - irreducible
        if self._steering:
            scores += self._steering.bonus(batch.rows, losses)
        self._largest = max(self._largest, len(scores))
        # An epoch's short last batch must not shrink to one row, which BatchNorm cannot train on.
        least = 2 if self.keep * self._largest >= 2 else 1
        count = max(least, round(self.keep * len(scores)))
        ranked = scores.argsort(descending=True, stable=True)
        chosen = self._quotas.choose(batch.rows[ranked], count) if self._quotas else slice(count)
        return batch.take(ranked[chosen])

    def _loss(self, model: nn.Module, batch: Batch) -> Tensor:
        picks = self.select(model, batch)
        self.tally.add(picks.rows)
        return row_losses(self.loss_fn, model, picks).mean()
