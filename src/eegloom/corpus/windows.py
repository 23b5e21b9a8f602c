"""A recording as filtered, scaled and flagged windows. Training and saved models share this."""

from dataclasses import dataclass

import numpy as np

from eegloom.core.arrays import Array
from eegloom.core.errors import EegloomError
from eegloom.corpus.filtering import filter_and_resample
from eegloom.corpus.settings import RATE_HZ, PreprocessSettings
from eegloom.recordings.recording import Recording, Segment
from eegloom.recordings.units import check_amplitude

_RATES_HZ = (50, 50_000)


@dataclass(frozen=True)
class Windows:
    signals: Array
    """(window, channel, sample), float32, scaled."""
    start_s: Array
    """(window,) seconds from the start of the recording."""
    flagged: Array
    """(window, channel): flat, missing or too large."""


def cut_windows(
    recording: Recording, settings: PreprocessSettings, *, preprocessed: bool = False
) -> Windows:
    """Cut back-to-back windows from the start of each segment; none crosses a gap."""
    rate_hz = recording.rate_hz
    if not _RATES_HZ[0] <= rate_hz <= _RATES_HZ[1]:
        raise EegloomError(
            f"its sampling rate is {rate_hz:g} Hz, but eegloom takes {_RATES_HZ[0]} to "
            f"{_RATES_HZ[1]} Hz. Check that its times are in seconds"
        )
    if preprocessed and rate_hz != RATE_HZ:
        raise EegloomError(f"its rate is {rate_hz:g} Hz, but preprocessed signals have {RATE_HZ}")
    longest_s = max(segment.microvolts.shape[1] for segment in recording.segments) / rate_hz
    parts = [
        _cut_segment(segment, count, rate_hz, settings, preprocessed)
        for segment in recording.segments
        if (count := int((segment.microvolts.shape[1] + 0.5) / rate_hz / settings.window_s))
    ]
    if not parts:
        raise EegloomError(
            f"it lasts {longest_s:.3g} s without a gap, less than one window of "
            f"{settings.window_s} s (preprocess.window_s)"
        )
    check_amplitude(recording)
    return Windows(
        signals=np.concatenate([part.signals for part in parts]),
        start_s=np.concatenate([part.start_s for part in parts]),
        flagged=np.concatenate([part.flagged for part in parts]),
    )


def trial_windows(
    recording: Recording, settings: PreprocessSettings, *, preprocessed: bool = False
) -> Windows:
    """One window for each segment, which must be as long as one."""
    samples = recording.segments[0].microvolts.shape[1]
    if abs(samples - settings.window_s * recording.rate_hz) > 1:
        raise EegloomError(
            f"its windows last {samples / recording.rate_hz:g} s, but the model's last "
            f"{settings.window_s} s"
        )
    return cut_windows(recording, settings, preprocessed=preprocessed)


def _cut_segment(
    segment: Segment, count: int, rate_hz: float, settings: PreprocessSettings, preprocessed: bool
) -> Windows:
    filtered = _bridged(segment.microvolts)
    if not preprocessed:
        filtered = filter_and_resample(filtered, rate_hz, settings)
    length = count * settings.window_samples
    filtered = np.pad(filtered[:, :length], ((0, 0), (0, max(0, length - filtered.shape[1]))))
    filtered = filtered.reshape(len(filtered), count, settings.window_samples).swapaxes(0, 1)
    dead = _dead_seconds(segment.microvolts, count * settings.window_s, rate_hz, settings.flat_uv)
    too_large = np.abs(filtered).max(axis=-1) > settings.peak_uv
    return Windows(
        signals=(filtered / settings.scale_uv).astype(np.float32),
        start_s=segment.start_s + np.arange(count) * settings.window_samples / RATE_HZ,
        flagged=too_large | dead.reshape(len(dead), count, -1).any(axis=-1).T,
    )


def _bridged(microvolts: Array) -> Array:
    """Replace missing values by straight lines, since one NaN would spread through a filter."""
    known = np.isfinite(microvolts)
    if known.all():
        return microvolts
    bridged = np.zeros_like(microvolts)
    for channel in np.flatnonzero(known.any(axis=1)):
        at = np.flatnonzero(known[channel])
        bridged[channel] = np.interp(np.arange(known.shape[1]), at, microvolts[channel, at])
    return bridged


def _dead_seconds(microvolts: Array, seconds: int, rate_hz: float, flat_uv: float) -> Array:
    """(channel, second): flat or missing. Judged before the filter, which would smear both."""
    edges = np.round(np.arange(seconds + 1) * rate_hz).astype(int)
    used = microvolts[:, : edges[-1]]
    highest = np.maximum.reduceat(used, edges[:-1], axis=1)
    lowest = np.minimum.reduceat(used, edges[:-1], axis=1)
    return np.asarray(~np.isfinite(highest) | ~np.isfinite(lowest) | (highest < lowest + flat_uv))
