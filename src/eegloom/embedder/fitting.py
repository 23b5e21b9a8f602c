"""From a corpus to the arrays that a readout is fitted on."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from eegloom.core.arrays import Array
from eegloom.corpus.store import Corpus
from eegloom.embedder.network import Embedder
from eegloom.embedder.readout import Features, Readout
from eegloom.embedder.selection import WindowSelector
from eegloom.embedder.trunks import Trunk, Trunks
from eegloom.nn.distributed import all_reduce_sum
from eegloom.targets.base import Target, WindowVectors
from eegloom.targets.folds import Fold
from eegloom.training.ranks import rank_batches

SAMPLE_WINDOWS = 1000
"""So many training windows are enough for what is fitted without labels."""


@torch.no_grad()
def fit_trunks(trunks: Trunks, names: Iterable[str], training: Corpus) -> None:
    """Let the named trunks fit their closed forms."""
    sample = training.at_most(SAMPLE_WINDOWS)
    for name in names:
        if isinstance(trunk := trunks[name], Trunk):
            trunk.fit(map(torch.from_numpy, sample.batches(trunks.signal.channels)))


def window_selector(embedder: Embedder) -> WindowSelector:
    """Return what selects the windows that `embedder` can be trained or scored on."""
    config = embedder.config
    covariance = embedder.covariance.cpu().numpy()
    return WindowSelector(config.label, config.channels, config.limits, covariance)


@dataclass(frozen=True)
class ReadoutData:
    """The windows that a readout is fitted on. Arrays hold the training ones, then validation."""

    target: Target
    training: Corpus
    validation: Corpus

    @torch.no_grad()
    def extract(
        self, trunks: Trunks, names: Iterable[str], device: torch.device
    ) -> dict[str, Array]:
        """Compute the named trunks' features. Several processes share the work."""
        count = len(self.training) + len(self.validation)
        features = {name: torch.zeros(count, trunks.widths[name]) for name in names}
        for first, corpus in ((0, self.training), (len(self.training), self.validation)):
            for rows, batch in rank_batches(corpus, trunks.signal.channels):
                signals = batch.to(device)
                for name, values in features.items():
                    values[first:][rows] = trunks[name](signals).cpu()
        return {name: all_reduce_sum(values).numpy() for name, values in features.items()}

    def fit(self, readout: Readout, features: Features, trained: Collection[str] = ()) -> None:
        labels, people = self._column(self.target.label), self._column("subject")
        readout.fit(features, labels, people, self._folds, trained)

    def predict(self, readout: Readout, features: Features) -> tuple[WindowVectors, WindowVectors]:
        """Return the vectors of the training windows, and those of the validation windows."""
        training, validation = np.split(readout.predict(features), [len(self.training)])
        return WindowVectors(self.training, training), WindowVectors(self.validation, validation)

    @cached_property
    def _folds(self) -> list[Fold]:
        return self.target.folds(self.training, self.validation)

    def _column(self, name: str) -> Array:
        return np.concatenate([self.training.labels(name), self.validation.labels(name)])
