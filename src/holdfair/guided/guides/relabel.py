from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from holdfair.core.errors import HoldfairError
from holdfair.guided.batch import Batch
from holdfair.guided.guides.base import Guide, Workbench
from holdfair.guided.holdout import Holdout, Lookup, drawn_beside
from holdfair.guided.losses import classify
from holdfair.runs.reference import Reference


class Relabel(Guide):
    """Cross-entropy against corrected labels, in place of the given ones.

    Selection can only pass over a wrong label, and this mends it. A step costs about what a
    uniform one does.

    Args:
        reference: The soft labels of `fit_labels`.
        holdout: Trusted rows, a few of which join each batch. Each counts as a training row does.
        groups: Each training row's group, for the tally.

    Examples:
        >>> model = train_under(hf.Relabel(hf.fit_labels(make_model, train, holdout, steps=5)))
    """

    reference_kind = "soft_label"
    adds_holdout = True

    def __init__(self, reference: Reference, holdout: Any = None, *, groups: Any = None) -> None:
        super().__init__(groups=groups, reference=reference)
        if not (record := reference.details.get("relabelling")):
            raise HoldfairError("This guide needs soft labels. `fit_labels` makes them.")
        self._targets, self._holdout_ratio = Lookup(reference, reference.kind), 0.0
        if holdout is not None:
            held = Holdout.of(holdout)
            weights = np.array(record["holdout_weights"])[held.labels()]
            self.holdout = replace(held, weights=weights)
            self._holdout_ratio = record["fresh_holdout_share"] * weights.sum() / len(reference)

    @classmethod
    def for_run(cls, bench: Workbench) -> Self:
        reference = bench.reference(cls.reference_kind)
        return cls(reference, bench.holdout(repaired=False), groups=bench.groups)

    def batch_loss(self, model: nn.Module, batch: Batch) -> Tensor:
        self.tally.add(batch.rows)
        rows, targets = len(batch.rows), self._targets(batch.rows)
        if not self._holdout_ratio:
            return _soft_loss(classify(model, batch.data)[0], targets)
        count = max(1, round(self._holdout_ratio * rows))
        held = drawn_beside(batch, self.holdout, self.tally.steps, count)
        # Token batches differ in padding, so run apart. Others share a pass, for BatchNorm.
        parts = [batch, held] if isinstance(batch.data, Mapping) else [batch.joined(held)]
        logits, labels = map(torch.cat, zip(*(classify(model, p.data) for p in parts), strict=True))
        trusted = self._holdout_ratio * F.cross_entropy(logits[rows:], labels[rows:])
        return (_soft_loss(logits[:rows], targets) + trusted) / (1 + self._holdout_ratio)


class Best(Relabel):
    """Trains on corrected labels if they do better on the holdout, and else on the given ones."""

    reference_kind = "chosen_label"


def _soft_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Cross-entropy against soft labels, padded with zeros if the model has spare outputs."""
    return F.cross_entropy(logits, F.pad(targets, (0, logits.shape[1] - targets.shape[1])))
