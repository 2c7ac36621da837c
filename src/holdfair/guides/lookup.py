"""A reference's values, looked up by row id on the batch's device."""

import torch
from torch import Tensor

from holdfair.core.errors import HoldfairError
from holdfair.core.reference import Reference
from holdfair.guides.batch import Batch

_CHECKED_BATCHES = 20  # checking waits on the device, and wrong data shows at once


class Lookup:
    def __init__(self, reference: Reference, kind: str) -> None:
        if reference.kind != kind:
            raise HoldfairError(f"This guide needs a Reference that holds each row's {kind}.")
        self._values = torch.tensor(reference.values, dtype=torch.float32)
        self._labels = reference.labels
        self._unchecked = _CHECKED_BATCHES

    def __call__(self, batch: Batch) -> Tensor:
        if self._unchecked:
            self._unchecked -= 1
            self._check(batch)
        self._values = self._values.to(batch.rows.device)
        return self._values[batch.rows]

    def _check(self, batch: Batch) -> None:
        rows, labels = batch.rows.cpu().numpy(), batch.labels
        problem = None
        if rows.max() >= len(self._values):
            problem = f"it has {len(self._values):,} rows, and the batch holds row {rows.max():,}"
        elif self._labels is not None and labels is not None:
            differing = rows[self._labels[rows] != labels.cpu().numpy()]
            if len(differing):
                problem = f"row {differing[0]} had another label then"
        if problem:
            raise HoldfairError(
                f"The reference was made from other data: {problem}. "
                "Fit it on the data set that you train on, with its rows in the same order."
            )
