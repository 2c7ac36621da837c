"""A reference's values, looked up by row id on the batch's device."""

import torch
from torch import Tensor

from holdfair.core.disk import per_row
from holdfair.core.errors import HoldfairError
from holdfair.core.reference import Reference
from holdfair.guides.batch import Batch


class Lookup:
    def __init__(self, reference: Reference, kind: str) -> None:
        if reference.kind != kind:
            raise HoldfairError(f"This guide needs a Reference that holds each row's {kind}.")
        self._values = torch.from_numpy(per_row(reference.values, dtype="float32"))

    def __call__(self, rows: Tensor) -> Tensor:
        self._values = self._values.to(rows.device)
        return self._values[rows]


def check_batch(batch: Batch, rows: int, reference: Reference | None) -> None:
    """Refuse a batch from other data than the guide's `rows` were. It waits on the device."""
    ids, labels = batch.rows.cpu().numpy(), batch.labels
    problem = None
    if 0 < rows <= ids.max():
        problem = f"it has {rows:,} rows, and the batch holds row {ids.max():,}"
    elif reference is not None and reference.labels is not None and labels is not None:
        differing = ids[reference.labels[ids] != labels.cpu().numpy()]
        if len(differing):
            problem = f"row {differing[0]} had another label then"
    if problem:
        raise HoldfairError(
            f"The guide was made for other data: {problem}. Make its reference and its groups "
            "from the data set that you train on, with the rows in the same order."
        )
