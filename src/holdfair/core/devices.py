"""Where, and at what precision, torch's arithmetic runs, and getting numbers to that device."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, cast

import torch
from torch import Tensor, nn

from holdfair.core.errors import HoldfairError, counted
from holdfair.core.process_group import launched_processes, local_rank
from holdfair.core.settings import Settings

_STEPS_WORTH_COMPILING = 5000


def best_device() -> torch.device:
    """CUDA, or else Apple's GPU for a lone process, or else the CPU, or what the user names."""
    has_mps = torch.backends.mps.is_available() and launched_processes() == 1
    found = {"cuda": torch.cuda.is_available(), "mps": has_mps, "cpu": True}
    usable = [name for name in found if found[name]]
    if (kind := os.environ.get("HOLDFAIR_DEVICE") or usable[0]) not in usable:
        raise HoldfairError(f"HOLDFAIR_DEVICE is {kind!r}. Here it can be {' or '.join(usable)}.")
    if kind != "cuda":
        return torch.device(kind)
    own = f"cuda:{local_rank() % torch.cuda.device_count()}"
    return torch.device(own if launched_processes() > 1 else "cuda")


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    if device.type == "mps":
        return "Apple GPU (MPS)"
    return f"CPU, {counted(torch.get_num_threads(), 'thread')}"


def free_memory(device: torch.device) -> int:
    """The free bytes on a GPU, or 0 on a CPU."""
    if device.type == "mps":
        return torch.mps.recommended_max_memory() - torch.mps.driver_allocated_memory()
    return torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else 0


def may_not_block(device: torch.device) -> bool:
    """Whether a copy can be asynchronous. Off CUDA, it could read a source that was freed."""
    return device.type == "cuda"


def sent(values: Any, device: torch.device) -> Tensor:
    """A tensor on the device. Apple's GPUs lack float64, so they get float32."""
    tensor = torch.as_tensor(values)
    if tensor.device == device:
        return tensor
    if device.type == "mps" and tensor.dtype == torch.float64:
        tensor = tensor.float()
    return tensor.to(device, non_blocking=may_not_block(device))


class Table:
    """Fixed values, which move to the device of the ids that index them and stay there."""

    def __init__(self, values: Any) -> None:
        self._values = torch.as_tensor(values)

    def __call__(self, rows: Tensor) -> Tensor:
        self._values = sent(self._values, rows.device)
        return self._values[rows]


def as_model_input(images: Tensor) -> Tensor:
    """Bytes with channels last become floats from -1 to 1 with channels first."""
    return images.permute(0, 3, 1, 2).float().div_(127.5).sub_(1)


def has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def autocast(device: torch.device, precision: str) -> AbstractContextManager[Any]:
    """`auto` takes bfloat16 only where the hardware has it, since emulating it is slow."""
    reduced = precision == "bfloat16" or (precision == "auto" and has_bfloat16(device))
    if not (reduced or torch.is_autocast_enabled(device.type)):
        return nullcontext()
    return torch.autocast(device.type, torch.bfloat16, enabled=reduced)


def compiled(model: nn.Module, device: torch.device, settings: Settings) -> nn.Module:
    """Compile long runs on a GPU, where CUDA graphs save small batches' kernel launches.

    On a CPU, compiling takes longer than it saves. Without a compiler the model runs as it is.
    """
    on_gpu = device.type == "cuda"
    worthwhile = on_gpu and settings.steps >= _STEPS_WORTH_COMPILING
    if not (worthwhile if settings.compile is None else settings.compile):
        return model
    fast = torch.compile(model, mode="reduce-overhead" if on_gpu else None, dynamic=False)
    fast.forward = torch._dynamo.config.patch(suppress_errors=True)(fast.forward)  # type: ignore[attr-defined]
    return cast(nn.Module, fast)


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch's global generators for a block, and hand them back as they were."""
    with forked_generators(device):
        torch.default_generator.manual_seed(seed)
        if device.type == "mps":
            torch.mps.manual_seed(seed)
        elif device.type == "cuda":
            with torch.cuda.device(device):
                torch.cuda.manual_seed(seed)
        yield


def forked_generators(device: torch.device) -> AbstractContextManager[None]:
    """Restore the CPU's and the device's random generators after a block."""
    if device.type == "cpu":
        return _ForkedOnCpu()
    return torch.random.fork_rng([device], device_type=device.type)


class _ForkedOnCpu:
    """torch's `fork_rng` for the CPU, without its search for accelerators, which slows a step."""

    def __enter__(self) -> None:
        self._state = torch.default_generator.get_state()

    def __exit__(self, *_: object) -> None:
        torch.default_generator.set_state(self._state)
