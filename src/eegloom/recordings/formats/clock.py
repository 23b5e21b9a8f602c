"""From the timestamps and sample counters of text files to a rate and gapless stretches."""

from itertools import pairwise

import numpy as np

from eegloom.core.arrays import Array
from eegloom.core.errors import EegloomError
from eegloom.recordings.source import Segment

_MIN_GAP_S = 0.1
_BLOCK_SAMPLES = 256
"""Jitter is averaged out over this many samples."""
_SLOWEST_HZ = 50
_RATE_TOLERANCE = 0.1


def convert_to_seconds(times: Array, per_second: int | None = None) -> Array:
    """Return the seconds since the first timestamp. `per_second` is 1000 for milliseconds.

    If the unit is unknown, steps too long for EEG are taken for milli-, micro- or nanoseconds.
    """
    if not np.isfinite(times).all():
        raise EegloomError(f"sample {np.argmin(np.isfinite(times)) + 1} has no timestamp")
    seconds = _interpolate_ticks(times - times[0]) / (per_second or 1)
    while _median_step(seconds) > 1 / _SLOWEST_HZ and not per_second:
        seconds = seconds / 1000
    return np.asarray(seconds)


def fit_clock(
    samples: int, seconds: Array | None, counter: Array | None, stated_hz: float | None
) -> tuple[float, list[Segment]]:
    """Return the sampling rate and the gapless segments. Pass `seconds`, `stated_hz` or both.

    Wireless timestamps jitter, repeat and step back, so only a lasting offset counts as a gap.
    """
    lost = np.zeros(samples - 1) if counter is None else _count_lost_samples(counter)
    edges = {0, samples, *(np.flatnonzero(lost) + 1).tolist()}
    if seconds is None:
        assert stated_hz
        seconds = (np.arange(samples) + np.append(0, lost.cumsum())) / stated_hz
    else:
        edges |= set(_find_lasting_jumps(seconds, sorted(edges)))
    spans = list(pairwise(sorted(edges)))
    start, stop = max(spans, key=lambda span: span[1] - span[0])
    rate_hz = _choose_rate(seconds[start:stop], stated_hz)
    return rate_hz, _place_segments(seconds, spans, rate_hz)


def _choose_rate(seconds: Array, stated_hz: float | None) -> float:
    """Return the stated rate if the timestamps of a gapless stretch agree, or else their rate."""
    if np.ptp(seconds) == 0:
        if stated_hz is None:
            raise EegloomError("its timestamps do not increase")
        return stated_hz
    measured_hz = round(1 / float(np.polyfit(np.arange(len(seconds)), seconds, 1)[0]), 2)
    # Over a few seconds, wireless timestamps are too uneven to contradict a stated rate.
    if stated_hz and np.ptp(seconds) > 3 and abs(measured_hz / stated_hz - 1) > _RATE_TOLERANCE:
        raise EegloomError(
            f"its timestamps give {measured_hz:g} Hz, but its header or preprocess.file_rate_hz "
            f"says {stated_hz:g} Hz. Correct the one that is wrong"
        )
    return stated_hz or measured_hz


def _place_segments(seconds: Array, spans: list[tuple[int, int]], rate_hz: float) -> list[Segment]:
    """Give each (start, stop) of samples the start time that its first timestamps agree on."""
    starts_s = []
    for start, stop in spans:
        estimates_s = seconds[start:stop] - np.arange(stop - start) / rate_hz
        starts_s.append(np.median(estimates_s[: 4 * _BLOCK_SAMPLES]))
    segments: list[Segment] = []
    for start_s, (start, stop) in zip(starts_s, spans, strict=True):
        earliest_s = segments[-1].stop_s if segments else 0
        clock_s = max(float(start_s - starts_s[0]), earliest_s)
        segments.append(Segment(clock_s, (stop - start) / rate_hz, start / rate_hz))
    return segments


def _interpolate_ticks(times: Array) -> Array:
    """Spread out the timestamps of a clock that ticks only now and then, such as each second."""
    ticks = np.flatnonzero(np.diff(times)) + 1
    if len(ticks) < 2 or np.median(np.diff(ticks)) < _SLOWEST_HZ:
        return times
    step = np.median(np.diff(times[ticks]) / np.diff(ticks))
    samples = np.arange(len(times))
    latest_tick = ticks[np.maximum(np.searchsorted(ticks, samples, side="right") - 1, 0)]
    interpolated = times[latest_tick] + (samples - latest_tick) * step
    return np.asarray(interpolated - interpolated[0])


def _median_step(times: Array) -> float:
    """Return the typical time from one sample to the next, measured over many samples."""
    lag = min(_BLOCK_SAMPLES, len(times) // 4)
    step = float(np.median(times[lag:] - times[:-lag]) / lag)
    if step <= 0:
        raise EegloomError("its timestamps do not increase")
    return step


def _count_lost_samples(counter: Array) -> Array:
    """Return how many samples are missing between each two rows, by a counter that may wrap.

    A column that does not mostly count by ones is no counter, and shows no loss.
    """
    steps = np.diff(counter)
    if not np.isfinite(steps).all() or np.mean(steps == 1) < 0.9:
        return np.zeros(len(steps))
    return np.asarray((steps - 1) % (np.ptp(counter) + 1))


def _find_lasting_jumps(seconds: Array, edges: list[int]) -> list[int]:
    """Return the samples, between the known `edges`, at which the clock jumps ahead for good."""
    offsets_s = seconds - np.arange(len(seconds)) * _median_step(seconds)
    jumps = []
    for start, stop in pairwise(edges):
        steps_s = np.abs(np.diff(offsets_s[start:stop]))
        last_edge = start
        for sample in np.flatnonzero(steps_s > _MIN_GAP_S / 2) + start + 1:
            before_s = offsets_s[max(last_edge, sample - _BLOCK_SAMPLES) : sample]
            after_s = offsets_s[sample : min(stop, sample + _BLOCK_SAMPLES)]
            jump_s = _measure_jump(before_s, after_s)
            if jump_s < 0:
                raise EegloomError(
                    f"its clock goes back {-jump_s:.2f} s at sample {sample + 1}. "
                    "Sort its rows by time, or split the file there"
                )
            if jump_s > 0:
                last_edge = int(sample)
                jumps.append(last_edge)
    return jumps


def _measure_jump(before_s: Array, after_s: Array) -> float:
    """Return how far the clock's offset moves between two stretches, or 0 if it only jitters."""
    old_s, new_s = np.median(before_s), np.median(after_s)
    jump_s = float(new_s - old_s)
    has_few_samples = min(len(before_s), len(after_s)) < _BLOCK_SAMPLES // 16
    if abs(jump_s) <= _MIN_GAP_S or (has_few_samples and abs(jump_s) < 5 * _MIN_GAP_S):
        return 0.0
    # The medians differ anywhere near a gap. Only at the gap is each neighbour on its own side.
    ends_at_old = abs(before_s[-1] - old_s) < abs(before_s[-1] - new_s)
    starts_at_new = abs(after_s[0] - new_s) < abs(after_s[0] - old_s)
    return jump_s if ends_at_old and starts_at_new else 0.0
