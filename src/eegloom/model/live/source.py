"""What a live source gives, and the source that plays a file."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from eegloom.core.arrays import Array
from eegloom.core.errors import prefix_errors
from eegloom.preprocessing.settings import PreprocessSettings
from eegloom.recordings.events.codes import find_events
from eegloom.recordings.read import read_recording

_CHUNK_S = 1 / 32


class Description(NamedTuple):
    name: str
    rate_hz: float
    channels: tuple[str, ...]


class Marker(NamedTuple):
    time_s: float
    code: str


class Arrival(NamedTuple):
    """What came since the last arrival, which may be nothing."""

    microvolts: Array
    """As (channel, sample)."""
    times_s: Array
    markers: list[Marker]


class LiveSource(Protocol):
    description: Description

    def now_s(self) -> float:
        """Return the present time, on the clock of the timestamps."""

    def __iter__(self) -> Iterator[Arrival]: ...


class Replay:
    """A recording, played at its own pace or, if `is_fast`, as fast as it is taken."""

    def __init__(self, path: Path, settings: PreprocessSettings, *, is_fast: bool) -> None:
        with prefix_errors(path):
            self._recording = recording = read_recording(path, settings)
            sources = recording.event_sources
            codes = {code: code for code in settings.events}
            self._markers = [Marker(e.onset_s, e.label) for e in find_events(sources, codes)]
        names = (recording.montage.channels[n] for n in recording.groups[0].channel_indices)
        self.description = Description(path.name, recording.rate_hz, tuple(names))
        self.simulated = recording.simulated
        self._is_fast, self._began, self._played_s = is_fast, time.monotonic(), 0.0

    def now_s(self) -> float:
        return self._played_s if self._is_fast else time.monotonic() - self._began

    def __iter__(self) -> Iterator[Arrival]:
        group, markers = self._recording.groups[0], list(self._markers)
        self._began, size = time.monotonic(), max(1, round(_CHUNK_S * group.rate_hz))
        for segment in self._recording.segments:
            first, stop = group.span(segment)
            for start in range(first, stop, size):
                samples = np.arange(start, min(start + size, stop))
                times_s = segment.start_s + (samples - first) / group.rate_hz
                self._played_s = float(times_s[-1])
                time.sleep(max(0, self._played_s - self.now_s()))
                due = []
                while markers and markers[0].time_s <= self._played_s:
                    due.append(markers.pop(0))
                yield Arrival(group.read(start, start + len(samples)), times_s, due)
