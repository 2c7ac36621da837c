from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn

from holdfair.core.devices import sent
from holdfair.core.errors import HoldfairError, listing
from holdfair.core.settings import Settings
from holdfair.guided import ddp_group
from holdfair.guided.batch import Batch
from holdfair.guided.guides.base import Workbench
from holdfair.guided.holdout import Holdout, Lookup, drawn_beside
from holdfair.guided.losses import (
    LossFn,
    cross_entropy,
    evaluating,
    losses_without_gradient,
    unless_broken,
)
from holdfair.guided.selecting import Selecting
from holdfair.runs.reference import Reference

_STEP_SIZE = 1e-4
_STEPS_APART, _ROWS_EACH = 50, 32  # of the learner's holdout losses, for each group


class Reducr(Selecting):
    """Robust selection with group priorities (REDUCR; Bankes et al., 2024).

    RHO-Loss with a reference for each group, fitted with that group weighted up. A row scores the
    sum, by the groups' priorities, of how far its loss exceeds each reference's. A group's priority
    grows while its holdout loss is high and the picks do little for it. It needs the holdout's
    groups. Scoring is always exact, so a step costs what RHO-Loss's does as published.

    Unlike the paper's, the references are short fine-tunings of one model, and the holdout losses
    are measured on a draw of rows every 50 steps.

    Args:
        reference: From `fit_reference` with `by_group=True`.
        holdout: The trusted rows with their groups, as a `Holdout`.
        keep: The share of each batch to train on.
        strength: How fast the priorities move.
        loss_fn: Gives each row's loss from `(model, data)`, as in `Guide`.
        groups: Each training row's group, for the tally.

    Examples:
        >>> reference = hf.fit_reference(make_model, train, holdout, by_group=True, steps=5)
        >>> model = train_under(hf.Reducr(reference, hf.Holdout.of(holdout, holdout[1])))
    """

    reference_kind = "group_loss"
    saved = ("_log_priorities", "_holdout_losses")

    def __init__(
        self,
        reference: Reference,
        holdout: Holdout,
        keep: float = 0.1,
        *,
        strength: float = 1.0,
        loss_fn: LossFn = cross_entropy,
        groups: Any = None,
    ) -> None:
        super().__init__(loss_fn=loss_fn, groups=groups, reference=reference, keep=keep)
        self._irreducible = Lookup(reference, self.reference_kind)
        self._step_size = _STEP_SIZE * strength
        self.holdout, names = Holdout.of(holdout).evenly(), reference.details["groups"]
        if strays := set(self.holdout.group_names) - set(names):
            raise HoldfairError(
                f"The reference has no model for the holdout's {listing(sorted(strays))}. "
                "Fit it with the same groups."
            )
        self._places = torch.tensor([names.index(name) for name in self.holdout.group_names])
        self._log_priorities = torch.zeros(len(names), dtype=torch.float32)
        self._holdout_losses = torch.zeros(len(names), dtype=torch.float32)

    @classmethod
    def for_run(cls, bench: Workbench) -> Self:
        return cls(
            bench.reference(cls.reference_kind),
            bench.holdout(repaired=False),
            bench.keep,
            strength=bench.settings.strength,
            loss_fn=bench.loss_fn,
            groups=bench.groups,
        )

    @classmethod
    def cost(cls, settings: Settings) -> float:
        fits = 2 if settings.repair == "none" else 5
        return settings.steps * (1 + 1 / settings.keep / 3) + fits * settings.of_reference.steps

    def _choose(self, model: nn.Module, batches: Sequence[Batch]) -> Tensor:
        rows = torch.cat([batch.rows for batch in batches])
        held = self._places, self._log_priorities, self._holdout_losses
        self._places, priorities, self._holdout_losses = (sent(each, rows.device) for each in held)
        if self.tally.steps % _STEPS_APART == 0:
            measured = self._measure(model, batches[0])
            self._holdout_losses = unless_broken(measured, self._holdout_losses)
        losses = self._candidates_losses(model, batches)
        excess = (losses[:, None] - self._irreducible(rows)).relu()
        scores = (excess * priorities.softmax(0)).sum(1)
        chosen = self._ranked(scores, batches)[: self._kept(len(scores))]
        served = (ddp_group.gathered(excess[chosen]) - self._holdout_losses).sum(0)
        moved = (priorities - self._step_size * served).log_softmax(0)
        self._log_priorities = unless_broken(moved, priorities)
        return chosen

    def _measure(self, model: nn.Module, batch: Batch) -> Tensor:
        """Each group's mean holdout loss. A group without holdout rows gets the overall mean."""
        held = drawn_beside(batch, self.holdout, self.tally.steps, _ROWS_EACH * len(self._places))
        with evaluating(model):
            losses = losses_without_gradient(self.loss_fn, model, held, chunk=256)
        if (is_real := self._are_real([held])) is not None:
            losses = losses.where(is_real, torch.nan)
        sums, counts = self.holdout.group_sums(held.rows, losses)
        means = losses.nanmean().repeat(len(self._holdout_losses))
        means[self._places] = torch.where(counts > 0, sums / counts, losses.nanmean())
        return means
