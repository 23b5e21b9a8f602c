"""A file's EEG: its chosen channels in microvolts, its gapless stretches, and its events."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from eegloom.core.arrays import Array
from eegloom.recordings.channels import Montage
from eegloom.recordings.source import Event, Segment


@dataclass(frozen=True)
class Stream:
    """The channels that share one sampling rate."""

    rate_hz: float
    positions: list[int]
    """In `Montage.channels`."""
    read: Callable[[int, int], Array] = field(repr=False)
    """Stored samples (start, stop) to float32 (channel, sample) microvolts, NaN where missing."""

    def span(self, segment: Segment) -> tuple[int, int]:
        stop_s = segment.stored_s + segment.duration_s
        return round(segment.stored_s * self.rate_hz), round(stop_s * self.rate_hz)


@dataclass(frozen=True)
class Recording:
    montage: Montage
    streams: list[Stream]
    """The one with most channels comes first."""
    segments: list[Segment]
    event_sources: Sequence[Callable[[], Sequence[Event]]] = field(default=(), repr=False)
    """In order of trust: a companion file, annotations, trigger channels."""
    mains_hz: float | None = None
    """As the file or its sidecar states it."""
    simulated: bool = False
    is_array: bool = False

    @property
    def rate_hz(self) -> float:
        return self.streams[0].rate_hz

    def excerpt(self, seconds: float = np.inf) -> Array:
        """The first stream's samples, from the middle of the longest segment."""
        start, stop = self.streams[0].span(max(self.segments, key=lambda s: s.duration_s))
        spare = int(max(0, stop - start - seconds * self.rate_hz) // 2)
        return self.streams[0].read(start + spare, stop - spare)
