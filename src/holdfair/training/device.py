"""Where, and at what precision, the arithmetic runs."""

from contextlib import AbstractContextManager
from typing import Any, cast

import torch
from torch import nn

from holdfair.core.errors import counted
from holdfair.core.launch import launched_processes, local_rank
from holdfair.core.settings import Settings

_STEPS_WORTH_COMPILING = 5000


def best_device() -> torch.device:
    """CUDA where there is one. An empty CUDA_VISIBLE_DEVICES forces the CPU."""
    if not torch.cuda.is_available():
        return torch.device("cpu")
    is_launched = launched_processes() > 1
    return torch.device(
        f"cuda:{local_rank() % torch.cuda.device_count()}" if is_launched else "cuda"
    )


def autocast(device: torch.device, precision: str) -> AbstractContextManager[Any]:
    """`auto` takes bfloat16 only where the hardware has it, since emulating it is slow."""
    reduced = precision == "bfloat16" or (precision == "auto" and has_bfloat16(device))
    return torch.autocast(device.type, torch.bfloat16, enabled=reduced)


def compiled(model: nn.Module, device: torch.device, settings: Settings) -> nn.Module:
    """On a GPU, small batches wait on kernel launches, which CUDA graphs remove.

    On a CPU, compiling takes longer than it saves. Without a compiler the model runs as it is.
    """
    on_gpu = device.type == "cuda"
    worthwhile = on_gpu and settings.steps >= _STEPS_WORTH_COMPILING
    if not (worthwhile if settings.compile is None else settings.compile):
        return model
    fast = torch.compile(model, mode="reduce-overhead" if on_gpu else None, dynamic=False)
    fast.forward = torch._dynamo.config.patch(suppress_errors=True)(fast.forward)  # type: ignore[attr-defined]
    return cast(nn.Module, fast)


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"CPU, {counted(torch.get_num_threads(), 'thread')}"


def has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
