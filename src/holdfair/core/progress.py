"""Progress and time left, on standard error."""

import io
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tqdm.auto import tqdm

log = logging.getLogger("holdfair")


class _Lines(io.TextIOBase):
    """Turns a bar's redrawing into whole lines."""

    def write(self, text: str) -> int:
        if text.strip():
            print(text.strip(), file=sys.stderr)
        return len(text)


def progress(title: str, total: int | None, unit: str = "step") -> "tqdm[Any]":
    """A bar that appears once the work proves slow. In a log file it gives occasional lines.

    Raise the `holdfair` logger's level to WARNING to turn it off.
    """
    live = sys.stderr.isatty()
    line = "{desc}: {n_fmt} of {total_fmt} {unit}s, {remaining} left"
    return tqdm(
        desc=title,
        total=total,
        unit=unit,
        unit_scale=unit == "byte",
        leave=False,
        file=sys.stderr if live else _Lines(),
        delay=1 if live else 5,
        mininterval=0.2 if live else 20,
        maxinterval=60,
        bar_format=None if live else line,
        position=None if live else 0,
        disable=log.level >= logging.WARNING,
    )


@contextmanager
def silenced(logger: logging.Logger = log) -> Iterator[None]:
    """Drop a logger's messages, as when work is repeated in each fold."""

    def passes(_: logging.LogRecord) -> bool:  # one for each call, so that calls can nest
        return False

    logger.addFilter(passes)
    try:
        yield
    finally:
        logger.removeFilter(passes)
