"""A new file or array, preprocessed into a temporary file and cut into windows for a model."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

import numpy as np

from eegloom.core.arrays import Array
from eegloom.core.console import log, progress
from eegloom.core.errors import EegloomError, format_list, prefix_errors
from eegloom.core.temporary import temporary_folder
from eegloom.preprocessing.checks import recording_warnings, window_warnings
from eegloom.preprocessing.inputs.sources import (
    ArrayInfo,
    Source,
    describe_source,
    epoch_classes,
    read_source,
)
from eegloom.preprocessing.other_caps import ChannelMap
from eegloom.preprocessing.settings import PreprocessSettings
from eegloom.preprocessing.signal import Signal, preprocess
from eegloom.preprocessing.spectrum import raw_spectrum
from eegloom.preprocessing.trials.cutting import (
    EVENTS_COLUMN_ADVICE,
    cut_trials,
    describe_absent_events,
    event_warnings,
)
from eegloom.preprocessing.trials.events import find_trial_events
from eegloom.preprocessing.windows import (
    Windows,
    require_one_window,
    strided_windows,
    windows_at,
)
from eegloom.recordings.events.codes import find_events
from eegloom.recordings.recording import Recording

_BATCH_SIZE = 64
_BATCHES_WITHOUT_PROGRESS = 16  # So few are done before a progress bar could be read.


@dataclass(frozen=True)
class WindowedRecording:
    name: str
    signal: Signal
    windows: Windows
    window_samples: int
    recording: Recording

    def batches(self, channels: Sequence[str] | ChannelMap) -> Iterator[Array]:
        """Read every window, in batches of (window, channel, sample). Missing channels are 0."""
        if not isinstance(channels, ChannelMap):
            channels = ChannelMap.by_name(channels, self.signal.montage.channels)
        starts = range(0, len(self.windows), _BATCH_SIZE)
        shown = len(starts) > _BATCHES_WITHOUT_PROGRESS
        with progress(Path(self.name).name, len(starts), shown=shown) as advance:
            for start in starts:
                offsets = self.windows.offsets[start : start + _BATCH_SIZE]
                # A mapping holds on to all that was read through it, so each batch has its own.
                samples = np.load(self.signal.file, mmap_mode="r")
                windows = (samples[n : n + self.window_samples].T for n in offsets)
                yield np.stack([channels.apply(window) for window in windows])
                advance()


@contextmanager
def open_windows(
    source: Source,
    settings: PreprocessSettings,
    array_info: ArrayInfo,
    filtered: bool = False,
    events: bool | str | PathLike[str] = False,
    start_s: Sequence[float] | None = None,
) -> Iterator[WindowedRecording]:
    """Preprocess `source` and cut it into windows, which can be read until the block ends.

    With `events`, which may name a file of events, the windows are its trials. With `start_s` they
    start at those times. Otherwise they lie at the stride. A `filtered` source skips the filter.
    """
    events_file = None if isinstance(events, bool) else Path(events)
    name = describe_source(source)
    with prefix_errors(name), temporary_folder() as folder:
        recording = read_source(source, settings, array_info, filtered, events_file)
        signal = preprocess(recording, settings, folder / "signal.npy", filtered=filtered)
        if events:
            windows = _cut_at_events(recording, signal, settings, name)
        elif start_s is not None:
            windows = _cut_at_times(signal, settings, start_s)
        else:
            require_one_window(signal, settings)
            windows = strided_windows(signal, settings)
            classes = epoch_classes(source)
            if classes is not None and len(classes) == len(windows):
                windows = replace(windows, classes=classes)
        warnings = recording_warnings(recording, raw_spectrum(recording), signal, settings)
        for warning in warnings + window_warnings(windows.flagged):
            log.warning("%s: %s.", name, warning)
        yield WindowedRecording(name, signal, windows, settings.window_samples, recording)


def _cut_at_times(
    signal: Signal, settings: PreprocessSettings, times_s: Sequence[float]
) -> Windows:
    windows, _ = windows_at(signal, settings, [time_s for time_s in times_s if np.isfinite(time_s)])
    if not len(windows) or len(windows) < len(times_s):
        spans = format_list(f"{s.start_s:g} to {s.stop_s:g} s" for s in signal.segments)
        times = [f"{time_s:g}" for time_s in times_s]
        if len(times) > 7:
            times = [*times[:3], "...", times[-1]]
        raise EegloomError(
            f"windows of {settings.window_s} s at {', '.join(times)} s do not all lie within its "
            f"signal, which runs from {spans}"
        )
    return windows


def _cut_at_events(
    recording: Recording, signal: Signal, settings: PreprocessSettings, name: str
) -> Windows:
    sources = recording.event_sources
    events = find_trial_events(sources, signal.segments, settings)
    if not events:
        if settings.background:
            require_one_window(signal, settings)
        if not find_events(sources, {}):
            raise EegloomError(f"it has no events. {EVENTS_COLUMN_ADVICE}")
        raise EegloomError(describe_absent_events(list(settings.events), sources))
    for warning in event_warnings(sources, events, settings):
        log.warning("%s: %s.", name, warning)
    trials = cut_trials(signal, settings, events)
    expected = trials.expected.total()
    if not len(trials.windows):
        raise EegloomError(f"each of its {expected} trials crosses a gap or an end")
    if len(trials.windows) < expected:
        lost = expected - len(trials.windows)
        log.warning(
            "%s: %d of %d trials cross a gap or an end, and are left out.", name, lost, expected
        )
    return trials.windows
