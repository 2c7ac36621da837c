from collections.abc import Mapping, Sequence
from typing import Any, Self, get_args

import numpy as np
import torch
from torch import Tensor, nn

from holdfair.core.errors import HoldfairError, suggestion
from holdfair.core.settings import Scoring, Settings
from holdfair.guided.batch import Batch
from holdfair.guided.guides.base import Workbench
from holdfair.guided.holdout import Lookup
from holdfair.guided.losses import LossFn, cross_entropy
from holdfair.guided.selecting import Floors, LastLosses, Quotas, Selecting, Steering
from holdfair.runs.reference import Reference


class RhoLoss(Selecting):
    """Reducible holdout loss selection (Mindermann et al., 2022).

    Trains on the share `keep` of each batch whose loss most exceeds its irreducible loss: the loss
    of a model fitted on the holdout. That passes over rows already learned and rows with wrong
    labels. It also passes over groups that the holdout lacks, which look just as unlearnable.

    Args:
        reference: The irreducible losses of `fit_reference`.
        keep: The share of each batch to train on.
        scoring: `"exact"` is the published method: a forward pass over the whole batch, then a step
            on the picks. The model stays in its mode, so BatchNorm sees the candidates too.
            `"lazy"` ranks each row by its loss when it was last trained on, and needs many epochs.
        scoring_chunk: How many rows to score at a time, if not all.
        loss_fn: Gives each row's loss from `(model, data)`, as in `Guide`.
        groups: Each training row's group, for the tally.
        steer: From 0 to 1, and not in the paper: trades accuracy for lagging groups' recall.
        positive: The id of the class of that recall. With two classes, it defaults to 1.

    Examples:
        >>> reference = hf.fit_reference(make_model, train, holdout, steps=5)
        >>> model = train_under(hf.RhoLoss(reference, keep=0.25))
    """

    reference_kind = "irreducible_loss"
    saved = ("_last", "_steering", "_quotas")

    def __init__(
        self,
        reference: Reference,
        keep: float = 0.1,
        *,
        scoring: str = "exact",
        scoring_chunk: int | None = None,
        loss_fn: LossFn = cross_entropy,
        groups: Any = None,
        steer: float = 0.0,
        positive: int | None = None,
    ) -> None:
        super().__init__(loss_fn=loss_fn, groups=groups, reference=reference, keep=keep)
        if scoring not in get_args(Scoring):
            raise HoldfairError(
                f"Unknown scoring {scoring!r}. {suggestion(str(scoring), get_args(Scoring))}"
            )
        if steer and scoring == "lazy":
            raise HoldfairError("Steering reads the candidates' losses, so it needs exact scoring.")
        self._chunk, self._is_lazy = scoring_chunk, scoring == "lazy"
        self._irreducible = Lookup(reference, self.reference_kind)
        self._last = LastLosses(len(reference)) if self._is_lazy else None
        self._steering = Steering.of(steer, self.tally.attributes, reference.labels, positive)
        attributes = self.tally.attributes
        if groups is None and not _counts_classes(reference):  # the tally fell back on the classes
            attributes = attributes.iloc[:, :0]
        self._quotas = Quotas.of(reference, attributes) or Floors.of(reference, attributes)

    @classmethod
    def for_run(cls, bench: Workbench) -> Self:
        return cls(
            bench.reference(cls.reference_kind),
            bench.keep,
            scoring=bench.settings.scoring,
            scoring_chunk=bench.scoring_chunk,
            loss_fn=bench.loss_fn,
            groups=bench.groups,
            steer=bench.settings.steer,
            positive=bench.positive,
        )

    @classmethod
    def cost(cls, settings: Settings) -> float:
        # A forward pass is a third of a step.
        scoring = 1 / settings.keep / 3 if settings.scoring == "exact" else 0
        fits = {"auto": 3.25, "vetted": 3, "cross-fit": 2}.get(settings.repair, 1)
        return settings.steps * (1 + scoring) + fits * settings.of_reference.steps

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        """A state that was saved under a reference without floors starts their count afresh."""
        is_floored = isinstance(self._quotas, Floors)
        fresh = {"quotas.picked": 0 * self.state_dict()["quotas.picked"]} if is_floored else {}
        super().load_state_dict({**fresh, **state})

    def _shortlist(self, rows: Tensor, *loaded: Batch) -> Tensor:
        assert self._last
        return self._best(rows, self._last.reducible(rows, self._irreducible(rows)), loaded)

    def _choose(self, model: nn.Module, batches: Sequence[Batch]) -> Tensor:
        rows = torch.cat([batch.rows for batch in batches])
        if self._last:
            return self._shortlist(rows, *batches)
        losses = self._candidates_losses(model, batches)
        scores = losses - self._irreducible(rows)
        if self._steering:
            scores += self._steering.bonus(rows, losses)
        return self._best(rows, scores, batches)

    def _trained_losses(self, model: nn.Module, batch: Batch) -> Tensor:
        losses, is_real = super()._trained_losses(model, batch), self._are_real([batch])
        if self._last:
            self._last.record(batch.rows, losses, is_real)
        return losses

    def _best(self, rows: Tensor, scores: Tensor, loaded: Sequence[Batch]) -> Tensor:
        """The positions of the selected rows, best first."""
        ranked, count = self._ranked(scores, loaded), self._kept(len(rows))
        return ranked[self._quotas.choose(rows[ranked], count) if self._quotas else slice(count)]


def _counts_classes(reference: Reference) -> bool:
    """Whether its repair's groups are the classes, which names such as 0 and 1 do not show."""
    rows = [each["train_rows"] for each in reference.repair.get("groups", ())]
    classes = [] if reference.labels is None else np.bincount(reference.labels).tolist()
    return sorted(filter(None, rows)) == sorted(filter(None, classes))
