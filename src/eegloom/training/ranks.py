"""The share of a batch, or of a corpus, that each training process takes."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from eegloom.core.errors import EegloomError
from eegloom.corpus.store import Corpus
from eegloom.nn.distributed import rank, world_size
from eegloom.training.feed import read_ahead

EVALUATION_BATCH = 64


def rank_slice(batch_size: int) -> slice:
    """Return the rows of a batch that this process takes."""
    if batch_size % world_size():
        raise EegloomError(
            f"batch_size is {batch_size}, which {world_size()} processes cannot share evenly. "
            "Change it, or runtime.processes."
        )
    size = batch_size // world_size()
    return slice(rank() * size, (rank() + 1) * size)


def rank_batches(corpus: Corpus, channels: Sequence[str]) -> Iterator[tuple[slice, Tensor]]:
    """Yield this process's batches, each as its rows of the corpus and (window, channel, sample).

    Processes take whole batches in turn, so each window is read once, and in the same batch as it
    would be by a single process.
    """

    def read(start: int) -> tuple[slice, Tensor]:
        stop = min(start + EVALUATION_BATCH, len(corpus))
        return slice(start, stop), torch.from_numpy(corpus.read(np.arange(start, stop), channels))

    starts = range(0, len(corpus), EVALUATION_BATCH)
    return read_ahead(read, starts[rank() :: world_size()])
