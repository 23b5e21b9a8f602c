"""Where a signal's windows lie: at a stride, or at events. None crosses a gap."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from eegloom.core.arrays import Array
from eegloom.core.errors import EegloomError
from eegloom.corpus.settings import PreprocessSettings
from eegloom.corpus.signal import Signal
from eegloom.recordings.channels import modern_name


@dataclass(frozen=True)
class Windows:
    offsets: Array
    """(window,) into `Signal.samples`."""
    start_s: Array
    """(window,) on the recording's clock."""
    segments: Array
    """(window,) the number of the segment that each lies in."""
    flagged: Array
    """(window, channel)"""
    classes: Array
    """(window,) names, which are empty unless the windows were cut at events."""

    def __len__(self) -> int:
        return len(self.offsets)


def strided_windows(signal: Signal, settings: PreprocessSettings) -> Windows:
    """From the start of each segment."""
    rate_hz, offsets, start_s = settings.rate_hz, [], []
    stride = round((settings.stride_s or settings.window_s) * rate_hz)
    for segment in signal.segments:
        within = np.arange(0, _last_start(segment.duration_s, settings) + 1, stride)
        offsets.append(round(segment.stored_s * rate_hz) + within)
        start_s.append(segment.start_s + within / rate_hz)
    if not sum(map(len, offsets)):
        longest_s = max(segment.duration_s for segment in signal.segments)
        raise EegloomError(
            f"it lasts {longest_s:.3g} s without a gap, less than one window of "
            f"{settings.window_s} s (preprocess.window_s)"
        )
    return _windows(signal, settings, np.concatenate(offsets), np.concatenate(start_s))


def trial_windows(
    signal: Signal, settings: PreprocessSettings, trials: Sequence[tuple[float, str]]
) -> Windows:
    """One for each onset and class, but for trials that would cross a gap or an end."""
    rate_hz, offsets, start_s, classes = settings.rate_hz, [], [], []
    for onset_s, name in trials:
        at_s = onset_s + settings.event_offset_s
        number = bisect_right(signal.segments, at_s + 0.5 / rate_hz, key=lambda s: s.start_s) - 1
        segment = signal.segments[max(number, 0)]
        within = round((at_s - segment.start_s) * rate_hz)
        if 0 <= within <= _last_start(segment.duration_s, settings):
            offsets.append(round(segment.stored_s * rate_hz) + within)
            start_s.append(segment.start_s + within / rate_hz)
            classes.append(name)
    return _windows(signal, settings, np.array(offsets, int), np.array(start_s, float), classes)


@lru_cache(maxsize=256)
def channel_indices(
    wanted: tuple[str, ...], stored: tuple[str, ...]
) -> tuple[list[int], list[int]]:
    """Where the channels that both have stand in each."""
    wanted = tuple(name if name in stored else modern_name(name) for name in wanted)
    present = [row for row, name in enumerate(wanted) if name in stored]
    return present, [stored.index(wanted[row]) for row in present]


def _last_start(duration_s: float, settings: PreprocessSettings) -> int:
    return round(duration_s * settings.rate_hz) - settings.window_samples


def _windows(
    signal: Signal,
    settings: PreprocessSettings,
    offsets: Array,
    start_s: Array,
    classes: Sequence[str] = (),
) -> Windows:
    flagged = np.zeros((len(offsets), signal.flagged.shape[1]), bool)
    # Each second's first sample, and the last of all, reach every second that a window touches.
    for sample in (
        *range(0, settings.window_samples, settings.rate_hz),
        settings.window_samples - 1,
    ):
        flagged |= signal.flagged[(offsets + sample) // settings.rate_hz]
    starts = [segment.stored_s * settings.rate_hz for segment in signal.segments]
    segments = np.searchsorted(starts, offsets, side="right") - 1
    return Windows(
        offsets, start_s, segments, flagged, np.array(classes or [""] * len(offsets), str)
    )
