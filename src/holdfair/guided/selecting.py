"""Ranks, quotas and steering, for the guides that train on a share of each batch."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from holdfair.core.attributes import groups_of
from holdfair.core.devices import sent
from holdfair.core.disk import per_row
from holdfair.core.errors import HoldfairError, listing
from holdfair.guided import ddp_group
from holdfair.guided.batch import Batch
from holdfair.guided.guides.base import Guide
from holdfair.guided.losses import losses_without_gradient, row_losses, rows_with_targets
from holdfair.guided.tally import Stateful
from holdfair.runs.reference import Reference

_MEMORY = 0.95  # of the running recalls, at each step
_FULL_BONUS = 20.0  # nats for each unit of recall that a group is behind, at strength 1
# The next two are in units of the untrained model's mean loss.
_STALENESS_BONUS = 0.15  # for each epoch of picks; it brings forgotten rows back
_MOST_UNSEEN_SCORE = 0.3  # or the easiest group would take every early pick


class Selecting(Guide):
    """A subclass writes `_choose`. A row whose tokens are all masked is never trained on."""

    _chunk: int | None = None

    def batch_loss(self, model: nn.Module, batch: Batch) -> Tensor:
        if not self._is_lazy:
            batch = batch.take(self._choose(model, [batch]))
        losses, is_real = self._trained_losses(model, batch), self._are_real([batch])
        self.tally.add(batch.rows, is_real)
        if is_real is None:
            return losses.mean()
        return (losses * is_real).sum() / is_real.sum().clamp(min=1)

    def _choose_across(
        self, model: nn.Module, batches: Sequence[Batch]
    ) -> list[tuple[Batch, Tensor]]:
        """One step's selection from several small batches: each row alone, and its weight.

        Every process selects the same number of rows, and must pass each to `_trained_losses`.
        """
        for batch in batches:
            self._admit(batch)
        rows = [batch.take(slice(i, i + 1)) for batch in batches for i in range(len(batch.rows))]
        chosen = [rows[place] for place in self._choose(model, batches).tolist()]
        ids, is_real = torch.cat([row.rows for row in chosen]), self._are_real(chosen)
        self.tally.add(ids, is_real)
        self.guard.watch()
        weights = torch.ones_like(ids) if is_real is None else is_real
        return list(zip(chosen, weights / weights.sum().clamp(min=1), strict=True))

    @abstractmethod
    def _choose(self, model: nn.Module, batches: Sequence[Batch]) -> Tensor:
        """The positions of the selected rows, counted through the batches."""

    def _trained_losses(self, model: nn.Module, batch: Batch) -> Tensor:
        return row_losses(self.loss_fn, model, batch)

    def _candidates_losses(self, model: nn.Module, batches: Sequence[Batch]) -> Tensor:
        return torch.cat(
            [losses_without_gradient(self.loss_fn, model, batch, self._chunk) for batch in batches]
        )

    def _ranked(self, scores: Tensor, batches: Sequence[Batch] = ()) -> Tensor:
        """Best first. Ties go to the earlier row."""
        if (is_real := self._are_real(batches)) is not None:
            scores = scores.masked_fill(~is_real, -torch.inf)
        return scores.argsort(descending=True, stable=True)

    def _are_real(self, batches: Sequence[Batch]) -> Tensor | None:
        found = (rows_with_targets(self.loss_fn, batch.data) for batch in batches)
        parts = [part for part in found if part is not None]
        return torch.cat(parts) if parts else None

    def _size_problem(self, candidates: int) -> str | None:
        """Refuse a size at which rounding doubles the share kept, or halves the share dropped."""
        kept = max(1, round(self.keep * candidates))
        share = kept / candidates
        if share <= 2 * self.keep and 1 - share >= (1 - self.keep) / 2:
            return None
        enough = round(1 / min(self.keep, 1 - self.keep))
        return (
            f"With keep={self.keep:g}, a batch of {candidates} would train on {kept}, which is "
            f"{share:.0%} of the rows: a guide selects within one batch, even if gradients are "
            f"accumulated. Give it {enough} rows or more at a time. `RhoLoss(scoring_chunk="
            f"{candidates})` then scores them in as little memory as before."
        )


class Quotas(Stateful):
    """Each group's share of the picks. A shortfall carries over, so small batches meet it too."""

    saved = ("_picked",)

    def __init__(self, groups: pd.Categorical, shares: Mapping[str, float]) -> None:
        self._codes = torch.tensor(groups.codes.astype("int64"))
        self._shares = torch.tensor([shares[group] for group in groups.categories]).double()
        self._picked = torch.zeros_like(self._shares)

    @classmethod
    def of(cls, reference: Reference, attributes: pd.DataFrame) -> Self | None:
        """The quotas that a reference's repair calls for, if any."""
        if reference.repair.get("applied") != "quotas":
            return None
        shares = reference.repair["target"]
        if attributes.empty or not set(groups_of(attributes).categories) <= set(shares):
            raise HoldfairError(
                f"This reference sets quotas for {listing(shares)}. Give each training row's "
                "group, as it was given to the repair."
            )
        return cls(groups_of(attributes), shares)

    def choose(self, ranked: Tensor, count: int) -> Tensor:
        """Positions among `ranked`, which holds the candidates' row ids, best first."""
        held = self._codes, self._shares, self._picked
        self._codes, self._shares, self._picked = (sent(each, ranked.device) for each in held)
        codes = self._codes[ranked]
        chosen = self._by_claim(codes, count)[:count].sort().values
        self._picked.index_add_(0, codes[chosen], self._picked.new_ones(len(chosen)))
        return chosen

    def _by_claim(self, codes: Tensor, count: int) -> Tensor:
        claims = (self._picked[codes] + rank_within(codes) + 0.5) / self._shares[codes]
        return claims.argsort(stable=True)


