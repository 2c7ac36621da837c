"""The seam between a guide and a task: a function that gives one loss for each row."""

from collections.abc import Callable
from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn

from holdfair.core.errors import HoldfairError
from holdfair.guides.batch import Batch

LossFn = Callable[[nn.Module, Any], Tensor]


def cross_entropy(model: nn.Module, data: Any) -> Tensor:
    if not isinstance(data, tuple | list) or len(data) < 2:
        raise HoldfairError(
            "The default loss needs rows of the form (inputs, class_id). "
            "For other rows, pass a `loss_fn(model, batch)` that gives one loss for each row."
        )
    return F.cross_entropy(model(data[0]).float(), data[1].long(), reduction="none")


def row_losses(loss_fn: LossFn, model: nn.Module, batch: Batch) -> Tensor:
    """Any shape but one loss for each row would broadcast against scores or weights, silently."""
    losses = loss_fn(model, batch.data)
    if losses.shape != batch.rows.shape:
        raise HoldfairError(
            f"loss_fn gave shape {tuple(losses.shape)} for {len(batch.rows)} rows. It must give "
            "one loss for each row: use reduction='none', and average over any other axes."
        )
    return losses.float()
