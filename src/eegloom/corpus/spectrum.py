"""A glance at a recording's spectrum: for mains, for noise from a misread, and for the report."""

import numpy as np
from scipy import fft

from eegloom.core.arrays import Array
from eegloom.corpus.filtering import BOTH_MAINS_HZ
from eegloom.recordings.recording import Recording

HIGHEST_HZ = 125
EXCERPT_S = 16

_MAINS_RATIO = 3


def power_spectrum(microvolts: Array, rate_hz: float) -> Array:
    """The median channel's uV^2/Hz at 0, 1, ... Hz, from (channel, sample). NaN where unknown."""
    length = round(rate_hz)
    spectrum = np.full(max(HIGHEST_HZ, length // 2) + 1, np.nan)
    seconds = microvolts[:, : microvolts.shape[1] // length * length].reshape(
        len(microvolts), -1, length
    )
    seconds = seconds[np.isfinite(seconds).all((1, 2))].astype(float)
    if seconds.size:
        taper = np.hanning(length)
        transform = fft.rfft((seconds - seconds.mean(-1, keepdims=True)) * taper)
        power = 2 * np.median(np.mean(np.abs(transform) ** 2, axis=1), axis=0)
        spectrum[: len(power)] = power / (rate_hz * np.sum(taper**2))
    return spectrum


def raw_spectrum(recording: Recording) -> Array:
    return power_spectrum(recording.excerpt(EXCERPT_S), recording.rate_hz)


def mains_of(recording: Recording, spectrum: Array) -> set[float]:
    """As stated, or else where the spectrum has a line."""
    if recording.mains_hz:
        return {recording.mains_hz}
    beside = {hz: spectrum[[int(hz) - 3, int(hz) + 3]].max() for hz in BOTH_MAINS_HZ}
    return {hz for hz, level in beside.items() if spectrum[int(hz)] > _MAINS_RATIO * level}


def is_white(spectrum: Array) -> bool:
    """EEG weakens with frequency. Samples that were read in the wrong format do not."""
    known = spectrum[np.isfinite(spectrum)]
    return bool(known.size and np.median(known[2:11]) < 2 * np.median(known[-9:]))
