"""Which electrodes, times and bands a decoder depends on, by permutation importance.

One part of each test window is replaced by the same part of another window. The rise in error
measures the information that the decoder takes from that part and cannot find elsewhere.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, cast

import numpy as np
from scipy import fft
from scipy.ndimage import uniform_filter1d
from sklearn.cluster import AgglomerativeClustering

from eegloom.core.arrays import Array, apply_to_batches
from eegloom.corpus.store import Corpus
from eegloom.embedder.network import Embedder
from eegloom.embedder.trunks.bands import RHYTHM_EDGES_HZ
from eegloom.evaluation.results import Importance
from eegloom.evaluation.systems.scoring import score_vectors
from eegloom.nn.signal import SignalInfo
from eegloom.targets.base import WindowVectors
from eegloom.targets.outcome import Predicted

Part = tuple[str, dict[str, Any], Callable[[Array], Array]]
"""The kind, a description, and a linear filter that takes it from (window, channel, sample)."""

_MAX_ELECTRODE_GROUPS = 20
_TIME_SEGMENTS = 8


def measure_dependence(embedder: Embedder, test: Corpus, count: int) -> dict[str, list[Importance]]:
    """Return the importance of each part, by kind, from `count` windows."""
    target, channels = embedder.config.target, embedder.config.channels
    sample = _sample_evenly(test, target.strata(test), count)
    # Parts are swapped between windows, so each needs all its channels filled in.
    sample = replace(sample, screen=None, covariance=embedder.covariance.cpu().numpy())
    donors = sample.subset(np.random.default_rng(0).permutation(len(sample)))

    def measure_errors(keep: Callable[[Array], Array]) -> Array:
        pairs = zip(sample.batches(channels), donors.batches(channels), strict=True)
        swapped = (signals + keep(donor - signals).astype(np.float32) for signals, donor in pairs)
        vectors = WindowVectors(sample, apply_to_batches(embedder.embed, swapped, len(sample)))
        return cast(Predicted, score_vectors(vectors, target, embedder.decision)).errors

    intact, dependence = measure_errors(np.zeros_like), defaultdict(list)
    for kind, description, keep in _list_parts(embedder):
        rises = measure_errors(keep) - intact
        margin = 1.96 * rises.std() / np.sqrt(len(rises))
        dependence[kind].append(Importance(**description, rise=rises.mean(), margin=margin))
    return dict(dependence)


def _sample_evenly(windows: Corpus, strata: Array, count: int) -> Corpus:
    """Take the same number of windows from each class, spread over the people."""
    by_class = [np.flatnonzero(strata == name) for name in np.unique(strata)]
    each = max(1, min(count // len(by_class), *map(len, by_class)))
    chosen = [indices[np.arange(each) * len(indices) // each] for indices in by_class]
    return windows.subset(np.sort(np.concatenate(chosen)))


def _list_parts(embedder: Embedder) -> Iterator[Part]:
    signal = replace(embedder.config.signal, channels=embedder.config.channels)
    covariance = embedder.covariance.cpu().double().numpy()
    for group in _group_electrodes(signal):
        names = [signal.channels[number] for number in group]
        spatial_filter = _residual_filter(covariance, group)
        yield "electrodes", {"channels": names}, partial(np.matmul, spatial_filter)

    if embedder.config.trunks.time_locked:
        offset_s = embedder.config.preprocess.event_offset_s
        segments = np.arange(signal.samples) * _TIME_SEGMENTS // signal.samples
        edges_s = np.linspace(offset_s, offset_s + signal.seconds, _TIME_SEGMENTS + 1).round(3)
        for number, span_s in enumerate(pairwise(edges_s.tolist())):
            # A sudden edge would itself be a signal.
            fade = max(1, signal.samples // (3 * _TIME_SEGMENTS))
            mask = uniform_filter1d((segments == number).astype(np.float32), fade)
            yield "times", {"span": span_s}, partial(np.multiply, mask)

    hz = np.arange(signal.samples) / (2 * signal.seconds)
    for low, high in pairwise((0, *RHYTHM_EDGES_HZ[1:])):
        if low < signal.band_hz[1] and high > signal.band_hz[0]:
            yield "bands", {"span": (low, high)}, partial(_keep_band, (low <= hz) & (hz < high))


def _group_electrodes(signal: SignalInfo) -> list[Array]:
    """Return each channel by itself or, for a dense cap, groups of neighbours."""
    numbers = np.arange(len(signal.channels))
    if len(numbers) > _MAX_ELECTRODE_GROUPS and set(signal.channels) <= set(signal.positions):
        places = [signal.positions[name] for name in signal.channels]
        groups = AgglomerativeClustering(_MAX_ELECTRODE_GROUPS).fit_predict(places)
        return [numbers[groups == group] for group in range(_MAX_ELECTRODE_GROUPS)]
    return np.array_split(numbers, min(len(numbers), _MAX_ELECTRODE_GROUPS))


def _residual_filter(covariance: Array, group: Array) -> Array:
    """Return the (channel, channel) filter for a group's residual, regressed on the others.

    Swapping only the residual makes this a conditional permutation: the channels keep their
    covariance, so the window still looks like EEG. The pseudo-inverse keeps an average reference.
    """
    precision = np.linalg.pinv(covariance, 1e-5, hermitian=True)
    residuals = np.linalg.pinv(precision[np.ix_(group, group)]) @ precision[group]
    return np.asarray((covariance @ precision)[:, group] @ residuals, np.float32)


def _keep_band(is_inside: Array, signals: Array) -> Array:
    return np.asarray(fft.idct(fft.dct(signals) * is_inside))
