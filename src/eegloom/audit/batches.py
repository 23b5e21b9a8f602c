"""Batches in which the audit reads a corpus."""

from collections.abc import Iterator

import torch
from torch import Tensor

from eegloom.core.arrays import Array
from eegloom.corpus.store import Corpus

_BATCH_SIZE = 32


def read_batches(corpus: Corpus) -> Iterator[tuple[Tensor, tuple[str, ...], Array]]:
    """Yield batches of one montage: (window, channel, sample), channels and windows' indices."""
    for channels, windows in corpus.montage_windows().items():
        for start in range(0, len(windows), _BATCH_SIZE):
            batch = windows[start : start + _BATCH_SIZE]
            yield torch.from_numpy(corpus.read(batch, channels)), channels, batch
