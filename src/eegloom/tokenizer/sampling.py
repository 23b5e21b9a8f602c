"""Batches for pretraining. Each has one montage, and the montages are shuffled together."""

import math
from functools import lru_cache

import numpy as np

from eegloom.core.arrays import Array
from eegloom.core.errors import EegloomError
from eegloom.corpus.store import Corpus
from eegloom.training.ranks import rank_slice


class MontageBatches:
    """A pass visits every window once; a montage's last batch is filled from its first."""

    def __init__(self, corpus: Corpus, size: int, seed: int) -> None:
        self._montages, self._size, self._seed = corpus.by_montage(), size, seed
        if not self._montages:
            raise EegloomError(
                "No training window is usable. Loosen preprocess.peak_uv or "
                "preprocess.max_flagged_share."
            )
        self.per_pass = sum(math.ceil(len(part) / size) for part in self._montages.values())
        self._plan = lru_cache(2)(self._shuffled)

    def read(self, index: int) -> tuple[Array, tuple[str, ...]]:
        """Return this process's (window, channel, sample) and the channels' names."""
        channels, windows = self._plan(index // self.per_pass)[index % self.per_pass]
        slide = np.random.default_rng([self._seed, index, 1]).random(self._size)
        own = rank_slice(self._size)
        return self._montages[channels].read(windows[own], channels, slide[own]), channels

    def _shuffled(self, number: int) -> list[tuple[tuple[str, ...], Array]]:
        random = np.random.default_rng([self._seed, number, 0])
        plan = []
        for channels, part in self._montages.items():
            shape = math.ceil(len(part) / self._size), self._size
            plan += [(channels, batch) for batch in np.resize(random.permutation(len(part)), shape)]
        return [plan[position] for position in random.permutation(len(plan))]
