"""A new file or array, preprocessed into a temporary file and cut into windows for a model."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

import numpy as np

from eegloom.core.arrays import Array
from eegloom.core.console import log, progress
from eegloom.core.errors import EegloomError, prefix_errors
from eegloom.corpus.inspection import about_classes, warnings_about
from eegloom.corpus.repair import MAX_INTERPOLATED_SHARE
from eegloom.corpus.settings import PreprocessSettings
from eegloom.corpus.signal import Signal, preprocess
from eegloom.corpus.sources import ArrayInfo, Source, epoch_classes, name_of, recording_of
from eegloom.corpus.spectrum import raw_spectrum
from eegloom.corpus.windows import Windows, channel_indices, strided_windows, trial_windows
from eegloom.recordings.events import find_trials
from eegloom.recordings.recording import Recording

_BATCH = 64
_LONG = 16  # Batches. A shorter recording is done before a bar could be read.


@dataclass(frozen=True)
class OpenSource:
    name: str
    signal: Signal
    windows: Windows
    window_samples: int
    simulated: bool

    def batches(self, channels: Sequence[str]) -> Iterator[Array]:
        """(window, channel, sample), with zeros for a channel that is missing."""
        present, columns = self._positions(channels)
        starts = range(0, len(self.windows), _BATCH)
        with progress(Path(self.name).name, len(starts), shown=len(starts) > _LONG) as advance:
            for start in starts:
                offsets = self.windows.offsets[start : start + _BATCH]
                batch = np.zeros((len(offsets), len(channels), self.window_samples), np.float32)
                for target, at in zip(batch, offsets, strict=True):
                    target[present] = self.signal.samples[at : at + self.window_samples].T[columns]
                yield batch
                advance()

    def require(self, channels: Sequence[str]) -> Array:
        """Check that few enough of `channels` are missing or flat, and return the clean windows."""
        present, columns = self._positions(channels)
        alive = {
            row
            for row, column in zip(present, columns, strict=True)
            if not self.signal.flat[column]
        }
        gone = ", ".join(name for row, name in enumerate(channels) if row not in alive)
        if len(channels) - len(alive) > MAX_INTERPOLATED_SHARE * len(channels):
            raise EegloomError(
                f"it lacks {gone}, or they are flat. That is more than "
                f"{MAX_INTERPOLATED_SHARE:.0%} of the embedder's {len(channels)} channels, too "
                "many to interpolate. preprocess.rename can name them, or train a model on the "
                "channels it has"
            )
        if gone:
            log.warning("%s: missing or flat, so interpolated: %s.", self.name, gone)
        own = [column for column in columns if not self.signal.flat[column]]
        return np.asarray(~self.windows.flagged[:, own].any(axis=1))

    def _positions(self, channels: Sequence[str]) -> tuple[list[int], list[int]]:
        return channel_indices(tuple(channels), self.signal.montage.channels)


@contextmanager
def open_source(
    source: Source,
    settings: PreprocessSettings,
    described: ArrayInfo,
    filtered: bool = False,
    at_events: bool | str | PathLike[str] = False,
    at_s: Sequence[float] | None = None,
) -> Iterator[OpenSource]:
    """Windows lie at the stride, at the events (of a file, if one is named), or at given times."""
    events = None if isinstance(at_events, bool) else Path(at_events)
    name = name_of(source)
    with prefix_errors(name), tempfile.TemporaryDirectory() as folder:
        recording = recording_of(source, settings, described, filtered, events)
        signal = preprocess(recording, settings, Path(folder) / "signal.npy", filtered=filtered)
        if at_events:
            windows = _at_events(recording, signal, settings, name)
        elif at_s is not None:
            windows = _at_times(signal, settings, at_s)
        else:
            windows = strided_windows(signal, settings)
            if (classes := epoch_classes(source)) is not None and len(classes) == len(windows):
                windows = replace(windows, classes=classes)
        for warning in warnings_about(
            recording, raw_spectrum(recording), signal, windows, settings
        ):
            log.warning("%s: %s.", name, warning)
        yield OpenSource(name, signal, windows, settings.window_samples, recording.simulated)


def _at_times(signal: Signal, settings: PreprocessSettings, times_s: Sequence[float]) -> Windows:
    onsets = [(at_s - settings.event_offset_s, "") for at_s in times_s if np.isfinite(at_s)]
    windows = trial_windows(signal, settings, onsets)
    if not len(windows) or len(windows) < len(times_s):
        spans = ", ".join(f"{s.start_s:g} to {s.stop_s:g} s" for s in signal.segments)
        times = [f"{at_s:g}" for at_s in times_s]
        listed = ", ".join(times if len(times) < 8 else [*times[:3], "...", times[-1]])
        raise EegloomError(
            f"windows of {settings.window_s} s at {listed} s do not all lie within its signal, "
            f"which runs from {spans:.200}"
        )
    return windows


def _at_events(
    recording: Recording, signal: Signal, settings: PreprocessSettings, name: str
) -> Windows:
    found = find_trials(recording.event_sources, settings.events)
    if not found:
        codes = sorted({code for _, code in find_trials(recording.event_sources, {})})
        raise EegloomError(
            f"it has none of the events {', '.join(settings.events)} (preprocess.events), but "
            f"{', '.join(codes):.200}"
            if codes
            else "it has no events"
        )
    for warning in about_classes(recording, found, settings):
        log.warning("%s: %s.", name, warning)
    windows = trial_windows(signal, settings, found)
    if not len(windows):
        raise EegloomError(f"each of its {len(found)} trials crosses a gap or an end")
    if lost := len(found) - len(windows):
        log.warning(
            "%s: %d of %d trials cross a gap or an end, and are left out.", name, lost, len(found)
        )
    return windows
