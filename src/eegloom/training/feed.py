"""Batches, read ahead of the step that needs them."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import count

import torch

from eegloom.training.task import Batch


@contextmanager
def prefetched(
    read: Callable[[int], Batch], first: int, device: torch.device, ahead: int = 2
) -> Iterator[Iterator[Batch]]:
    """Yield an endless iterator of `read(first)`, `read(first + 1)`, ..."""

    def ready(index: int) -> Batch:
        batch = read(index)
        # From pinned memory, the copy to the GPU overlaps with the step before.
        return {k: v.pin_memory() for k, v in batch.items()} if device.type == "cuda" else batch

    def batches() -> Iterator[Batch]:
        waiting = deque(pool.submit(ready, first + offset) for offset in range(ahead))
        for index in count(first + ahead):
            waiting.append(pool.submit(ready, index))
            yield waiting.popleft().result()

    # A new thread would otherwise pin by way of GPU 0, which may be another job's.
    choose_gpu = partial(torch.cuda.set_device, device) if device.type == "cuda" else None
    with ThreadPoolExecutor(max(1, ahead // 2), initializer=choose_gpu) as pool:
        yield batches()
