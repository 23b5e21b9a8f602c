"""Child processes that do not outlive the block that started them."""

import os
import signal
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import psutil

STOP_SIGNALS = [s for s in signal.Signals if s.name in ("SIGTERM", "SIGBREAK")]
"""The signals that ask a process to end. Windows sends SIGBREAK when its console closes."""

_GRACE_S = 20
_SIGTERM_KILLS = os.name == "nt"  # There, a process cannot handle one that comes from outside.


@contextmanager
def sigterm_interrupts() -> Iterator[None]:
    """Make SIGTERM raise KeyboardInterrupt in the block, unless it has a handler already."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    unhandled = [
        s for s in STOP_SIGNALS if in_main_thread and signal.getsignal(s) == signal.SIG_DFL
    ]
    for number in unhandled:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in unhandled:
            signal.signal(number, signal.SIG_DFL)


def terminate_self() -> None:
    """Send this process SIGTERM from any thread, in a way that lets its handler run."""
    if _SIGTERM_KILLS:
        signal.raise_signal(signal.SIGTERM)
    else:
        os.kill(os.getpid(), signal.SIGTERM)


@contextmanager
def process_tree(command: Sequence[str], **options: Any) -> Iterator["subprocess.Popen[str]"]:
    """Start `command`, and end it and its descendants when the block ends, even by SIGTERM."""
    with sigterm_interrupts():
        process = subprocess.Popen(command, text=True, **options)
        try:
            yield process
        finally:
            if process.poll() is None:
                end_tree(process.pid)
            process.wait()


def exit_when_any_ends(others: Sequence[psutil.Process]) -> None:
    """Send this process SIGTERM once any of `others` is gone, so that it is never an orphan."""

    def watch() -> None:
        while all(map(_is_alive, others)):
            time.sleep(0.5)
        terminate_self()

    threading.Thread(target=watch, daemon=True).start()


def end_tree(pid: int) -> None:
    """Ask a process and its descendants to end, and kill those that do not."""
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        processes = [root, *root.children(recursive=True)]
        # A stage notices that the process above it is gone, and then saves and ends by itself.
        asked = [root] if _SIGTERM_KILLS else processes
        for send_signal, targets in (
            (psutil.Process.terminate, asked),
            (psutil.Process.kill, processes),
        ):
            for process in targets:
                with suppress(psutil.NoSuchProcess):
                    send_signal(process)
            deadline = time.monotonic() + _GRACE_S
            while any(map(_is_alive, processes)) and time.monotonic() < deadline:
                time.sleep(0.05)


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    return False
