"""Jobs on one host take turns with its GPUs."""

import hashlib
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Literal

import torch
from filelock import FileLock, Timeout

from eegloom.core.console import log
from eegloom.core.errors import EegloomError
from eegloom.training.hardware import choose_device

# Not the user's temporary folder: every job on the host must see the same locks.
_LOCKS = Path("/tmp/eegloom-gpus")


@contextmanager
def claimed_gpus(device: str, count: int | Literal["all"]) -> Iterator[list[int]]:
    """Yield the numbers of GPUs that no other eegloom job has; none if `device` is no CUDA."""
    if not torch.cuda.is_available() or device not in ("auto", "cuda"):
        choose_device(device)
        yield []
        return
    # A card's number depends on CUDA_VISIBLE_DEVICES, but its UUID does not.
    cards = [
        str(torch.cuda.get_device_properties(n).uuid) for n in range(torch.cuda.device_count())
    ]
    with claimed(cards, len(cards) if count == "all" else count, _LOCKS) as numbers:
        yield numbers


@contextmanager
def claimed_device(name: str) -> Iterator[torch.device]:
    with claimed_gpus(name, 1) as numbers:
        for number in numbers:
            torch.cuda.set_device(number)
        yield choose_device(name)


@contextmanager
def claimed(cards: Sequence[str], count: int, folder: Path) -> Iterator[list[int]]:
    """Lock `count` of `cards`, or wait with none, so that two jobs never hold half each."""
    if count > len(cards):
        raise EegloomError(f"runtime.processes is {count}, but only {len(cards)} GPUs are visible.")
    with suppress(FileExistsError):
        folder.mkdir()
        folder.chmod(0o777)
    told = False
    while True:
        with ExitStack() as held:
            numbers: list[int] = []
            for number, card in enumerate(cards):
                lock = FileLock(folder / hashlib.sha256(card.encode()).hexdigest()[:16], mode=0o666)
                with suppress(Timeout):
                    held.enter_context(lock.acquire(blocking=False))
                    numbers.append(number)
                if len(numbers) == count:
                    yield numbers
                    return
        if not told:
            log.info("Waiting for %d of this host's GPUs, which other eegloom jobs have.", count)
            told = True
        time.sleep(1)
