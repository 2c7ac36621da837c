"""Ctrl-C and SIGTERM, held back until the work in hand is saved."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn

from holdfair.core.progress import log

_SIGNALS = signal.SIGINT, signal.SIGTERM
_received: list[int] = []
_deferring = threading.Lock()


def requested() -> int:
    """The signal that is waiting, or 0."""
    return _received[0] if _received else 0


def stop(number: int) -> NoReturn:
    log.warning("Stopped, and saved. Run the same command again to go on.")
    raise SystemExit(128 + number)


@contextmanager
def deferred(on_signal: Callable[[], None] = lambda: None) -> Iterator[None]:
    """The block should heed `requested`. The same signal for a second time stops it at once."""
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
