"""The guides that others are measured against: none of them lets a holdout steer."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, DistributedSampler

from holdfair.core.attributes import groups_of
from holdfair.core.devices import Table, sent
from holdfair.core.errors import HoldfairError
from holdfair.guided import ddp_group
from holdfair.guided.batch import Batch, Shortlist
from holdfair.guided.guides.base import Guide, Workbench
from holdfair.guided.holdout import Holdout, drawn_beside
from holdfair.guided.losses import LossFn, cross_entropy, row_losses, rows_with_targets, sums_by

_STEP_SIZE = 0.01


class Uniform(Guide):
    """Ordinary training: every row counts once. The baseline, and the way references are fitted.

    Args:
        loss_fn: Gives each row's loss from `(model, data)`, as in `Guide`.
        groups: Each training row's group, for the tally.
        reference: A value for each training row, against which batches are checked.
        keep: For a subclass that selects rows. This guide trains on all of them.
        repair: What a repair did, for the guard, if there is no reference.

    Examples:
        >>> model = train_under(hf.Uniform(groups=regions))
    """

    reads_holdout = False
    trains = ("classifier", "generator")

    @classmethod
    def for_run(cls, bench: Workbench) -> Self:
        return cls(loss_fn=bench.loss_fn, groups=bench.groups)

    def batch_loss(self, model: nn.Module, batch: Batch) -> Tensor:
        self.tally.add(batch.rows)
        return row_losses(self.loss_fn, model, batch).mean()


class Pooled(Guide):
    """Uniform sampling with the holdout added to the training rows: the plainest use of a holdout.

    Holdout rows replace `holdout_share` of each batch.
    """

    trains = ("classifier", "generator")
    adds_holdout = True

    def __init__(
        self,
        holdout: Holdout,
        holdout_share: float,
        *,
        loss_fn: LossFn = cross_entropy,
        groups: Any = None,
    ) -> None:
        super().__init__(loss_fn=loss_fn, groups=groups)
        self.holdout, self._holdout_share = holdout, holdout_share

    @classmethod
    def for_run(cls, bench: Workbench) -> Self:
        holdout = bench.holdout(repaired=False)
        share = len(holdout.weights) / (len(holdout.weights) + len(bench.groups))
        return cls(holdout, share, loss_fn=bench.loss_fn, groups=bench.groups)

    def _size_problem(self, candidates: int) -> str | None:
        problem = "A batch of 1 would hold only a row of the holdout. Make it 2 or more."
        return problem if candidates < 2 else None

    def batch_loss(self, model: nn.Module, batch: Batch) -> Tensor:
        held = int(np.clip(round(self._holdout_share * len(batch.rows)), 1, len(batch.rows) - 1))
        ours = batch.take(slice(held, None))
        both = ours.joined(drawn_beside(batch, self.holdout, self.tally.steps, held))
        self.tally.add(ours.rows)
        # A small holdout's share is under one row of a batch, so that row has to count for less.
        own, trusted = row_losses(self.loss_fn, model, both).split([len(ours.rows), held])
        return torch.lerp(own.mean(), trusted.mean(), self._holdout_share)


class Balanced(Guide):
    """Group-balanced sampling: every group is drawn equally often. The baseline for skewed data.

    It needs each training row's group and no holdout, and a step costs a uniform one. Under its own
    `loader` it draws the rows. A batch from another loader is weighted instead, which is noisier.

    Args:
        groups: Each training row's group.
        loss_fn: Gives each row's loss from `(model, data)`, as in `Guide`.
        seed: Fixes every draw.

    Examples:
        >>> model = train_under(hf.Balanced(regions))
    """

    reads_holdout = False
    trains = ("classifier", "generator")
    saved: ClassVar[tuple[str, ...]] = ("_draws",)

    def __init__(self, groups: Any, *, loss_fn: LossFn = cross_entropy, seed: int = 0) -> None:
        super().__init__(loss_fn=loss_fn, groups=groups)
        if self.tally.attributes.empty:
            raise HoldfairError("This guide needs each training row's group. Give --group.")
        groups = groups_of(self.tally.attributes).remove_unused_categories()
        self._codes = Table(groups.codes.astype(np.int64))
        self._members = np.argsort(groups.codes, kind="stable")
        self._sizes = np.bincount(groups.codes)
        self._evening = Table(np.float32(self._sizes.mean() / self._sizes))
        self._seed, self._draws = seed, 0

    @classmethod
    def for_run(cls, bench: Workbench) -> Self:
        return cls(bench.groups, loss_fn=bench.loss_fn, seed=bench.settings.seed)

    def loader(
        self, dataset: Any, batch_size: int, shuffle: bool = True, **options: Any
    ) -> DataLoader[Batch]:
        """A DataLoader that draws every group equally often."""
        if not isinstance(options.get("sampler"), DistributedSampler | None):
            raise HoldfairError(
                "This guide draws its own rows from the whole data set, so the sampler would be "
                "ignored. Leave it out. To train on some rows, give just those and their groups."
            )
        return super().loader(dataset, batch_size, shuffle, **options)

    def shortlist(self, rows: Tensor) -> Tensor:
        rng = np.random.default_rng([self._seed, self._draws, ddp_group.rank()])
        self._draws += 1
        groups = np.resize(rng.permutation(len(self._sizes)), len(rows))
        starts = np.cumsum(self._sizes) - self._sizes
        drawn = self._members[starts[groups] + rng.integers(self._sizes[groups])]
        return torch.from_numpy(drawn)

    def batch_loss(self, model: nn.Module, batch: Batch) -> Tensor:
        losses = row_losses(self.loss_fn, model, batch)
        weights = self._weights(batch, losses.detach())
        self.tally.add(batch.rows, weights)
        return (weights * losses).mean()

    def _weights(self, batch: Batch, losses: Tensor) -> Tensor:
        if isinstance(batch, Shortlist):
            return torch.ones_like(losses)
        return self._evening(self._codes(batch.rows))


class GroupDro(Balanced):
    """Group distributionally robust optimisation (Sagawa et al., 2020): train for the worst group.

    Rows are drawn as by `Balanced`. At each step, a group's weight is multiplied by
    `exp(0.01 * strength * its loss)`. It needs no holdout, and a step costs a uniform one. It
    cannot tell a hard group from a noisy one.

    A group that a batch lacks counts with its last loss, and its rows make up for their rarity
    when they come. So it gets the same weight under any loader that shuffles, at any batch size.
    Unlike the paper, there is no adjustment for group size.

    Args:
        groups: Each training row's group.
        strength: How fast the groups' weights move.
        loss_fn: Gives each row's loss from `(model, data)`, as in `Guide`.
        seed: Fixes every draw.

    Examples:
        >>> model = train_under(hf.GroupDro(regions))
    """

    saved = ("_log_weights", "_last_losses")

    def __init__(
        self, groups: Any, *, strength: float = 1.0, loss_fn: LossFn = cross_entropy, seed: int = 0
    ) -> None:
        super().__init__(groups, loss_fn=loss_fn, seed=seed)
        self._step_size = _STEP_SIZE * strength
        self._log_weights = torch.zeros(len(self._sizes), dtype=torch.float32)
        self._last_losses = torch.full_like(self._log_weights, torch.nan)

    @classmethod
    def for_run(cls, bench: Workbench) -> Self:
        strength, seed = bench.settings.strength, bench.settings.seed
        return cls(bench.groups, strength=strength, loss_fn=bench.loss_fn, seed=seed)

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        """Also take an older state without the groups' last losses, and measure them afresh."""
        super().load_state_dict(
            {"last_losses": torch.full((len(self._sizes),), torch.nan), **state}
        )

    def _weights(self, batch: Batch, losses: Tensor) -> Tensor:
        codes, groups = self._codes(batch.rows), len(self._sizes)
        if (is_real := rows_with_targets(self.loss_fn, batch.data)) is not None:
            losses = losses.where(is_real, torch.nan)
        every = ddp_group.gathered(codes)
        sums, counts = sums_by(every, ddp_group.gathered(losses), groups)
        self._last_losses = (sums / counts).where(counts > 0, sent(self._last_losses, sums.device))
        means = self._last_losses.where(~self._last_losses.isnan(), self._last_losses.nanmean())
        moved = sent(self._log_weights, sums.device) + self._step_size * means.nan_to_num()
        self._log_weights = moved.log_softmax(0)
        shares = self._log_weights.softmax(0)[codes]
        if isinstance(batch, Shortlist) and len(codes) >= groups:  # every group is in the batch
            return len(every) * shares / counts[codes].clamp(min=1)
        return groups * shares * super()._weights(batch, losses)
