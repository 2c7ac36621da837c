"""torch's fused AdamW, without its `Optimizer` class.

That class imports torch's compiler, which takes seconds, and its hooks are a tenth of a small step.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, cast

import torch
from torch import Tensor, nn

_MOMENTS = "exp_avg", "exp_avg_sq"


class AdamW:
    def __init__(self, model: nn.Module, weight_decay: float) -> None:
        self._weights, self._weight_decay = list(model.parameters()), weight_decay
        self._states: dict[int, dict[str, Tensor]] = {}  # of the weights that have had a gradient
        self._kernel_inputs: dict[tuple[int, ...], list[tuple[Any, ...]]] = {}

    def zero_grad(self) -> None:
        for weight in self._weights:
            weight.grad = None

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        gradients = [weight.grad for weight in self._weights]
        moved = tuple(index for index, each in enumerate(gradients) if each is not None)
        if moved not in self._kernel_inputs:
            self._kernel_inputs = {moved: self._by_type(moved)}
        for indices, weights, means, squares, steps in self._kernel_inputs[moved]:
            torch._foreach_add_(steps, 1)
            torch._fused_adamw_(
                weights,
                [cast(Tensor, gradients[index]) for index in indices],
                means,
                squares,
                [],
                steps,
                lr=learning_rate,
                beta1=0.9,
                beta2=0.999,
                weight_decay=self._weight_decay,
                eps=1e-8,
                amsgrad=False,
                maximize=False,
            )

    def _by_type(self, moved: tuple[int, ...]) -> list[tuple[Any, ...]]:
        """The kernel takes one device and type at a time. torch would sort them at every step."""
        kinds = defaultdict(list)
        for index in moved:
            weight, state = self._weights[index], self._state_of(index)
            entry = index, weight, *(state[name] for name in (*_MOMENTS, "step"))
            kinds[weight.device, weight.dtype].append(entry)
        return [tuple(map(list, zip(*entries, strict=True))) for entries in kinds.values()]

    def state_dict(self) -> dict[str, Tensor]:
        states = self._states.items()
        return {f"{index}.{name}": state[name] for index, state in states for name in state}

    def load_state_dict(self, saved: Mapping[str, Tensor]) -> None:
        """By copying, since the fused step needs each moment laid out as its weight is."""
        for key, value in saved.items():
            index, name = key.split(".")
            self._state_of(int(index))[name].copy_(value)

    def _state_of(self, index: int) -> dict[str, Tensor]:
        if index not in self._states:
            weight = self._weights[index]
            step = torch.zeros((), dtype=torch.float32, device=weight.device)
            self._states[index] = {"step": step} | {n: torch.zeros_like(weight) for n in _MOMENTS}
        return self._states[index]
