"""Each row's gradient times one direction, for all rows in a pass or two.

Forward-mode differentiation carries the direction through the network beside the activations. No
row's gradient is ever formed, so BatchNorm's coupling of the rows is no obstacle.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.modules.module import register_module_forward_pre_hook

from holdfair.core.devices import forked_generators
from holdfair.core.errors import HoldfairError
from holdfair.guided import ddp_group
from holdfair.guided.batch import Batch
from holdfair.guided.data_parallel import DataParallelModel, average
from holdfair.guided.losses import LossFn, row_losses

# For each model, whether its last backward pass ran a layer again, as gradient checkpointing does.
_recomputes: WeakKeyDictionary[nn.Module, bool] = WeakKeyDictionary()
Weights = dict[str, Tensor]


def trainable(model: nn.Module) -> Weights:
    if ddp_group.is_sharded(model):
        raise HoldfairError(
            "This guide needs whole gradients, which FSDP and DeepSpeed divide among processes. "
            "Train under DDP, with LoRA if memory is short, or use RhoLoss."
        )
    named = ddp_group.unwrapped(model).named_parameters()
    return {name: weight for name, weight in named if weight.requires_grad}


def gradient_at(
    weights: Weights,
    loss_fn: LossFn,
    model: nn.Module,
    batch: Batch,
    reduce: Callable[[Tensor], Tensor],
) -> Weights:
    """The gradient of the reduced row losses at other `weights`, leaving buffers unchanged."""
    leaves = {name: weight.detach().requires_grad_() for name, weight in weights.items()}

    def differentiate(inner: nn.Module) -> Sequence[Tensor]:
        """Differentiate while the weights are swapped, since a checkpointed layer runs again."""
        total = reduce(row_losses(loss_fn, inner, batch))
        with _watched(inner, total):
            return torch.autograd.grad(total, [*leaves.values()], materialize_grads=True)

    gradients = _called_at(leaves | _spare_buffers(model), model, differentiate)
    if isinstance(model, DataParallelModel):
        average(gradients := [each.contiguous() for each in gradients])
    return dict(zip(leaves, gradients, strict=True))


def losses_and_derivatives(
    direction: Weights, loss_fn: LossFn, model: nn.Module, batch: Batch
) -> tuple[Tensor, Tensor]:
    """Each row's loss, ready for `backward`, and its derivative along `direction`."""
    if ddp_group.unwrapped(model) is model and not _recomputes.get(model):
        return _along(direction, {}, loss_fn, model, batch)
    # DDP's wrapper has no forward-mode rule, and must see the pass that is trained on. Nor can
    # a checkpointed layer run again with the direction beside it.
    with torch.no_grad(), same_dropout(batch), _without_checkpointing(model):
        _, derivatives = _along(direction, _spare_buffers(model), loss_fn, model, batch)
    return row_losses(loss_fn, model, batch), derivatives


def same_dropout(batch: Batch) -> AbstractContextManager[None]:
    """Restore the random state after a block, so that the next pass repeats its dropout masks."""
    return forked_generators(batch.rows.device)


def _spare_buffers(model: nn.Module) -> Weights:
    return {name: buffer.clone() for name, buffer in ddp_group.unwrapped(model).named_buffers()}


def _along(
    direction: Weights, buffers: Weights, loss_fn: LossFn, model: nn.Module, batch: Batch
) -> tuple[Tensor, Tensor]:
    # Fused attention has no forward-mode rule.
    with forward_ad.dual_level(), sdpa_kernel(SDPBackend.MATH):
        duals = {n: forward_ad.make_dual(w, direction[n]) for n, w in trainable(model).items()}
        try:
            both = _called_at(duals | buffers, model, lambda net: row_losses(loss_fn, net, batch))
        except NotImplementedError as error:
            is_checkpointed = _recomputes.get(ddp_group.unwrapped(model), False)
            also = " On an older torch, gradient checkpointing may be the cause." * is_checkpointed
            raise HoldfairError(
                "This guide needs forward-mode derivatives, which a layer of this model lacks: "
                f"{str(error).splitlines()[0]} Replace that layer, or use another guide.{also}"
            ) from None
        losses, derivatives = forward_ad.unpack_dual(both)
    assert derivatives is not None
    return losses, derivatives.detach()


def _called_at(
    tensors: Mapping[str, Tensor], model: nn.Module, use: Callable[[nn.Module], Any]
) -> Any:
    named = {f"model.{name}": tensor for name, tensor in tensors.items()}
    return torch.func.functional_call(_User(ddp_group.unwrapped(model)), named, (use,))


class _User(nn.Module):
    """Wraps a loss function's whole call, so that `functional_call` swaps weights for all of it."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, use: Callable[[nn.Module], Any]) -> Any:
        return use(self.model)


@contextmanager
def _watched(model: nn.Module, loss: Tensor) -> Iterator[None]:
    """Record whether the backward pass from `loss` recomputes, which a model need not declare."""
    if model not in _recomputes:
        _refuse_reentrant(loss)
    _recomputes[model] = False
    with register_module_forward_pre_hook(lambda *_: _recomputes.__setitem__(model, True)):
        yield


@contextmanager
def _without_checkpointing(model: nn.Module) -> Iterator[None]:
    """Switch off Hugging Face's checkpointing, which saves nothing in a pass without gradients."""
    layers = [each for each in model.modules() if vars(each).get("gradient_checkpointing") is True]
    for layer in layers:
        vars(layer)["gradient_checkpointing"] = False
    try:
        yield
    finally:
        for layer in layers:
            vars(layer)["gradient_checkpointing"] = True


def _refuse_reentrant(loss: Tensor) -> None:
    """Refuse reentrant checkpointing, under which `autograd.grad` silently gives zeros."""
    waiting, seen = [loss.grad_fn], set()
    while waiting:
        if (node := waiting.pop()) is None or node in seen:
            continue
        if node.name() == "CheckpointFunctionBackward":
            raise HoldfairError(
                "This guide cannot differentiate through reentrant gradient checkpointing. Pass "
                "`use_reentrant=False`: in the Trainer, as `gradient_checkpointing_kwargs`."
            )
        seen.add(node)
        waiting.extend(following for following, _ in node.next_functions)
