"""Which windows make a batch."""

from typing import Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from eegloom.core.arrays import Array
from eegloom.core.console import log
from eegloom.core.errors import EegloomError
from eegloom.corpus.store import Corpus
from eegloom.embedder.settings import EmbedderSettings


class Sampler(Protocol):
    """Unlike the metric-learning library's samplers, it draws any batch by its index, to resume."""

    def __init__(self, corpus: Corpus, settings: EmbedderSettings, seed: int) -> None: ...

    def draw(self, index: int) -> tuple[Array, Array]:
        """Return `batch_size` x `hard_pool` windows, and a number from 0 for each one's label."""


class BalancedBatches:
    """Classes have equal shares, and positives come from different recordings where they can."""

    def __init__(self, corpus: Corpus, settings: EmbedderSettings, seed: int) -> None:
        self._size, self._pool, self._seed = settings.batch_size, settings.hard_pool, seed
        label = settings.label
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
        wanted = max(self._size // settings.windows_per_label, 2)
        self._labels_per_batch = min(wanted, len(self._labels))

    def draw(self, index: int) -> tuple[Array, Array]:
        random = np.random.default_rng([self._seed, index, 0])
        chosen = random.choice(len(self._labels), self._labels_per_batch, replace=False)
        numbers = np.sort(np.resize(chosen, self._size)).repeat(self._pool)
        windows = []
        for number, count in zip(*np.unique(numbers, return_counts=True), strict=True):
            recordings = self._labels[number]
            turns = np.resize(random.permutation(len(recordings)), count)
            for turn, times in zip(*np.unique(turns, return_counts=True), strict=True):
                own = recordings[turn]
                windows += list(np.resize(random.choice(own, min(times, len(own)), False), times))
        return np.array(windows), numbers


def hardest(vectors: Tensor, labels: Tensor) -> Tensor:
    """A pool's positions by label, and within each from the hardest window to the easiest.

    A window is hard if its nearest stranger is close, and its own label's other windows are far.
    """
    cosines = (vectors := F.normalize(vectors.float())) @ vectors.T
    same = labels[:, None] == labels
    others = same & ~torch.eye(len(labels), dtype=torch.bool, device=labels.device)
    kin = (cosines * others).sum(1) / others.sum(1).clamp(min=1)
    order = (kin - cosines.masked_fill(same, -1).amax(1)).argsort(stable=True)
    return order[labels[order].argsort(stable=True)]


def kept_ranks(labels: Array, size: int) -> Array:
    """Which of `hardest`'s positions make a batch in which each label keeps its share."""
    counts = np.unique(labels, return_counts=True)[1]
    depths = np.concatenate([np.arange(count) / count for count in counts])
    return np.sort(np.argsort(depths, kind="stable")[:size])
