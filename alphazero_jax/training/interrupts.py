"""Holds back Ctrl-C and SIGTERM until a run has saved."""

import contextlib
import logging
import signal
import threading
from collections.abc import Callable, Iterator

_log = logging.getLogger(__name__)


@contextlib.contextmanager
def deferred_interrupts() -> Iterator[Callable[[], bool]]:
    """Yields a function that says whether a signal came, and delivers that signal on leaving."""
    received: list[int] = []
    is_main = threading.current_thread() is threading.main_thread()

    def hold(number: int, _: object) -> None:
        if not received:
            _log.warning("stopping once this iteration is saved")
        received.append(number)

    handlers = {
        number: signal.signal(number, hold)
        for number in (signal.SIGINT, signal.SIGTERM)
        if is_main and signal.getsignal(number) not in (signal.SIG_IGN, None)
    }
    try:
        yield lambda: bool(received)
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    if received:
        signal.raise_signal(received[0])
