"""The windows that the tokenizer reads, and the batches in which it trains on them."""

import math
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from eegloom.core.arrays import Array
from eegloom.core.errors import EegloomError
from eegloom.corpus.store import Corpus, describe_no_whole_seconds
from eegloom.nn.distributed import rank, world_size
from eegloom.training.feed import rank_slice, read_ahead


def require_whole_seconds(corpus: Corpus) -> Corpus:
    """Return all the whole-second windows of the corpus's split, and refuse a split with none."""
    windows = corpus.whole_second_windows()
    if not len(windows):
        raise EegloomError(describe_no_whole_seconds(corpus))
    return windows


def split_into_batches(corpus: Corpus, size: int) -> list[tuple[tuple[str, ...], Array]]:
    """Return all windows in batches of one montage, each as its channels and window indices."""
    return [
        (channels, windows[start : start + size])
        for channels, windows in corpus.montage_windows().items()
        for start in range(0, len(windows), size)
    ]


def read_batches(
    corpus: Corpus, size: int = 32, *, sharded: bool = False
) -> Iterator[tuple[Tensor, tuple[str, ...], Array]]:
    """Yield batches of one montage: (window, channel, sample), channels and window indices.

    If `sharded`, processes take whole batches in turn, so each window is read once, and in the same
    batch as it would be by a single process.
    """

    def read(batch: tuple[tuple[str, ...], Array]) -> tuple[Tensor, tuple[str, ...], Array]:
        channels, windows = batch
        return torch.from_numpy(corpus.read(windows, channels)), channels, windows

    batches = split_into_batches(corpus, size)
    return read_ahead(read, batches[rank() :: world_size()] if sharded else batches)


class MontageBatches:
    """Training batches that visit every window once in each pass, in an order that the seed fixes.

    Each batch has one montage. A montage's last batch is filled up with windows from its first.
    """

    def __init__(self, corpus: Corpus, size: int, seed: int) -> None:
        self._montages, self._size, self._seed = corpus.by_montage(), size, seed
        self.per_pass = sum(math.ceil(len(windows) / size) for windows in self._montages.values())
        self._batches_of_pass = lru_cache(2)(self._shuffle)  # Reading ahead spans two passes.

    def read(self, index: int) -> tuple[Array, tuple[str, ...]]:
        """Return this process's share of a batch as (window, channel, sample), and its channels."""
        pass_number, position = divmod(index, self.per_pass)
        channels, windows = self._batches_of_pass(pass_number)[position]
        # Each window slides a random way towards the next, so that its patches differ in each pass.
        slide = np.random.default_rng([self._seed, index, 1]).random(self._size)
        rows = rank_slice(self._size)
        return self._montages[channels].read(windows[rows], channels, slide[rows]), channels

    def _shuffle(self, pass_number: int) -> list[tuple[tuple[str, ...], Array]]:
        """Return the batches of one pass, each as its channels and the indices of its windows."""
        random = np.random.default_rng([self._seed, pass_number, 0])
        batches = []
        for channels, corpus in self._montages.items():
            shape = math.ceil(len(corpus) / self._size), self._size
            for windows in np.resize(random.permutation(len(corpus)), shape):
                batches.append((channels, windows))
        return [batches[position] for position in random.permutation(len(batches))]
