"""Class-balanced batches whose positives come from different recordings where there are any."""

import math

import numpy as np

from eegloom.core.arrays import Array
from eegloom.core.console import log
from eegloom.core.errors import EegloomError
from eegloom.corpus.store import Corpus


class BalancedBatches:
    """Unlike the metric-learning library's samplers, it can draw any batch by its index."""

    def __init__(self, corpus: Corpus, label: str, size: int, per_label: int, seed: int) -> None:
        self._size, self._seed = size, seed
        labels, entries = corpus.labels(label), corpus.table["entry"]
        recordings: dict[str, list[Array]] = {}
        order = np.lexsort((labels, entries))
        changes = (np.diff(entries[order]) != 0) | (labels[order][1:] != labels[order][:-1])
        for windows in np.split(order, np.flatnonzero(changes) + 1):
            if len(windows):
                recordings.setdefault(labels[windows[0]], []).append(windows)
        self._labels = [own for own in recordings.values() if sum(map(len, own)) > 1]
        if len(self._labels) < 2:
            raise EegloomError(
                f"Fewer than 2 values of '{label}' have 2 usable training windows each. Add "
                "recordings, or loosen preprocess.peak_uv or preprocess.max_flagged_share."
            )
        if single := len(recordings) - len(self._labels):
            log.warning("%d values of '%s' have one window only and are left out.", single, label)
        self._labels_per_batch = min(max(size // per_label, 2), len(self._labels))
        self.per_pass = math.ceil(len(corpus) / size)

    def draw(self, index: int) -> tuple[Array, Array]:
        """Return the windows, and a number for each one's label."""
        random = np.random.default_rng([self._seed, index, 0])
        chosen = random.choice(len(self._labels), self._labels_per_batch, replace=False)
        numbers = np.sort(np.resize(chosen, self._size))
        windows = []
        for number, count in zip(*np.unique(numbers, return_counts=True), strict=True):
            recordings = self._labels[number]
            turns = np.resize(random.permutation(len(recordings)), count)
            windows += [recordings[turn][random.integers(len(recordings[turn]))] for turn in turns]
        return np.array(windows), numbers
