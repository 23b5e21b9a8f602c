"""The time and the peak memory of a command, on Linux."""

import re
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.studies import start


class Cost(NamedTuple):
    """The memory is that of the largest process."""

    seconds: float
    resident_mb: float
    """With the libraries and any mapped files."""
    own_mb: float
    """Without those. It is sampled, and so may miss a brief peak."""

    def __str__(self) -> str:
        return f"{self.seconds:.0f} s, {self.resident_mb:.0f} MB ({self.own_mb:.0f} MB its own)"

    def over(self, smaller: "Cost") -> str:
        time, resident, own = (ours / theirs for ours, theirs in zip(self, smaller, strict=True))
        return f"{time:.2f}x the time, {resident:.2f}x the memory ({own:.2f}x its own)"


def measure(folder: Path, module: str, *arguments: object) -> Cost:
    began, process = time.perf_counter(), start(folder, module, *arguments)
    peaks_kb = {"VmHWM": 0, "RssAnon": 0}
    while process.poll() is None:
        with suppress(psutil.Error, OSError):
            root = psutil.Process(process.pid)
            for member in (root, *root.children(recursive=True)):
                status = Path(f"/proc/{member.pid}/status").read_text()
                for name, size in re.findall(r"(VmHWM|RssAnon):\s+(\d+)", status):
                    peaks_kb[name] = max(peaks_kb[name], int(size))
        time.sleep(0.1)
    if process.returncode:
        sys.exit(process.returncode)
    return Cost(time.perf_counter() - began, *(size * 1024 / 1e6 for size in peaks_kb.values()))
