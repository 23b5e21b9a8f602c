"""The field's usual features, which a model has to beat. Both are read out and scored alike.

SciPy's filters and pyRiemann are slow to import, and applying a model does without them.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np

from eegloom.core.arrays import Array, spread_evenly
from eegloom.nn.signal import SignalInfo
from eegloom.preprocessing.quality.interpolation import channel_covariance

_POWER_FLOOR_UV2 = 1e-9
_HIGHEST_HZ = 45
_BANDS_HZ = ((1, 4), (4, 8), (8, 13), (13, 30), (30, _HIGHEST_HZ))
_DETECTION_BANDS_HZ = (*_BANDS_HZ, (11, 16), (8, 30), (1, _HIGHEST_HZ))
_DETECTION_SPANS = 1, 0.5, 0.25  # As shares of the window.
_EVOKED_BAND_HZ = 1, 30
_FILTERED_RATE_HZ = 100
_FILTER_ORDER = 4
_SHRINKAGE = 0.005
_MAX_COMPONENTS = 20
_MAX_EVOKED_ROWS = 24
_MAX_SPECTRA = 64


class Baseline(ABC):
    """A map from (window, channel, sample) arrays to (window, feature), as a trunk is."""

    uses_labels: ClassVar[bool] = False
    """Whether the baseline is fitted anew in each fold, and not once on a sample."""
    rows = 1
    """As `Trunk.rows`."""

    def __init__(self, signal: SignalInfo) -> None:
        self.signal = signal

    def fit(self, batches: Iterable[Array], labels: Array) -> None:  # noqa: B027 (optional)
        """Fit on training windows."""

    @abstractmethod
    def transform(self, signals: Array) -> Array: ...


class LogSpectra(Baseline):
    """The log power spectral density of up to 64 channels from 1 to 44 Hz, by Welch's method.

    Welch (1967), IEEE Transactions on Audio and Electroacoustics 15:70.
    """

    def __init__(self, signal: SignalInfo) -> None:
        super().__init__(signal)
        self._kept = spread_evenly(len(signal.channels), _MAX_SPECTRA)
        self.rows = len(self._kept)

    def transform(self, signals: Array) -> Array:
        from scipy.signal import welch

        signal = self.signal
        length = min(signal.rate_hz, signal.samples)
        microvolts = signals[:, self._kept] * signal.scale_uv
        hz, power = welch(microvolts, signal.rate_hz, nperseg=length, nfft=signal.rate_hz)
        kept = power[..., 1:_HIGHEST_HZ][..., signal.passes(hz[1:_HIGHEST_HZ])]
        return np.asarray(np.log(kept + _POWER_FLOOR_UV2).reshape(len(signals), -1))


class BandPowerThreshold(Baseline):
    """One log band power: the channel, the band and the span around the centre that tell most."""

    uses_labels = True

    def fit(self, batches: Iterable[Array], labels: Array) -> None:
        from sklearn.feature_selection import f_classif

        powers = np.concatenate(list(map(self._measure_all, batches)))
        varying = np.flatnonzero(powers.std(0) > 0)
        self._chosen = varying[f_classif(powers[:, varying], labels)[0].argmax()]

    def transform(self, signals: Array) -> Array:
        channel, rest = divmod(self._chosen, len(_DETECTION_BANDS_HZ) * len(_DETECTION_SPANS))
        return self._measure_all(signals[:, [channel]])[:, [rest]]

    def _measure_all(self, signals: Array) -> Array:
        """Return (window, channel x band x span)."""
        from scipy.signal import periodogram

        rate_hz, samples, by_span = self.signal.rate_hz, signals.shape[-1], []
        for share in _DETECTION_SPANS:
            edge, size = round(samples * (1 - share) / 2), max(samples, rate_hz)
            span = signals[..., edge : samples - edge] * self.signal.scale_uv
            hz, power = periodogram(span, rate_hz, "hann", nfft=size)
            bands = [(low <= hz) & (hz < high) for low, high in _DETECTION_BANDS_HZ]
            by_span.append(power @ (np.array(bands) & self.signal.passes(hz)).T)
        powers = np.stack(by_span, -1).reshape(len(signals), -1)
        return np.asarray(np.log(powers + _POWER_FLOOR_UV2))


class BandCovariances(Baseline):
    """pyRiemann's covariances of five bands, each in the tangent space at its Riemannian mean.

    Barachant et al. (2012), IEEE Transactions on Biomedical Engineering 59:920.
    """

    def fit(self, batches: Iterable[Array], labels: Array) -> None:
        from pyriemann.tangentspace import TangentSpace

        sample, hz = list(batches), np.arange(1, _HIGHEST_HZ)
        self._components = np.linalg.eigh(channel_covariance(sample))[1][:, -_MAX_COMPONENTS:].T
        hz = hz[self.signal.passes(hz)]
        self._bands = [(low, high) for low, high in _BANDS_HZ if ((low <= hz) & (hz < high)).any()]
        by_band = np.concatenate([self._covariances(signals) for signals in sample], axis=1)
        self._spaces = [TangentSpace().fit(covariances) for covariances in by_band]

    def transform(self, signals: Array) -> Array:
        pairs = zip(self._spaces, self._covariances(signals), strict=True)
        return np.hstack([space.transform(covariances) for space, covariances in pairs])

    def _covariances(self, signals: Array) -> Array:
        """Return (band, window, component, component)."""
        from pyriemann.estimation import Covariances

        mixed, estimator = self._components.astype(np.float32) @ signals, Covariances("scm")
        filtered = (band_pass(mixed, self.signal, *band) for band in self._bands)
        return np.stack([_shrink(estimator.transform(band)) for band in filtered])


class EvokedCovariances(Baseline):
    """pyRiemann's ERP covariances from 1 to 30 Hz, in tangent space. Many channels get xDAWN.

    Barachant and Congedo (2014), arXiv:1409.0107.
    """

    uses_labels = True

    def fit(self, batches: Iterable[Array], labels: Array) -> None:
        from pyriemann.estimation import ERPCovariances, XdawnCovariances
        from pyriemann.tangentspace import TangentSpace

        trials = np.concatenate([self._filter(signals) for signals in batches])
        classes, channels = len(set(labels)), trials.shape[1]
        self._estimator: Any = ERPCovariances(estimator="scm")
        if (classes + 1) * channels > _MAX_EVOKED_ROWS:
            filters = min(max(1, _MAX_EVOKED_ROWS // (2 * classes)), 4, channels)
            self._estimator = XdawnCovariances(filters, estimator="scm", xdawn_estimator="oas")
        self._space = TangentSpace().fit(_shrink(self._estimator.fit_transform(trials, labels)))

    def transform(self, signals: Array) -> Array:
        covariances = _shrink(self._estimator.transform(self._filter(signals)))
        return np.asarray(self._space.transform(covariances))

    def _filter(self, signals: Array) -> Array:
        return band_pass(signals, self.signal, *_EVOKED_BAND_HZ)


class CanonicalScan(Baseline):
    """CCA for SSVEP: the first canonical correlation with a sine and a cosine, every 0.5 Hz.

    Lin et al. (2006), IEEE Transactions on Biomedical Engineering 53:2610.
    """

    def transform(self, signals: Array) -> Array:
        filtered = band_pass(signals, self.signal, 1, _HIGHEST_HZ)
        hz = np.arange(1, _HIGHEST_HZ, 0.5)
        time_s = np.linspace(0, self.signal.seconds, filtered.shape[-1], endpoint=False)
        angles = 2 * np.pi * hz[self.signal.passes(hz), None] * time_s
        return canonical_correlations(filtered, np.stack([np.sin(angles), np.cos(angles)], axis=1))


def canonical_correlations(signals: Array, references: Array) -> Array:
    """Correlate (window, channel, sample) with (reference, wave, sample), as (window, reference).

    scikit-learn's CCA gives the same, but takes one pair at a time.
    """
    ours, theirs = (
        np.linalg.qr((waves - waves.mean(-1, keepdims=True)).mT).Q
        for waves in (signals, references)
    )
    products = np.einsum("wsc,rsk->wrck", ours, theirs, optimize=True)
    return np.asarray(np.sqrt(np.linalg.eigvalsh(products.mT @ products)[..., -1]))


def band_pass(signals: Array, signal: SignalInfo, low_hz: float, high_hz: float) -> Array:
    """Return microvolts at 100 Hz or more, after a zero-phase Butterworth filter of order 4."""
    from scipy.signal import butter, sosfiltfilt

    edges_hz = low_hz, min(high_hz, 0.49 * signal.rate_hz)
    sections = butter(_FILTER_ORDER, edges_hz, "bandpass", fs=signal.rate_hz, output="sos")
    padding = min(signal.rate_hz, signals.shape[-1] - 1)
    filtered = sosfiltfilt(sections, signals * signal.scale_uv, padtype="even", padlen=padding)
    return np.asarray(filtered[..., :: max(1, signal.rate_hz // _FILTERED_RATE_HZ)])


def _shrink(covariances: Array) -> Array:
    """Keep (window, channel, channel) covariances invertible, even those of silence."""
    from sklearn.covariance import shrunk_covariance

    floor = _POWER_FLOOR_UV2 * np.eye(covariances.shape[1])
    return np.asarray(shrunk_covariance(covariances + floor, _SHRINKAGE))
