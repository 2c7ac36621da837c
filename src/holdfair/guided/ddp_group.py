"""The other processes of a user's DDP loop, each of which has a batch of its own.

A guide picks within its process's batch, and learns from the batches of all.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

_ignored = ContextVar("peers_ignored", default=False)


@contextmanager
def ignored() -> Iterator[None]:
    """Ignore the other processes. In holdfair's own loop, a guide is given the whole batch."""
    token = _ignored.set(True)
    try:
        yield
    finally:
        _ignored.reset(token)


def rank() -> int:
    return dist.get_rank() if _count() > 1 else 0


def gathered(rows: Tensor) -> Tensor:
    """Every process's rows, end to end, without gradients. Their numbers may differ."""
    if _count() == 1:
        return rows.detach() if rows.requires_grad else rows
    sizes = torch.zeros(_count(), dtype=torch.int64, device=rows.device)
    sizes[rank()] = len(rows)
    dist.all_reduce(sizes)
    whole = rows.new_zeros(int(sizes.sum()), *rows.shape[1:])
    whole.split(sizes.tolist())[rank()].copy_(rows.detach())
    dist.all_reduce(whole)
    return whole


def unwrapped(model: nn.Module) -> nn.Module:
    """The model without its wrapper. DDP must see only the pass that is trained on.

    On several GPUs without a launcher, the `Trainer` wraps a model in `DataParallel`.
    """
    return model.module if isinstance(model, DistributedDataParallel | nn.DataParallel) else model


def is_sharded(model: nn.Module) -> bool:
    """Whether FSDP, of either kind, or DeepSpeed has divided the model's weights."""
    marks = "_is_fsdp_managed_module", "zero_optimization"
    return any(mark in vars(m) or hasattr(type(m), mark) for m in model.modules() for mark in marks)


def _count() -> int:
    is_on = not _ignored.get() and dist.is_available() and dist.is_initialized()
    return dist.get_world_size() if is_on else 1
