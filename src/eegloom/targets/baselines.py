"""Classical features that a model has to beat. They get the model's own readout and scoring."""

from collections.abc import Callable

import numpy as np

from eegloom.core.arrays import Array, Network
from eegloom.corpus.repair import channel_covariance
from eegloom.corpus.store import Corpus
from eegloom.nn.signal import SignalInfo

Baseline = Callable[[SignalInfo, Corpus], Network]
"""Given training windows, it returns a function from signals to (window, row, feature).

The rows mean what `Trunk.rows` does: there is one for each channel, or else only one.
"""

_POWER_FLOOR_UV2 = 1e-9
_BANDS_HZ = ((1, 4), (4, 8), (8, 13), (13, 30), (30, 45))
_MAX_COMPONENTS = 20
_SAMPLE_WINDOWS = 500


def log_spectra(signal: SignalInfo, training: Corpus) -> Network:
    """Return Welch's log power of each channel from 1 to 44 Hz."""
    from scipy.signal import welch  # It is slow to import, and applying a model does without it.

    def extract(signals: Array) -> Array:
        length = min(signal.rate_hz, signal.samples)
        _, power = welch(
            signals * signal.scale_uv, signal.rate_hz, nperseg=length, nfft=signal.rate_hz
        )
        logs = np.log(power[..., 1:45] + _POWER_FLOOR_UV2)
        return np.asarray(logs, np.float32)

    return extract


def tangent_space(signal: SignalInfo, training: Corpus) -> Network:
    """Return five bands' covariances, each in the tangent space at its log-Euclidean mean."""
    sample = training.at_most(_SAMPLE_WINDOWS)
    _, axes = np.linalg.eigh(channel_covariance(sample.batches(signal.channels)))
    components = axes[:, -_MAX_COMPONENTS:].T.astype(np.float32)
    covariances = np.concatenate(
        [_band_covariances(components @ batch, signal) for batch in sample.batches(signal.channels)]
    )
    mean_log = _map_eigenvalues(np.log, covariances).mean(0)
    whitening = _map_eigenvalues(lambda values: np.exp(-values / 2), mean_log)
    rows, columns = np.triu_indices(len(components))

    def extract(signals: Array) -> Array:
        centred = whitening @ _band_covariances(components @ signals, signal) @ whitening
        entries = _map_eigenvalues(np.log, centred)[..., rows, columns]
        entries *= np.where(rows == columns, 1, 2**0.5)
        return np.asarray(entries.reshape(len(signals), 1, -1), np.float32)

    return extract


def _band_covariances(signals: Array, signal: SignalInfo) -> Array:
    """Return (window, band, channel, channel), with a ridge that keeps them invertible."""
    spectra = np.fft.rfft(signals * signal.scale_uv, norm="forward").astype(complex)
    hz = np.arange(spectra.shape[-1]) * signal.rate_hz / signal.samples
    bands = [spectra[..., (low <= hz) & (hz < high)] for low, high in _BANDS_HZ]
    products = np.stack([(band @ band.conj().mT).real for band in bands], axis=1)
    level = products.diagonal(axis1=2, axis2=3).mean(-1)[..., None, None]
    return np.asarray(products + (1e-3 * level + _POWER_FLOOR_UV2) * np.eye(signals.shape[1]))


def _map_eigenvalues(function: Callable[[Array], Array], symmetric: Array) -> Array:
    values, vectors = np.linalg.eigh(symmetric)
    return np.asarray((vectors * function(values)[..., None, :]) @ vectors.mT)