class Floors(Quotas):
    """The best rows, except that no group falls below its share."""

    @classmethod
    def of(cls, reference: Reference, attributes: pd.DataFrame) -> Self | None:
        """The floors that a reference's repair calls for, or None if the guide lacks its groups."""
        floors = reference.repair.get("floors", {})
        if attributes.empty or not set(groups_of(attributes).categories) <= set(floors):
            return None
        return cls(groups_of(attributes), floors)

    def _by_claim(self, codes: Tensor, count: int) -> Tensor:
        owed = (self._shares * (self._picked.sum() + count) - self._picked).floor()
        return wanted_first(rank_within(codes) < owed[codes])


def rank_within(codes: Tensor) -> Tensor:
    """For each entry, how many with the same code come before it."""
    ordered, order = codes.sort(stable=True)
    within = torch.arange(len(codes), device=codes.device) - torch.searchsorted(ordered, ordered)
    return torch.empty_like(within).scatter_(0, order, within)


def wanted_first(is_wanted: Tensor) -> Tensor:
    """The positions of the wanted entries and then of the others, each in their order."""
    return is_wanted.int().argsort(descending=True, stable=True)


class Steering(Stateful):
    """A bonus in score for the groups whose recall is behind.

    Recall is read from the candidates' losses, as a skewed holdout has too few rows of those
    groups. Only the rows in `counted`, such as the positive ones, are measured or earn the bonus.
    """

    saved = ("_sums",)

    def __init__(self, strength: float, groups: pd.Categorical, counted: NDArray[np.bool_]) -> None:
        self._strength, others = strength, len(groups.categories)
        self._codes = torch.tensor(np.where(counted, groups.codes.astype(np.int64), others))
        self._sums = torch.zeros(others + 1, 2, dtype=torch.float32)  # of recall, and of rows

    @classmethod
    def of(
        cls,
        strength: float,
        attributes: pd.DataFrame,
        labels: NDArray[np.int64] | None,
        positive: int | None,
    ) -> Self | None:
        if not 0 <= strength <= 1:
            raise HoldfairError(f"steer is {strength}, and must be 0 to 1.")
        if not strength:
            return None
        if attributes.empty or (positive is not None and labels is None):
            raise HoldfairError("Steering needs each row's group, and its class for `positive`.")
        groups, counted = groups_of(attributes), np.ones(len(attributes), bool)
        if labels is not None and (positive is not None or labels.max() == 1):
            is_positive = labels == (1 if positive is None else positive)
            # Groups that are classes have no positive rows apart from their own.
            if pd.Series(is_positive).groupby(groups.codes).nunique().max() > 1:
                counted = is_positive
        return cls(strength, groups, counted)

    def bonus(self, rows: Tensor, losses: Tensor) -> Tensor:
        self._codes, self._sums = self._codes.to(rows.device), self._sums.to(rows.device)
        codes, losses = self._codes[rows], ddp_group.gathered(losses)
        news = torch.stack([(-losses).exp(), torch.ones_like(losses)], dim=1)
        news = news.where(losses.isfinite()[:, None], 0)
        hits, seen = self._sums.mul_(_MEMORY).index_add_(0, ddp_group.gathered(codes), news)[:-1].T
        recall = hits / seen
        behind = (recall.nanmean() - recall).nan_to_num().relu()
        return _FULL_BONUS * self._strength * torch.nn.functional.pad(behind, (0, 1))[codes]


class LastLosses(Stateful):
    """Each row's loss when last trained on. An unseen row has the mean of the first losses."""

    saved = ("_losses", "_recorded_at", "_recorded", "_untrained")

    def __init__(self, rows: int) -> None:
        self._losses = torch.from_numpy(per_row(torch.nan, (rows,), "float32"))
        self._recorded_at = torch.from_numpy(per_row(0, (rows,), "float32"))  # in epochs
        self._recorded = 0
        self._untrained = torch.zeros((), dtype=torch.float32)

    def reducible(self, rows: Tensor, irreducible: Tensor) -> Tensor:
        ids, floor = rows.to(self._losses.device), irreducible.to(self._losses.device)
        last, age = self._losses[ids], self._epochs - self._recorded_at[ids]
        unit = self._untrained.abs()
        unseen = torch.minimum(self._untrained - floor, _MOST_UNSEEN_SCORE * unit)
        seen = last - floor + _STALENESS_BONUS * unit * age
        return torch.where(last.isnan(), unseen, seen).to(rows.device)

    def record(self, rows: Tensor, losses: Tensor, is_real: Tensor | None = None) -> None:
        """Rule out rows without targets for good, and treat a loss that overflowed as unseen."""
        losses = losses.where(losses.isfinite(), torch.nan)
        if is_real is not None:
            losses = losses.where(is_real, -torch.inf)
        rows, losses = ddp_group.gathered(rows), ddp_group.gathered(losses)
        held = self._losses, self._recorded_at, self._untrained
        self._losses, self._recorded_at, self._untrained = (each.to(rows.device) for each in held)
        first = losses.where(losses.isfinite(), torch.nan).nanmean().nan_to_num()
        self._untrained = self._untrained.where(self._untrained != 0, first)
        self._losses[rows] = losses
        self._recorded_at.index_fill_(0, rows, self._epochs)
        self._recorded += len(rows)

    @property
    def _epochs(self) -> float:
        return self._recorded / len(self._losses)
