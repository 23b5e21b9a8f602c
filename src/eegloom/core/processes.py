"""Child processes that do not outlive the block that started them."""

import signal
import subprocess
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import psutil

_GRACE_S = 20


@contextmanager
def process_tree(command: Sequence[str], **options: Any) -> Iterator["subprocess.Popen[str]"]:
    """Start `command`. When the block ends, by SIGTERM too, so do it and all that it started."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    before = signal.signal(signal.SIGTERM, signal.default_int_handler) if in_main_thread else None
    process = subprocess.Popen(command, text=True, **options)
    try:
        yield process
    finally:
        if process.poll() is None:
            end_tree(process.pid)
        process.wait()
        if before is not None:
            signal.signal(signal.SIGTERM, before)


def end_tree(pid: int) -> None:
    """Ask a process and its descendants to end, and kill those that do not."""
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        family = [root, *root.children(recursive=True)]
        for end in (psutil.Process.terminate, psutil.Process.kill):
            for process in family:
                with suppress(psutil.NoSuchProcess):
                    end(process)
            family = psutil.wait_procs(family, _GRACE_S)[1]
