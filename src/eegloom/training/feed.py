"""Feeding batches: the usable windows, each process's rows, and threads that read ahead."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, closing
from itertools import count
from typing import TypeVar

import torch

from eegloom.core.errors import EegloomError
from eegloom.corpus.store import Corpus
from eegloom.nn.distributed import rank, world_size
from eegloom.training.task import Batch

EVALUATION_BATCH = 64

Key = TypeVar("Key")
Result = TypeVar("Result")


def select_usable(training: Corpus, windows_per_person: int | None) -> Corpus:
    """Return the windows to train on, and refuse a split with none."""
    if not len(usable := training.trainable()):
        raise EegloomError(
            "No training window is usable. Loosen preprocess.peak_uv or "
            "preprocess.max_flagged_share."
        )
    return usable.at_most_per_person(windows_per_person)


def rank_slice(batch_size: int) -> slice:
    """Return the rows of a batch that this process takes."""
    if batch_size % world_size():
        raise EegloomError(
            f"batch_size is {batch_size}, which {world_size()} processes cannot share evenly. "
            "Change it, or runtime.processes."
        )
    size = batch_size // world_size()
    return slice(rank() * size, (rank() + 1) * size)


def read_ahead(
    read: Callable[[Key], Result], keys: Iterable[Key], ahead: int = 2
) -> Generator[Result, None, None]:
    """Yield `read(key)` for each key in turn, while half of `ahead` threads read the next ones."""
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(max(1, ahead // 2)) as pool:
        for key in keys:
            pending.append(pool.submit(read, key))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def prefetch_batches(
    read: Callable[[int], Batch], first: int, device: torch.device, ahead: int
) -> AbstractContextManager[Iterator[Batch]]:
    """Open an endless iterator of `read(first)`, `read(first + 1)` and so on."""

    def read_and_pin(index: int) -> Batch:
        batch = read(index)
        if device.type != "cuda":
            return batch
        # A new thread would otherwise pin memory through GPU 0, which may be another job's.
        torch.cuda.set_device(device)
        # From pinned memory, the copy to the GPU overlaps with the step before.
        return {name: tensor.pin_memory() for name, tensor in batch.items()}

    return closing(read_ahead(read_and_pin, count(first), ahead))
