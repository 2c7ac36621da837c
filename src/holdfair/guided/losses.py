"""The seam between a guide and a task: a function that gives one loss for each row or token."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from holdfair.core.errors import HoldfairError
from holdfair.core.settings import Objective
from holdfair.guided import ddp_group
from holdfair.guided.batch import Batch, labels_in

LossFn = Callable[[nn.Module, Any], Tensor]
IGNORED = -100  # the label of a token that has no loss
ROUTER_WEIGHT = "router_aux_loss_coef"


def cross_entropy(model: nn.Module, data: Any) -> Tensor:
    logits, labels = classify(model, data)
    return F.cross_entropy(logits, labels, reduction="none")


cross_entropy.objective = Objective.CLASSES  # type: ignore[attr-defined]


def objective_of(loss_fn: LossFn) -> Objective:
    """The loss function's `objective` attribute, or `CUSTOM` if it has none."""
    return getattr(loss_fn, "objective", Objective.CUSTOM)


def classify(model: nn.Module, data: Any) -> tuple[Tensor, Tensor]:
    """The logits and the class ids. A dict's other entries go to the model by name."""
    if (labels := labels_in(data)) is None:
        raise HoldfairError(
            "The default loss needs rows of the form (inputs, class_id), or dicts with a class id "
            "under `label` or `labels`. For other rows, pass a `loss_fn(model, batch)` that gives "
            "one loss for each row."
        )
    if isinstance(data, Mapping):
        named = {k: v for k, v in data.items() if torch.is_tensor(v) and v is not labels}
        is_lone = len(named) == 1 and not hasattr(ddp_group.unwrapped(model), "config")
        output = model(*named.values()) if is_lone else model(**named)
    else:
        output = model(data[0])
    return (output["logits"] if isinstance(output, Mapping) else output).float(), labels.long()


def row_losses(loss_fn: LossFn, model: nn.Module, batch: Batch) -> Tensor:
    """One loss for each row. Any other shape would silently broadcast against scores or weights."""
    losses = loss_fn(model, batch.data)
    if losses.shape != batch.rows.shape:
        raise HoldfairError(
            f"loss_fn gave shape {tuple(losses.shape)} for {len(batch.rows)} rows. It must give "
            "one loss for each row: use reduction='none', and average over any other axes."
        )
    return losses.float()


def rows_with_targets(loss_fn: LossFn | None, data: Any) -> Tensor | None:
    """For rows of tokens, whether each has one that is not masked. The others' losses are 0."""
    if counted := getattr(loss_fn, "counted", None):
        return counted(data).any(dim=1)
    labels = data.get("labels") if isinstance(data, Mapping) else None
    if not torch.is_tensor(labels) or labels.ndim < 2 or labels.is_floating_point():
        return None
    return (labels.long() != IGNORED).flatten(1).any(dim=1)


def require_targets(load: Callable[[Any], Batch], rows: int) -> None:
    """Refuse a holdout with nothing to learn from. It reads only as far as the first target."""
    for start in range(0, rows, 32):
        with torch.random.fork_rng([]):
            found = rows_with_targets(None, load(np.arange(start, min(start + 32, rows))).data)
        if found is None or found.any():
            return
    raise HoldfairError(
        f"Every label in the holdout is {IGNORED}, so it has nothing to learn from. Check that "
        "truncation has not cut off the responses, and that the mask finds them."
    )


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Evaluation mode for a block. Each layer gets its own mode back."""
    modes = {layer: layer.training for layer in model.modules()}
    model.eval()
    try:
        yield
    finally:
        for layer, mode in modes.items():
            layer.training = mode


def losses_without_gradient(
    loss_fn: LossFn, model: nn.Module, batch: Batch, chunk: int | None = None
) -> Tensor:
    """Row losses, in even pieces of about `chunk` rows, so that activations stay in the cache."""
    rows, model = len(batch.rows), ddp_group.unwrapped(model)
    pieces = max(1, rows // chunk) if chunk else 1
    ends = pairwise(rows * piece // pieces for piece in range(pieces + 1))
    with torch.no_grad():
        losses = [row_losses(loss_fn, model, batch.take(slice(*piece))) for piece in ends]
    # Weights that autocast cached under no_grad would reach the next pass with no gradient.
    torch.clear_autocast_cache()
    return torch.cat(losses)


def sums_by(codes: Tensor, losses: Tensor, groups: int) -> tuple[Tensor, Tensor]:
    """Each group's sum of losses, and its number of them. An overflow is not counted."""
    zeros, is_finite = losses.new_zeros(groups), losses.isfinite()
    sums = zeros.index_add(0, codes, losses.where(is_finite, 0))
    return sums, zeros.index_add(0, codes, is_finite.to(losses.dtype))


