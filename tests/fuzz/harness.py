"""What every input must give: a result or a message, in bounded time and memory."""

import logging
import resource
import signal
import sys
from contextlib import contextmanager
from logging.handlers import BufferingHandler
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import settings

from holdfair import HoldfairError

_HANG_SECONDS = 20  # of CPU, so that a busy machine is no hang
_MOST_GROWTH = 2**30 if sys.platform == "darwin" else 2**20  # 1 GB, in the system's own unit

# For properties whose examples each take a tenth of a second.
fewer = settings(max_examples=settings().max_examples // 4)


def attempt(action, *arguments):
    """The result, or None if the input is refused. Any other exception fails the test."""
    peak = _peak_memory()
    signal.signal(signal.SIGVTALRM, lambda *_: pytest.fail("This input hangs."))
    signal.setitimer(signal.ITIMER_VIRTUAL, _HANG_SECONDS)
    try:
        return action(*arguments)
    except HoldfairError as error:
        assert str(error).strip()
        return None
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        assert _peak_memory() - peak < _MOST_GROWTH, "This input takes a huge allocation."


@contextmanager
def folder_of(files):
    """A new folder for each example, which `tmp_path` is not."""
    with TemporaryDirectory() as folder:
        for name, content in files.items():
            (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        yield Path(folder)


@contextmanager
def logged():
    log, handler = logging.getLogger("holdfair"), BufferingHandler(10_000)
    level = log.level
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        yield handler.buffer
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


def _peak_memory():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
