"""Ctrl-C and SIGTERM wait for the end of a step, so that the step can be saved."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from eegloom.core.processes import STOP_SIGNALS


@contextmanager
def defer_interrupts() -> Iterator[threading.Event]:
    """Yield an event that those signals set. If it is set when the block ends, interrupt then."""
    interrupt = threading.Event()
    previous_handlers = {}
    if threading.current_thread() is threading.main_thread():  # No other thread may set handlers.
        for number in (signal.SIGINT, *STOP_SIGNALS):
            previous_handlers[number] = signal.signal(number, lambda *_: interrupt.set())
    try:
        yield interrupt
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
    if interrupt.is_set():
        raise KeyboardInterrupt
