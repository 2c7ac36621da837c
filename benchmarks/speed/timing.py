"""Timing arms in turn, so that a slow spell of the machine falls on all of them."""

import platform
import resource
import sys
from pathlib import Path
from statistics import median
from time import perf_counter


def interleaved(arms, rounds):
    """Each arm's seconds in every round, after one round to warm up. The order alternates."""
    seconds = {name: [] for name in arms}
    for turn in range(rounds + 1):
        for name in list(arms)[:: (-1) ** turn]:
            start = perf_counter()
            arms[name]()
            if (torch := sys.modules.get("torch")) and torch.cuda.is_available():
                torch.cuda.synchronize()
            seconds[name].append(perf_counter() - start)
    return {name: times[1:] for name, times in seconds.items()}


def ratio(ours, theirs):
    """The median of the rounds' ratios, then the lowest and the highest."""
    ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
    return f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


def peak_gigabytes(usage=None):
    usage = usage or resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024)


def hardware():
    import torch

    from holdfair.core.devices import best_device, describe

    return f"{describe(best_device())}; {processor()}; torch {torch.__version__}"


def processor():
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(": ")[2] for line in lines if line.startswith("model name")]
    return names[0] if names else platform.processor()
