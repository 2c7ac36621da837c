"""Progress and time left, on standard error."""

import logging
import sys
from typing import Any

from tqdm.auto import tqdm

log = logging.getLogger("holdfair")


def progress(title: str, total: int | None, unit: str = "step") -> "tqdm[Any]":
    """A bar that appears once the work proves slow. In a log file it gives occasional lines.

    Raise the `holdfair` logger's level to WARNING to turn it off.
    """
    live = sys.stderr.isatty()
    line = "{desc}: {n_fmt} of {total_fmt} {unit}s, {remaining} left\n"
    return tqdm(
        desc=title,
        total=total,
        unit=unit,
        unit_scale=unit == "byte",
        leave=False,
        delay=1 if live else 5,
        mininterval=0.2 if live else 20,
        maxinterval=60,
        bar_format=None if live else line,
        disable=log.level >= logging.WARNING,
    )
