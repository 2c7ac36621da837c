"""What differs among devices, and getting numbers to one without waiting for it."""

from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor


def may_not_block(device: torch.device) -> bool:
    """CUDA copies the source before it returns. Other devices may read it after it is freed."""
    return device.type == "cuda"


def sent(values: Any, device: torch.device) -> Tensor:
    """Apple's GPUs lack float64, and get float32 in its place."""
    tensor = torch.as_tensor(values)
    if tensor.device == device:
        return tensor
    if device.type == "mps" and tensor.dtype == torch.float64:
        tensor = tensor.float()
    return tensor.to(device, non_blocking=may_not_block(device))


def forked_generators(device: torch.device) -> AbstractContextManager[None]:
    """The CPU's and the device's are handed back as they were."""
    if device.type == "cpu":
        return _ForkedOnCpu()
    return torch.random.fork_rng([device], device_type=device.type)


class _ForkedOnCpu:
    """torch's `fork_rng` looks for accelerators each time, which shows in a small step."""

    def __enter__(self) -> None:
        self._state = torch.default_generator.get_state()

    def __exit__(self, *_: object) -> None:
        torch.default_generator.set_state(self._state)


class Table:
    """Fixed values, which move to the device of the ids that index them and stay there."""

    def __init__(self, values: Any) -> None:
        self._values = torch.as_tensor(values)

    def __call__(self, rows: Tensor) -> Tensor:
        self._values = sent(self._values, rows.device)
        return self._values[rows]
