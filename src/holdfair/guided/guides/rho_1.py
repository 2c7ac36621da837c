from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from holdfair.core.attributes import groups_of
from holdfair.core.devices import Table
from holdfair.core.errors import HoldfairError
from holdfair.guided.batch import Batch, other_data
from holdfair.guided.guides.base import Guide, Workbench
from holdfair.guided.losses import counted_tokens, sequence_loss, token_losses
from holdfair.guided.selecting import rank_within, wanted_first
from holdfair.runs.reference import Reference

_REFERENCE = "holdfair_reference_losses"


class Rho1(Guide):
    """Selective language modelling (Rho-1; Lin et al., 2024), for a causal language model.

    Reads every token of a batch, and trains on the share `keep` of them whose loss most exceeds
    the reference's, which `fit_token_reference` stored. A step costs what a uniform one does. In
    the tally, a row counts as the share of its tokens that were selected.

    Args:
        reference: From `fit_token_reference`.
        keep: The share of the tokens to train on.
        groups: Each training row's group. If the reference was repaired with groups, they are
            needed, and each keeps a least share of its tokens in every batch.

    Examples:
        >>> reference = hf.fit_token_reference(make_language_model, texts, texts[:8], steps=2)
        >>> model = train_under(hf.Rho1(reference), make_language_model(), texts)
    """

    reference_kind = "token_loss"
    trains = ("language model",)

    def __init__(self, reference: Reference, keep: float = 0.6, *, groups: Any = None) -> None:
        super().__init__(loss_fn=sequence_loss, groups=groups, reference=reference, keep=keep)
        if reference.tokens is None:
            raise HoldfairError("Rho1 needs each token's loss. `fit_token_reference` gives it.")
        self._tokens, self._floor = reference.tokens, reference.repair.get("floor", 0.0)
        if self._floor:
            if self.tally.attributes.empty:
                raise HoldfairError(
                    "This reference was repaired for groups. Give the guide the same `groups`."
                )
            named = groups_of(self.tally.attributes)
            self._codes, self._groups = Table(named.codes.astype(np.int64)), len(named.categories)

    @classmethod
    def for_run(cls, bench: Workbench) -> Self:
        raise HoldfairError("Rho1 is for a language model in your own loop or the Trainer.")

    def loss(self, model: nn.Module, batch: Batch) -> Tensor:
        """The reference stays on the host, so a batch that is still there costs no wait."""
        if isinstance(batch, Batch):
            batch = batch._replace(data={_REFERENCE: self._looked_up(batch), **batch.data})
        return super().loss(model, batch)

    def batch_loss(self, model: nn.Module, batch: Batch) -> Tensor:
        data = dict(batch.data)
        irreducible = data.pop(_REFERENCE)
        losses, counted, router_loss = token_losses(model, data)
        chosen = self._chosen(batch.rows, losses.detach() - irreducible, counted)
        self.tally.add(batch.rows, chosen.sum(dim=1) / counted.sum(dim=1).clamp(min=1))
        return torch.where(chosen, losses, 0).sum() / chosen.sum().clamp(min=1) + router_loss

    def _chosen(self, rows: Tensor, excess: Tensor, counted: Tensor) -> Tensor:
        """Which tokens to train on. Ties go to the earlier token."""
        scores = excess.masked_fill(~counted, -torch.inf).flatten()
        ranked = scores.argsort(descending=True, stable=True)
        if self._floor:
            codes = self._codes(rows)
            sizes = codes.new_zeros(self._groups).index_add(0, codes, counted.sum(dim=1))
            codes = codes[ranked // counted.shape[1]]
            is_owed = rank_within(codes) < (self._floor * self.keep * sizes).floor()[codes]
            ranked = ranked[wanted_first(is_owed)]
        count = (self.keep * counted.sum()).round().clamp(min=1)
        return (ranked.argsort() < count).view_as(counted) & counted

    def _looked_up(self, batch: Batch) -> Tensor:
        """The reference's loss on each token, once it is checked to be the one that was scored."""
        self._check_batch(batch := batch.to("cpu"))
        counted, ids = counted_tokens(batch.data).numpy(), batch.data["input_ids"]
        positions = batch.data.get("attention_mask", torch.ones_like(ids)).long().cumsum(1) - 1
        rows = batch.rows.numpy()[counted.nonzero()[0]]
        places = self._tokens.starts[rows] + positions.numpy()[counted]
        is_other = self._tokens.ids.take(places, mode="clip") != ids.numpy()[counted]
        if len(differing := rows[is_other | (places >= self._tokens.starts[rows + 1])]):
            raise other_data(f"row {differing[0]} had other tokens then")
        losses = np.zeros(counted.shape, np.float32)
        losses[counted] = self._tokens.losses[places]
        return torch.from_numpy(losses)
