"""Where, and at what precision, the arithmetic runs."""

from contextlib import AbstractContextManager
from typing import Any

import torch

from holdfair.core.errors import counted


def best_device() -> torch.device:
    """CUDA where there is one. An empty CUDA_VISIBLE_DEVICES forces the CPU."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def autocast(device: torch.device, precision: str) -> AbstractContextManager[Any]:
    """`auto` takes bfloat16 only where the hardware has it, since emulating it is slow."""
    reduced = precision == "bfloat16" or (precision == "auto" and _has_bfloat16(device))
    return torch.autocast(device.type, torch.bfloat16, enabled=reduced)


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"CPU, {counted(torch.get_num_threads(), 'thread')}"


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
