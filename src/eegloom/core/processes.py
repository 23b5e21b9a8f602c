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

_GRACE_S = 20


@contextmanager
def sigterm_interrupts() -> Iterator[None]:
    """Let SIGTERM unwind the block, as Ctrl-C does, unless someone handles it already."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    unhandled = in_main_thread and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    if unhandled:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        if unhandled:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


@contextmanager
def process_tree(command: Sequence[str], **options: Any) -> Iterator["subprocess.Popen[str]"]:
    """Start `command`. When the block ends, by SIGTERM too, so do it and all that it started."""
    with sigterm_interrupts():
        process = subprocess.Popen(command, text=True, **options)
        try:
            yield process
        finally:
            if process.poll() is None:
                end_tree(process.pid)
            process.wait()


def end_with(others: Sequence[psutil.Process]) -> None:
    """Send this process SIGTERM once any of `others` is gone, so that it is never an orphan."""

    def watch() -> None:
        while all(map(_alive, others)):
            time.sleep(0.5)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()


def end_tree(pid: int) -> None:
    """Ask a process and its descendants to end, and kill those that do not."""
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        family = [root, *root.children(recursive=True)]
        for end in (psutil.Process.terminate, psutil.Process.kill):
            for process in family:
                with suppress(psutil.NoSuchProcess):
                    end(process)
            deadline = time.monotonic() + _GRACE_S
            while any(map(_alive, family)) and time.monotonic() < deadline:
                time.sleep(0.05)


def _alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    return False
