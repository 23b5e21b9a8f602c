"""From the timestamps and sample counters of text files to a rate and gapless stretches."""

from itertools import pairwise

import numpy as np

from eegloom.core.arrays import Array
from eegloom.core.errors import EegloomError
from eegloom.recordings.source import Segment

_GAP_S = 0.1
_BLOCK = 256
_SLOWEST_HZ = 50
_RATE_TOLERANCE = 0.1


def in_seconds(times: Array, per_second: int | None = None) -> Array:
    """From 0. With no unit, a step too long for EEG is one in milli-, micro- or nanoseconds."""
    if not np.isfinite(times).all():
        raise EegloomError(f"sample {np.argmin(np.isfinite(times)) + 1} has no timestamp")
    seconds = _between_ticks(times - times[0]) / (per_second or 1)
    while _period(seconds) > 1 / _SLOWEST_HZ and not per_second:
        seconds = seconds / 1000
    return np.asarray(seconds)


def fit_clock(
    samples: int, seconds: Array | None, counter: Array | None, rate_hz: float | None
) -> tuple[float, list[Segment]]:
    """Wireless timestamps jitter, repeat and step back, so only a lasting offset is a gap."""
    lost = _lost_samples(counter) if counter is not None else np.zeros(samples - 1)
    edges = {0, samples, *(np.flatnonzero(lost) + 1).tolist()}
    if seconds is None:
        assert rate_hz
        seconds = (np.arange(samples) + np.append(0, lost.cumsum())) / rate_hz
    else:
        edges |= set(_lasting_jumps(seconds, sorted(edges)))
    spans = list(pairwise(sorted(edges)))
    longest = seconds[slice(*max(spans, key=lambda span: span[1] - span[0]))]
    if np.ptp(longest) == 0 and rate_hz is None:
        raise EegloomError("its timestamps do not increase")
    if np.ptp(longest) > 0:
        timed_hz = round(1 / float(np.polyfit(np.arange(len(longest)), longest, 1)[0]), 2)
        # Over a few seconds, wireless timestamps are too uneven to contradict a stated rate.
        if rate_hz and np.ptp(longest) > 3 and abs(timed_hz / rate_hz - 1) > _RATE_TOLERANCE:
            raise EegloomError(
                f"its timestamps give {timed_hz:g} Hz, but its header or preprocess.file_rate_hz "
                f"says {rate_hz:g} Hz. Correct the one that is wrong"
            )
        rate_hz = rate_hz or timed_hz
    assert rate_hz

    segments: list[Segment] = []
    starts_s = [
        np.median((seconds[a:b] - np.arange(b - a) / rate_hz)[: 4 * _BLOCK]) for a, b in spans
    ]
    for start_s, (start, stop) in zip(starts_s, spans, strict=True):
        earliest_s = segments[-1].stop_s if segments else 0
        clock_s = max(float(start_s - starts_s[0]), earliest_s)
        segments.append(Segment(clock_s, (stop - start) / rate_hz, start / rate_hz))
    return rate_hz, segments


def _between_ticks(times: Array) -> Array:
    """A clock of whole seconds repeats its value. Count on from each of its ticks."""
    ticks = np.flatnonzero(np.diff(times)) + 1
    if len(ticks) < 2 or np.median(np.diff(ticks)) < _SLOWEST_HZ:
        return times
    period = np.median(np.diff(times[ticks]) / np.diff(ticks))
    samples = np.arange(len(times))
    latest = ticks[np.maximum(np.searchsorted(ticks, samples, side="right") - 1, 0)]
    counted = times[latest] + (samples - latest) * period
    return np.asarray(counted - counted[0])


def _period(seconds: Array) -> float:
    lag = min(_BLOCK, len(seconds) // 4)
    if (period := float(np.median(seconds[lag:] - seconds[:-lag]) / lag)) <= 0:
        raise EegloomError("its timestamps do not increase")
    return period


def _lost_samples(counter: Array) -> Array:
    """Before each sample but the first. A column that does not count by ones says nothing."""
    steps = np.diff(counter)
    if not np.isfinite(steps).all() or np.mean(steps == 1) < 0.9:
        return np.zeros(len(steps))
    return np.asarray((steps - 1) % (np.ptp(counter) + 1))


def _lasting_jumps(seconds: Array, known: list[int]) -> list[int]:
    offset_s = seconds - np.arange(len(seconds)) * _period(seconds)
    jumps: list[int] = []
    for first, stop in pairwise(known):
        for jump in np.flatnonzero(np.abs(np.diff(offset_s[first:stop])) > _GAP_S / 2) + first + 1:
            start = max(first, jump - _BLOCK, *jumps[-1:])
            sides = offset_s[start:jump], offset_s[jump : min(stop, jump + _BLOCK)]
            before, after = (np.median(side) for side in sides)
            if min(map(len, sides)) < _BLOCK // 16 and abs(after - before) < 5 * _GAP_S:
                continue  # Too few samples to tell an offset from jitter.
            # The medians differ for half a block around a gap; only at the gap do its neighbours.
            last, next_ = sides[0][-1], sides[1][0]
            crosses = abs(last - before) < abs(last - after) and abs(next_ - after) < abs(
                next_ - before
            )
            if abs(after - before) > _GAP_S and crosses:
                if after < before:
                    raise EegloomError(
                        f"its clock goes back {before - after:.2f} s at sample {jump + 1}. "
                        "Sort its rows by time, or split the file there"
                    )
                jumps.append(int(jump))
    return jumps
