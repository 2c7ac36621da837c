"""Where, and at what precision, the arithmetic runs."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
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
    own = f"cuda:{local_rank() % torch.cuda.device_count()}"
    return torch.device(own if launched_processes() > 1 else "cuda")


def autocast(device: torch.device, precision: str) -> AbstractContextManager[Any]:
    """`auto` takes bfloat16 only where the hardware has it, since emulating it is slow."""
    reduced = precision == "bfloat16" or (precision == "auto" and has_bfloat16(device))
    return torch.autocast(device.type, torch.bfloat16, enabled=reduced)


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch's global generators for a block, and hand them back as they were."""
    on_gpu = device.type == "cuda"
    with torch.random.fork_rng(devices=[device] if on_gpu else []):
        torch.default_generator.manual_seed(seed)
        if on_gpu:
            with torch.cuda.device(device):
                torch.cuda.manual_seed(seed)
        yield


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
