from collections.abc import Callable
from typing import Any, Self

import torch
from torch import Tensor, nn

from holdfair.core.disk import per_row
from holdfair.core.errors import HoldfairError
from holdfair.core.settings import Settings
from holdfair.guided import ddp_group
from holdfair.guided.batch import Batch
from holdfair.guided.derivatives import gradient_at, losses_and_derivatives, same_dropout, trainable
from holdfair.guided.guides.base import Guide, Workbench
from holdfair.guided.holdout import Holdout, drawn_beside
from holdfair.guided.losses import LossFn, cross_entropy

LOOK_AHEAD = 0.02  # the rate of the imagined SGD step
_STEP_SIZE = 0.1
_MEMORY = 0.9  # of the groups' running losses, at each step
_MOST_LOGIT = 3.0


class Forml(Guide):
    """Fairness-optimised reweighting by meta-learning (Yan et al., 2022).

    Every training row has a learned logit, and a batch's weights are their softmax. Each step
    imagines an update, measures how unequal the groups' losses on the holdout would then be, and
    moves the logits to lessen that. It needs the holdout's groups. With `positive`, only that
    class's rows are compared. A step adds two ordinary passes and a forward-mode one.

    Three choices here are ours. Inequality is the groups' mean distance from their mean loss,
    not the largest gap. Running losses say which side of the mean a group is on, since one draw
    has few rows of each. And the logits move by 0.1 times `strength`, at the root mean square.

    Args:
        holdout: The trusted rows with their groups, as a `Holdout`.
        groups: Each training row's group.
        strength: How fast the logits move.
        positive: The id of the class whose rows are compared.
        loss_fn: Gives each row's loss from `(model, data)`, as in `Guide`.

    Examples:
        >>> trusted = hf.Holdout.of(holdout, checks["region"])
        >>> model = train_under(hf.Forml(trusted, groups=regions))
    """

    reference_kind = "borrowed"
    compiles = False
    saved = ("_logits", "_running")

    def __init__(
        self,
        holdout: Holdout,
        groups: Any,
        *,
        strength: float = 1.0,
        positive: int | None = None,
        loss_fn: LossFn = cross_entropy,
    ) -> None:
        self.holdout, self._strength = Holdout.of(holdout).evenly(positive), strength
        super().__init__(loss_fn=loss_fn, groups=groups, repair=self.holdout.repair)
        if self.tally.attributes.empty:
            raise HoldfairError("FORML needs each training row's group. Give --group.")
        self._logits = torch.from_numpy(per_row(0, (len(self.tally.attributes),), "float32"))
        groups = len(self.holdout.group_names)
        self._running = torch.zeros(2, groups, dtype=torch.float32)  # sums of losses, and of rows

    @classmethod
    def for_run(cls, bench: Workbench) -> Self:
        options: Any = {"strength": bench.settings.strength, "positive": bench.positive}
        return cls(bench.holdout(), bench.groups, loss_fn=bench.loss_fn, **options)

    @classmethod
    def cost(cls, settings: Settings) -> float:
        return 4 * settings.steps

    def _size_problem(self, candidates: int) -> str | None:
        problem = (
            "FORML shares weight among a batch's rows, so a batch of 1 would train plainly, even "
            "if gradients are accumulated. Give it 2 rows or more at a time."
        )
        return problem if candidates < 2 else None

    def _meta_gradient(
        self,
        model: nn.Module,
        batch: Batch,
        logits: Tensor,
        held: Batch,
        unfairness: Callable[[Tensor], Tensor],
    ) -> tuple[Tensor, Tensor]:
        """Each row's loss, and the derivative by its logit of `unfairness` after the look-ahead."""
        now, shares = trainable(model), logits.softmax(0)
        with same_dropout(batch):
            step = gradient_at(now, self.loss_fn, model, batch, lambda each: (shares * each).sum())
            ahead = {name: now[name].detach() - LOOK_AHEAD * step[name] for name in now}
            direction = gradient_at(ahead, self.loss_fn, model, held, unfairness)
        losses, derivatives = losses_and_derivatives(direction, self.loss_fn, model, batch)
        return losses, -LOOK_AHEAD * shares * (derivatives - (shares * derivatives).sum())

    def batch_loss(self, model: nn.Module, batch: Batch) -> Tensor:
        rows = batch.rows
        self._logits, self._running = self._logits.to(rows.device), self._running.to(rows.device)
        held = drawn_beside(batch, self.holdout, self.tally.steps, max(2, len(rows)))
        losses, meta = self._meta_gradient(
            model, batch, self._logits[rows], held, lambda each: self._unfairness(held.rows, each)
        )
        move = _STEP_SIZE * self._strength * meta / meta.square().mean().sqrt().clamp(min=1e-30)
        moved = (self._logits[rows] - move.nan_to_num(0, 0, 0)).clamp(-_MOST_LOGIT, _MOST_LOGIT)
        self._logits[ddp_group.gathered(rows)] = ddp_group.gathered(moved)
        weights = len(rows) * self._logits[rows].softmax(0)
        self.tally.add(rows, weights)
        return (weights * losses).mean()

    def _unfairness(self, rows: Tensor, losses: Tensor) -> Tensor:
        sums, counts = self.holdout.group_sums(rows, losses)
        news = ddp_group.gathered(torch.stack([sums, counts])[None]).mean(0)
        self._running = _MEMORY * self._running + news
        means = self._running[0] / self._running[1]
        sides = (means - means.nanmean()).sign().masked_fill(means.isnan(), torch.nan)
        return ((sides - sides.nanmean()).nan_to_num() * sums / counts.clamp(min=1)).mean()
