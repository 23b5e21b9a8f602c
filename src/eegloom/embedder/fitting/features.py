"""The first step of every fit: from windows to features.

The model's trunks, the baselines and the controls are all extractors. Features of those that are
not supervised depend on no label, and can be kept for any number of readouts.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from eegloom.core.arrays import Array, positions_by_number
from eegloom.core.console import progress
from eegloom.corpus.store import Corpus
from eegloom.embedder.fitting.data import Part, ReadoutData
from eegloom.embedder.readouts import Chunks
from eegloom.nn.distributed import all_reduce_sum, rank, world_size
from eegloom.training.feed import EVALUATION_BATCH, read_ahead

_CHUNK_WINDOWS = 256
_WINDOWS_WITHOUT_PROGRESS = 500


class WindowBatch(NamedTuple):
    windows: Corpus
    signals: Tensor
    """(window, channel, sample)."""
    folds: Tensor
    """The fold that scores each window, or -1."""


class Extractor(ABC):
    """A source of one or more named sets of features."""

    rows: Mapping[str, int]
    """The `Trunk.rows` of each set."""
    supervised: Sequence[str] = ()
    """The sets that are fitted to the labels, and so anew in each fold."""
    in_sample: Sequence[str] = ()
    """The sets that were trained on all training windows."""

    @abstractmethod
    def extract(self, batch: WindowBatch, names: Collection[str]) -> dict[str, Tensor]:
        """Return (window, feature) for each of the named sets."""

    def extract_supervised(self, data: ReadoutData, positions: Array) -> dict[str, Array]:
        """Fit the supervised sets at the rising `positions`, and return all windows' features."""
        return {}


@torch.no_grad()
def extract_features(
    extractor: Extractor,
    data: ReadoutData,
    names: Collection[str] | None = None,
    fitted: Sequence[Array] | None = None,
    *,
    shown: bool = False,
) -> dict[str, Array]:
    """Return the `Features` of all the data's windows. Several processes share the work.

    Supervised sets are fitted on each of `fitted` in turn, which by default are the folds' fitted
    windows. The extractor keeps the last of those fits. If `shown`, long work has a progress bar.
    """
    names = extractor.rows.keys() if names is None else names
    supervised = [name for name in names if name in extractor.supervised]
    shown = shown and len(data.labels) > _WINDOWS_WITHOUT_PROGRESS
    unsupervised = [name for name in names if name not in supervised]
    features = extract_once(extractor, data, unsupervised, shown=shown)
    fitted = (fitted or [fold.fitted for fold in data.folds]) if supervised else ()
    by_fold, shown = [], shown and bool(fitted)
    with progress("Fitting the trunks in each fold", len(fitted), shown=shown) as advance:
        for positions in fitted:
            by_fold.append(extractor.extract_supervised(data, positions))
            advance()
    return features | {name: np.stack([fold[name] for fold in by_fold]) for name in supervised}


def extract_chunks(extractor: Extractor, parts: Sequence[Part], channels: Sequence[str]) -> Chunks:
    """Yield this process's chunks of features, with positions that count through all the parts."""
    firsts = np.cumsum([0, *(len(part.windows) for part in parts)])
    chunks = [(n, rows) for n, part in enumerate(parts) for rows in cut_into_chunks(part.labels)]
    chunks = chunks[rank() :: world_size()]
    jobs = ((parts[n], some, channels) for n, rows in chunks for some in _cut_into_batches(rows))
    batches = read_ahead(lambda job: _read(*job), jobs)
    with progress(f"Fitting the readout on {firsts[-1]} windows", len(chunks)) as advance:
        for number, rows in chunks:
            sets = [
                extractor.extract(next(batches), extractor.rows) for _ in _cut_into_batches(rows)
            ]
            yield firsts[number] + rows, {n: torch.cat([s[n] for s in sets]) for n in sets[0]}
            advance()


def cut_into_chunks(labels: Array) -> list[Array]:
    """Return the positions of each chunk's windows. A chunk has a few hundred.

    Only a label with more is divided, and then interleaved, so that each part spans its recordings.
    """
    chunks: list[list[Array]] = [[]]
    for positions in positions_by_number(np.unique(labels, return_inverse=True)[1]):
        count = math.ceil(len(positions) / _CHUNK_WINDOWS)
        for start in range(count):
            if sum(map(len, chunks[-1])) >= _CHUNK_WINDOWS / 2:
                chunks.append([])
            chunks[-1].append(positions[start::count])
    return [np.concatenate(chunk) for chunk in chunks]


def extract_once(
    extractor: Extractor, data: ReadoutData, names: list[str], *, shown: bool = False
) -> dict[str, Array]:
    """Return the named sets' features of all the windows, as the extractor is fitted now."""
    if not names:
        return {}
    # A process may get no batch, so one window shows the widths.
    example = extractor.extract(_read(data.parts[0], np.arange(1), data.channels), names)
    features = {name: torch.zeros(len(data.labels), example[name].shape[1]) for name in names}
    firsts = np.cumsum([0, *(len(part.windows) for part in data.parts)])
    jobs = [
        (number, np.arange(start, min(start + EVALUATION_BATCH, len(part.windows))))
        for number, part in enumerate(data.parts)
        for start in range(0, len(part.windows), EVALUATION_BATCH)
    ][rank() :: world_size()]
    batches = read_ahead(lambda job: _read(data.parts[job[0]], job[1], data.channels), jobs)
    with progress("Extracting features", len(jobs), shown=shown) as advance:
        for (number, rows), batch in zip(jobs, batches, strict=True):
            for name, values in extractor.extract(batch, names).items():
                features[name][firsts[number] + rows] = values.float().cpu()
            advance()
    return {name: all_reduce_sum(values).numpy() for name, values in features.items()}


def _read(part: Part, positions: Array, channels: Sequence[str]) -> WindowBatch:
    signals = torch.from_numpy(part.windows.read(positions, channels))[:, part.channel_order]
    folds = torch.from_numpy(part.folds[positions])
    return WindowBatch(part.windows.subset(positions), signals, folds)


def _cut_into_batches(positions: Array) -> list[Array]:
    return np.array_split(positions, math.ceil(len(positions) / EVALUATION_BATCH))
