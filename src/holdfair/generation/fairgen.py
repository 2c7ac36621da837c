from dataclasses import replace
from typing import Any, Self

from torch import Tensor, nn

from holdfair.core.draws import matching_weights
from holdfair.core.progress import log
from holdfair.guided.batch import Batch
from holdfair.guided.guides.base import Guide, Workbench
from holdfair.guided.holdout import Holdout, Lookup, drawn_beside
from holdfair.guided.losses import LossFn, cross_entropy, row_losses
from holdfair.runs.reference import Reference


class FairGen(Guide):
    """Importance weighting toward the holdout (Choi et al., 2020).

    Multiplies each row's loss by how much likelier the row is in the holdout than in the training
    set, so the model learns the holdout's distribution, skew included. Published for GANs; it
    works with any loss that has one value for each row. A step costs what a uniform one does.

    Weights have mean 1 over the data set and never over a batch, so gradient accumulation is exact.

    Args:
        reference: The weights of `fit_weights`.
        holdout: Rows to train on too, at weight 1, as in the paper. They take the place of as large
            a share of each batch as they are of all the rows.
        loss_fn: Gives each row's loss from `(model, data)`, as in `Guide`.
        groups: Each training row's group, for the tally.

    Examples:
        >>> model = train_under(hf.FairGen(hf.fit_weights(train, holdout)))
    """

    reference_kind = "weight"
    trains = ("classifier", "generator")

    def __init__(
        self,
        reference: Reference,
        *,
        holdout: Any = None,
        loss_fn: LossFn = cross_entropy,
        groups: Any = None,
    ) -> None:
        super().__init__(loss_fn=loss_fn, groups=groups, reference=reference)
        self._weights = Lookup(reference, self.reference_kind)
        self._mean = float(reference.values.mean())
        self.holdout = None if holdout is None else _as_repaired(Holdout.of(holdout), reference)

    @classmethod
    def for_run(cls, bench: Workbench) -> Self:
        is_added = bench.settings.train_on_holdout and bench.settings.generates
        return cls(
            bench.reference(cls.reference_kind),
            holdout=bench.holdout(repaired=False) if is_added else None,
            loss_fn=bench.loss_fn,
            groups=bench.groups,
        )

    def batch_loss(self, model: nn.Module, batch: Batch) -> Tensor:
        if self.holdout is None:
            weights = self._tallied_weights(batch)
            return (weights * row_losses(self.loss_fn, model, batch)).mean()
        assert self._reference
        share = len(self.holdout.weights) / (len(self.holdout.weights) + len(self._reference))
        held = max(1, round(share * len(batch.rows)))
        kept = max(1, len(batch.rows) - held)
        ours = batch.take(slice(kept))
        both = ours.joined(drawn_beside(batch, self.holdout, self.tally.steps, held))
        losses, weights = row_losses(self.loss_fn, model, both), self._tallied_weights(ours)
        return (1 - share) * (weights * losses[:kept]).mean() + share * losses[kept:].mean()

    def _tallied_weights(self, batch: Batch) -> Tensor:
        weights = self._weights(batch.rows) / self._mean
        self.tally.add(batch.rows, weights)
        return weights


def _as_repaired(holdout: Holdout, reference: Reference) -> Holdout | None:
    """The holdout in the repair's shares, since its plain rows would bring the skew back."""
    if reference.repair.get("applied", "none") == "none":
        return holdout
    if holdout.groups is not None and "kinds" not in reference.details:
        return replace(
            holdout, weights=matching_weights(holdout.groups, reference.repair["target"])
        )
    log.warning("The holdout is not trained on: without groups, its rows would undo the repair.")
    return None
