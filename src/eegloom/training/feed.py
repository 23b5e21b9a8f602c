"""Background threads that read batches ahead of the step that needs them."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import count

import torch

from eegloom.training.task import Batch


@contextmanager
def prefetch_batches(
    read: Callable[[int], Batch], first: int, device: torch.device, ahead: int = 2
) -> Iterator[Iterator[Batch]]:
    """Yield an endless iterator of `read(first)`, `read(first + 1)` and so on."""

    def read_and_pin(index: int) -> Batch:
        batch = read(index)
        if device.type != "cuda":
            return batch
        # From pinned memory, the copy to the GPU overlaps with the step before.
        return {name: tensor.pin_memory() for name, tensor in batch.items()}

    def batches() -> Iterator[Batch]:
        pending = deque(pool.submit(read_and_pin, first + offset) for offset in range(ahead))
        for index in count(first + ahead):
            pending.append(pool.submit(read_and_pin, index))
            yield pending.popleft().result()

    # A new thread would otherwise pin memory through GPU 0, which may be another job's.
    choose_gpu = partial(torch.cuda.set_device, device) if device.type == "cuda" else None
    with ThreadPoolExecutor(max(1, ahead // 2), initializer=choose_gpu) as pool:
        yield batches()
