"""Each row's gradient times one direction, for all rows in a single pass.

Forward-mode differentiation carries the direction through the network beside the activations.
No row's gradient is ever formed, so BatchNorm's coupling of the rows is no obstacle.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.nn.attention import SDPBackend, sdpa_kernel

from holdfair.core.errors import HoldfairError
from holdfair.guides.batch import Batch
from holdfair.guides.losses import LossFn, row_losses
from holdfair.parallel import ddp_group
from holdfair.parallel.data_parallel import DataParallelModel, average

Weights = dict[str, Tensor]


def trainable(model: nn.Module) -> Weights:
    named = ddp_group.unwrapped(model).named_parameters()
    return {name: weight for name, weight in named if weight.requires_grad}


def gradient_at(
    weights: Weights,
    loss_fn: LossFn,
    model: nn.Module,
    batch: Batch,
    reduce: Callable[[Tensor], Tensor],
) -> Weights:
    """Of the reduced row losses, at other `weights`. The model's running statistics stay put."""
    leaves = {name: weight.detach().requires_grad_() for name, weight in weights.items()}
    total = reduce(_losses_at(leaves | _spare_buffers(model), loss_fn, model, batch))
    gradients: Sequence[Tensor] = torch.autograd.grad(
        total, [*leaves.values()], materialize_grads=True
    )
    if isinstance(model, DataParallelModel):
        average(gradients := [each.contiguous() for each in gradients])
    return dict(zip(leaves, gradients, strict=True))


def losses_and_derivatives(
    direction: Weights, loss_fn: LossFn, model: nn.Module, batch: Batch
) -> tuple[Tensor, Tensor]:
    """Each row's loss, ready for `backward`, and its derivative along `direction`."""
    if ddp_group.unwrapped(model) is model:
        return _along(direction, {}, loss_fn, model, batch)
    # DDP's wrapper has no forward-mode rule, and must see the pass that is trained on.
    with torch.no_grad(), same_dropout(batch):
        _, derivatives = _along(direction, _spare_buffers(model), loss_fn, model, batch)
    return row_losses(loss_fn, model, batch), derivatives


def same_dropout(batch: Batch) -> AbstractContextManager[None]:
    """The next pass after this block draws what the first pass in it drew."""
    return torch.random.fork_rng([batch.rows.device] if batch.rows.is_cuda else [])


def _spare_buffers(model: nn.Module) -> Weights:
    return {name: buffer.clone() for name, buffer in ddp_group.unwrapped(model).named_buffers()}


def _along(
    direction: Weights, buffers: Weights, loss_fn: LossFn, model: nn.Module, batch: Batch
) -> tuple[Tensor, Tensor]:
    # Fused attention has no forward-mode rule.
    with forward_ad.dual_level(), sdpa_kernel(SDPBackend.MATH):
        duals = {n: forward_ad.make_dual(w, direction[n]) for n, w in trainable(model).items()}
        try:
            both = _losses_at(duals | buffers, loss_fn, model, batch)
        except NotImplementedError as error:
            raise HoldfairError(
                "This guide needs forward-mode derivatives, which a layer of this model lacks: "
                f"{str(error).splitlines()[0]} Replace that layer, or use another guide."
            ) from None
        losses, derivatives = forward_ad.unpack_dual(both)
    assert derivatives is not None
    return losses, derivatives.detach()


def _losses_at(
    tensors: Mapping[str, Tensor], loss_fn: LossFn, model: nn.Module, batch: Batch
) -> Tensor:
    named = {f"model.{name}": tensor for name, tensor in tensors.items()}
    return torch.func.functional_call(_Scored(ddp_group.unwrapped(model), loss_fn), named, (batch,))


class _Scored(nn.Module):
    """A loss function may call the model in any way, so the swap of weights goes round it."""

    def __init__(self, model: nn.Module, loss_fn: LossFn) -> None:
        super().__init__()
        self.model, self.loss_fn = model, loss_fn

    def forward(self, batch: Batch) -> Tensor:
        return row_losses(self.loss_fn, self.model, batch)
