"""Fitting trunks in closed form, and extracting their features."""

from collections.abc import Collection, Iterable, Iterator
from typing import cast

import numpy as np
import torch
from torch import Tensor

from eegloom.core.arrays import Array
from eegloom.corpus.store import Corpus
from eegloom.embedder.fitting.data import ReadoutData
from eegloom.embedder.fitting.features import Extractor, WindowBatch
from eegloom.embedder.readouts.problem import problem_of
from eegloom.embedder.trunks import SupervisedTrunk, Trunk, Trunks
from eegloom.embedder.trunks.bands import sharing_spectra
from eegloom.embedder.trunks.compact import Compact

SAMPLE_WINDOWS = 1000
"""The number of training windows for unsupervised fits."""

_MAX_KEPT_BYTES = 2**27  # For each supervised trunk.


@torch.no_grad()
def fit_trunks(trunks: Trunks, names: Iterable[str], training: Corpus) -> None:
    """Fit the named trunks in closed form, without labels."""
    sample = training.at_most(SAMPLE_WINDOWS)
    for name in names:
        if isinstance(trunk := trunks[name], Trunk):
            trunk.fit(map(torch.from_numpy, sample.batches(trunks.signal.channels)))


class TrunkExtractor(Extractor):
    """The trunks' features of the windows of one `ReadoutData`."""

    def __init__(self, trunks: Trunks, device: torch.device) -> None:
        self.trunks, self.device, self.rows = trunks, device, trunks.rows
        self.supervised, self.in_sample = trunks.supervised, trunks.in_sample
        self._prepared: dict[str, list[Tensor]] = {name: [] for name in self.supervised}

    def extract(self, batch: WindowBatch, names: Collection[str]) -> dict[str, Tensor]:
        """A compact trunk's features come from the member that was not trained on the window."""
        signals, features = batch.signals.to(self.device), {}
        with sharing_spectra():
            for name in names:
                if isinstance(trunk := self.trunks[name], Compact):
                    features[name] = trunk.score_held_out(signals, batch.folds.to(self.device))
                else:
                    features[name] = trunk(signals)
        return features

    def extract_supervised(self, data: ReadoutData, positions: Array) -> dict[str, Array]:
        contrasts = torch.from_numpy(problem_of(data.labels[positions]).contrasts).to(self.device)
        features = {}
        for name in self.supervised:
            trunk = cast(SupervisedTrunk, self.trunks[name])
            trunk.fit_contrasts(_pair_up(self._prepare(name, data), positions, contrasts))
            finished = [trunk.finish(batch).float().cpu() for batch in self._prepare(name, data)]
            features[name] = torch.cat(finished).numpy()
        return features

    def _prepare(self, name: str, data: ReadoutData) -> Iterator[Tensor]:
        """Yield all windows as a supervised trunk prepares them, and keep as many as memory may."""
        kept = self._prepared[name]
        yield from kept
        size = sum(batch.nbytes for batch in kept)
        for signals in data.batches(np.arange(sum(map(len, kept)), len(data.labels))):
            trunk = cast(SupervisedTrunk, self.trunks[name])
            prepared = trunk.prepare(torch.from_numpy(signals).to(self.device))
            if (size := size + prepared.nbytes) <= _MAX_KEPT_BYTES:
                kept.append(prepared)
            yield prepared


def _pair_up(
    batches: Iterable[Tensor], positions: Array, contrasts: Tensor
) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield each batch's windows that are at the rising `positions`, with their contrasts."""
    first = 0
    for batch in batches:
        start, stop = np.searchsorted(positions, [first, first + len(batch)])
        if start < stop:
            yield batch[positions[start:stop] - first], contrasts[start:stop]
        first += len(batch)
