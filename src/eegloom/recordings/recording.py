"""A file's EEG: its chosen channels in microvolts, its gapless segments, and its events."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from eegloom.core.arrays import Array
from eegloom.recordings.electrodes.channels import Montage
from eegloom.recordings.electrodes.head_frame import Position
from eegloom.recordings.source import Event, Segment


@dataclass(frozen=True)
class ChannelGroup:
    """The channels that share one sampling rate."""

    rate_hz: float
    channel_indices: list[int]
    """The index of each of its channels in `Montage.channels`."""
    read: Callable[[int, int], Array] = field(repr=False)
    """`read(start, stop)` gives float32 (channel, sample) microvolts, with NaN where missing."""

    def span(self, segment: Segment) -> tuple[int, int]:
        """Return the `start` and `stop` that read a segment."""
        stop_s = segment.stored_s + segment.duration_s
        return round(segment.stored_s * self.rate_hz), round(stop_s * self.rate_hz)


class EventSources(NamedTuple):
    """Functions that give a recording's events, with the most trusted first."""

    events_file: Callable[[], Sequence[Event]] = list
    annotations: Callable[[], Sequence[Event]] = list
    triggers: Callable[[], Sequence[Event]] = list


@dataclass(frozen=True)
class Recording:
    montage: Montage
    groups: list[ChannelGroup]
    """One group for each sampling rate. The one with the most channels comes first."""
    segments: list[Segment]
    event_sources: EventSources = field(repr=False)
    unused_columns: Sequence[str] = ()
    """Columns and channels that may hold events, but that preprocess.events_column must name."""
    lacks_events_column: bool = False
    mains_hz: float | None = None
    """The mains frequency, if the file or its sidecar states it."""
    simulated: bool = False
    is_array: bool = False
    """Whether the samples came from an array, to which preprocess.unit does not apply."""
    positions: dict[str, Position] = field(default_factory=dict, repr=False)
    """The positions that the file or its sidecars state, by electrode, in metres in the head frame.

    `electrode_positions` adds standard positions for the other electrodes.
    """
    reference: str | None = None
    """The reference that the file or its sidecar states, such as "average", "LE" or "Cz"."""
    cap: str | None = None
    """The cap that preprocess.montage names."""
    end_s: float = 0
    """When the file ends, which is after its last segment if its end is bad."""

    @property
    def rate_hz(self) -> float:
        return self.groups[0].rate_hz

    def excerpt(self, seconds: float = np.inf) -> Array:
        """Return (channel, sample) of the first group, from the middle of the longest segment."""
        longest = max(self.segments, key=lambda segment: segment.duration_s)
        start, stop = self.groups[0].span(longest)
        margin = int(max(0, stop - start - seconds * self.rate_hz) // 2)
        return self.groups[0].read(start + margin, stop - margin)
