"""A model whose rows are divided among processes, and whose outputs come back whole.

A guide sees the global batch and every row's loss, just as in one process. So selection, weight
normalisation and the guide's state are global, and no guide has code for them.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from holdfair.core import process_group


class DataParallelModel(nn.Module):
    """Every tensor that goes in or comes out has rows as its first axis."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        rows, rank, size = len(args[0]), process_group.rank(), process_group.size()
        start, end = rows * rank // size, rows * (rank + 1) // size
        # A process with no rows runs two and keeps none, so that it still has gradients.
        taken = slice(start, end) if end > start else slice(2)

        def own(value: Any) -> Any:
            return value[taken] if torch.is_tensor(value) else value

        def whole(output: Tensor) -> Tensor:
            return _Rejoin.apply(output[: end - start], start, rows)

        output = self.module(*map(own, args), **{name: own(kwargs[name]) for name in kwargs})
        if isinstance(output, Mapping):
            return type(output)(**{name: whole(output[name]) for name in output})
        return whole(output)

    def synchronise(self) -> None:
        """Average the gradients after `backward`. As under DDP, buffers are the first process's."""
        average([weight.grad for weight in self.parameters() if weight.grad is not None])
        if buffers := [each for each in self.buffers() if each.is_floating_point()]:
            dist.broadcast(flat := _flat(buffers), 0)
            _unflatten(flat, buffers)


def average(gradients: list[Tensor]) -> None:
    """Average gradients over the processes, in place and in one message."""
    _unflatten(process_group.summed(_flat(gradients)) / process_group.size(), gradients)


class _Rejoin(torch.autograd.Function):
    """Every process's rows. A gradient flows back through this process's rows alone."""

    @staticmethod
    def forward(ctx: Any, own: Tensor, start: int, rows: int) -> Tensor:
        ctx.part, ctx.rows = slice(start, start + len(own)), rows
        return _Rejoin.jvp(ctx, own)

    @staticmethod
    def jvp(ctx: Any, *inputs: Any) -> Tensor:
        whole = inputs[0].new_zeros(ctx.rows, *inputs[0].shape[1:])
        whole[ctx.part] = inputs[0]
        return process_group.summed(whole)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        # Multiply by the number of processes, since `average` divides by it.
        return gradients[0][ctx.part] * process_group.size(), None, None


def _flat(tensors: Iterable[Tensor]) -> Tensor:
    return torch.cat([each.reshape(-1) for each in tensors])


def _unflatten(flat: Tensor, tensors: list[Tensor]) -> None:
    for each, values in zip(tensors, flat.split([t.numel() for t in tensors]), strict=True):
        each.copy_(values.view(each.shape))
