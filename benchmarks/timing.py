"""Timing side by side: candidates take turns, so that a busy moment slows them all alike."""

import platform
import statistics
import time
from collections.abc import Callable, Mapping

import torch


def median_seconds(
    work: Mapping[str, Callable[[], object]], rounds: int, in_a_row: int = 1
) -> dict[str, float]:
    """Return each function's median time.

    The first round warms up and is not counted, and nor is the first of several calls in a row.
    """
    seconds: dict[str, list[float]] = {name: [] for name in work}
    for turn in range(rounds + 1):
        for name, function in work.items():
            for call in range(in_a_row):
                started = time.perf_counter()
                function()
                if turn and (call or in_a_row == 1):
                    seconds[name].append(time.perf_counter() - started)
    return {name: statistics.median(times) for name, times in seconds.items()}


def machine() -> str:
    kernels, threads = torch.backends.cpu.get_cpu_capability(), torch.get_num_threads()
    return f"{platform.machine()} ({kernels}), {threads} threads, torch {torch.__version__}"