def unless_broken(new: Tensor, old: Tensor) -> Tensor:
    """The new state, or the old one if it overflowed, since a trainer skips such a step."""
    return torch.where(new.isfinite().all(), new, old)


class Predicted(NamedTuple):
    """`losses` and `counted` have the shape of `input_ids`. An uncounted token's loss is 0."""

    losses: Tensor
    counted: Tensor
    router_loss: Tensor | float  # a mixture of experts' load-balancing loss


def sequence_loss(model: nn.Module, batch: Mapping[str, Tensor]) -> Tensor:
    """A causal language model's mean loss on each sequence's tokens. Padding does not count.

    Where a mixture of experts gives its router's loss, that is added to every sequence's.

    Args:
        model: A causal language model.
        batch: `input_ids`, and any `attention_mask` and `labels`.

    Returns:
        One loss for each sequence.

    Examples:
        >>> from holdfair.integrations.transformers import sequence_loss
        >>> sequence_loss(make_language_model(), {"input_ids": torch.tensor([[1, 2, 3]])}).shape
        torch.Size([1])
    """
    losses, counted, router_loss = token_losses(model, batch)
    return losses.sum(dim=1) / counted.sum(dim=1).clamp(min=1) + router_loss


def counted_tokens(batch: Mapping[str, Tensor]) -> Tensor:
    return _targets(batch) != IGNORED


sequence_loss.objective = Objective.TOKENS  # type: ignore[attr-defined]
sequence_loss.counted = counted_tokens  # type: ignore[attr-defined]


def token_losses(model: nn.Module, batch: Mapping[str, Any]) -> Predicted:
    targets = _targets(batch)
    output = model(**{name: batch[name] for name in batch if name not in ("labels", ROUTER_WEIGHT)})
    logits = output.logits[:, -targets.shape[1] :]  # prompt tuning puts its own tokens in front
    following = targets.roll(-1, 1).flatten()
    losses = F.cross_entropy(logits.flatten(0, 1).float(), following, reduction="none")
    router_loss = getattr(output, "aux_loss", None)
    router_loss = 0.0 if router_loss is None else _router_weight(model, batch) * router_loss
    return Predicted(losses.view_as(targets).roll(1, 1), targets != IGNORED, router_loss)


def _targets(batch: Mapping[str, Tensor]) -> Tensor:
    """The labels, with `IGNORED` at padding and at each first token, which has no context."""
    if not isinstance(batch, Mapping) or "input_ids" not in batch:
        raise HoldfairError("A language model's rows are dicts with `input_ids`. Tokenise them.")
    targets = batch.get("labels", batch["input_ids"])
    if targets.shape != batch["input_ids"].shape:
        raise HoldfairError(
            f"`labels` has shape {tuple(targets.shape)}, and a causal language model needs one "
            "label for each of `input_ids`. For a classifier, use the default loss."
        )
    if "attention_mask" in batch:
        mask = batch["attention_mask"].bool()
        targets = targets.masked_fill(~(mask & mask.roll(1, 1)), IGNORED)
    return F.pad(targets[:, 1:], (1, 0), value=IGNORED)


def _router_weight(model: nn.Module, batch: Mapping[str, Any]) -> float:
    if ROUTER_WEIGHT in batch:
        return batch[ROUTER_WEIGHT]
    for layer in model.modules():
        for name in ROUTER_WEIGHT, "aux_loss_coef":
            if hasattr(layer, name):
                return getattr(layer, name)
    raise HoldfairError(
        f"The model gives an `aux_loss`, but not its weight. Set `model.{ROUTER_WEIGHT}`."
    )
