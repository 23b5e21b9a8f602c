"""From a corpus to the arrays that a readout is fitted on."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from eegloom.core.arrays import Array
from eegloom.corpus.store import Corpus
from eegloom.embedder.mirror import mirror_order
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
    """The windows that a readout is fitted on.

    Arrays hold the training windows, and then those of validation. If the target allows it and the
    montage is symmetric, the training windows follow again with left and right swapped. Those
    mirror images are only fitted on, as further people, and are never scored.
    """

    target: Target
    channels: tuple[str, ...]
    training: Corpus
    validation: Corpus

    @torch.no_grad()
    def extract(
        self, trunks: Trunks, names: Iterable[str], device: torch.device
    ) -> dict[str, Array]:
        """Compute the named trunks' features. Several processes share the work."""
        count = sum(len(corpus) for corpus, _ in self._parts)
        features = {name: torch.zeros(count, trunks.widths[name]) for name in names}
        first = 0
        for corpus, channel_order in self._parts:
            for rows, batch in rank_batches(corpus, self.channels):
                signals = batch[:, channel_order].to(device)
                for name, values in features.items():
                    values[first:][rows] = trunks[name](signals).cpu()
            first += len(corpus)
        return {name: all_reduce_sum(values).numpy() for name, values in features.items()}

    def batches(self) -> Iterator[Array]:
        """Read the same windows that `extract` does, as (window, channel, sample)."""
        for corpus, channel_order in self._parts:
            for batch in corpus.batches(self.channels):
                yield batch[:, channel_order]

    def fit(self, readout: Readout, features: Features, trained: Collection[str] = ()) -> None:
        labels, people = self._number(self.target.label), self._number("subject")
        readout.fit(features, labels, people, self._folds, trained)

    def predict(self, readout: Readout, features: Features) -> tuple[WindowVectors, WindowVectors]:
        """Return the vectors of the training windows, and those of the validation windows."""
        real = {name: values[: self._real_windows] for name, values in features.items()}
        training, validation = np.split(readout.predict(real), [len(self.training)])
        return WindowVectors(self.training, training), WindowVectors(self.validation, validation)

    @property
    def _real_windows(self) -> int:
        return len(self.training) + len(self.validation)

    @cached_property
    def _mirror_order(self) -> list[int] | None:
        return mirror_order(self.channels) if self.target.mirror_is_a_new_label else None

    @property
    def _parts(self) -> list[tuple[Corpus, list[int]]]:
        """Each run of windows, with the order to put its channels in."""
        as_recorded = list(range(len(self.channels)))
        parts = [(self.training, as_recorded), (self.validation, as_recorded)]
        if self._mirror_order:
            parts.append((self.training, self._mirror_order))
        return parts

    @cached_property
    def _folds(self) -> list[Fold]:
        """The target's folds. A mirror image is fitted on wherever its original is."""
        folds = self.target.folds(self.training, self.validation)
        if not self._mirror_order:
            return folds
        return [
            fold._replace(fitted=np.append(fold.fitted, fold.fitted + self._real_windows))
            for fold in folds
        ]

    def _number(self, column: str) -> Array:
        """Number the windows by their value in a column. Mirror images get new numbers."""
        values = np.concatenate([self.training.labels(column), self.validation.labels(column)])
        distinct, numbers = np.unique(values, return_inverse=True)
        if not self._mirror_order:
            return numbers
        return np.append(numbers, numbers[: len(self.training)] + len(distinct))
