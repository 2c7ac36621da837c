"""Defer Ctrl-C and SIGTERM until the current work is saved, then exit with 128 + the signal."""

import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from traceback import walk_stack
from types import FrameType
from typing import NoReturn

_SIGNALS = signal.SIGINT, signal.SIGTERM
_received: list[int] = []
_deferring = threading.Lock()
_interrupted = threading.Event()


def requested() -> int:
    """The number of the signal that has been held back, or 0."""
    return _received[0] if _received else 0


def stop(number: int) -> NoReturn:
    logging.getLogger("holdfair").warning(
        "Stopped, and saved. Run the same command again to go on."
    )
    raise SystemExit(128 + number)


@contextmanager
def interruptible() -> Iterator[None]:
    """Ctrl-C ends a command with status 130, whatever a library turns the interrupt into."""
    is_main = threading.current_thread() is threading.main_thread()
    is_ours = is_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler

    def interrupt(number: int, frame: FrameType | None) -> None:
        _interrupted.set()
        if any(each.f_code.co_name == "_find_and_load" for each, _ in walk_stack(frame)):
            # An import may swallow the exception, and torch's aborts on it. Every write is
            # made to survive a kill, so nothing is lost.
            os.write(2, b"Stopped.\n")
            os._exit(128 + number)
        raise KeyboardInterrupt

    if is_ours:
        signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    except BaseException as error:
        if not (_interrupted.is_set() or isinstance(error, KeyboardInterrupt)):
            raise
        if not isinstance(error, SystemExit):
            print("Stopped.", file=sys.stderr)
        raise SystemExit(128 + signal.SIGINT) from None
    finally:
        if is_ours:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            _interrupted.clear()


@contextmanager
def deferred(on_signal: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Hold signals back while the block checks `requested`. A repeated signal stops it at once."""
    is_main = threading.current_thread() is threading.main_thread()
    if not (is_main and _deferring.acquire(blocking=False)):
        yield
        return

    def note(number: int, frame: object) -> None:
        if number in _received:
            raise KeyboardInterrupt
        _received.append(number)
        on_signal()

    before = {number: signal.signal(number, note) for number in _SIGNALS}
    try:
        yield
        if requested():
            stop(requested())
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        _received.clear()
        _deferring.release()
