"""A new file or array, preprocessed into a temporary file and cut into windows for a model."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from eegloom.core.arrays import Array
from eegloom.core.console import log
from eegloom.core.errors import EegloomError, naming
from eegloom.corpus.inspection import warnings_about
from eegloom.corpus.repair import MAX_SHARE
from eegloom.corpus.settings import PreprocessSettings
from eegloom.corpus.signal import Signal, preprocess
from eegloom.corpus.spectrum import raw_spectrum
from eegloom.corpus.windows import Windows, positions, strided_windows, trial_windows
from eegloom.recordings.caps import cap_electrodes
from eegloom.recordings.channels import electrode
from eegloom.recordings.events import trials
from eegloom.recordings.read import from_array, read_recording
from eegloom.recordings.recording import Recording

Source = str | PathLike[str] | Array

_BATCH = 64


@dataclass(frozen=True)
class Opened:
    name: str
    signal: Signal
    windows: Windows
    window_samples: int
    simulated: bool

    def batches(self, channels: Sequence[str]) -> Iterator[Array]:
        """(window, channel, sample), with zeros for a channel that is missing."""
        present, columns = self._positions(channels)
        for start in range(0, len(self.windows), _BATCH):
            offsets = self.windows.offsets[start : start + _BATCH]
            batch = np.zeros((len(offsets), len(channels), self.window_samples), np.float32)
            for target, at in zip(batch, offsets, strict=True):
                target[present] = self.signal.samples[at : at + self.window_samples].T[columns]
            yield batch

    def require(self, channels: Sequence[str]) -> Array:
        """Check that few enough of `channels` are missing or flat, and return the clean windows."""
        present, columns = self._positions(channels)
        alive = {
            row
            for row, column in zip(present, columns, strict=True)
            if not self.signal.flat[column]
        }
        gone = ", ".join(name for row, name in enumerate(channels) if row not in alive)
        if len(channels) - len(alive) > MAX_SHARE * len(channels):
            raise EegloomError(
                f"it lacks {gone}, or they are flat. That is more than {MAX_SHARE:.0%} of the "
                f"embedder's {len(channels)} channels, too many to interpolate. preprocess.rename "
                "can name them, or train a model on the channels it has"
            )
        if gone:
            log.warning("%s: missing or flat, so interpolated: %s.", self.name, gone)
        own = [column for column in columns if not self.signal.flat[column]]
        return np.asarray(~self.windows.flagged[:, own].any(axis=1))

    def _positions(self, channels: Sequence[str]) -> tuple[list[int], list[int]]:
        return positions(tuple(channels), self.signal.montage.channels)


@contextmanager
def opened(
    source: Source,
    settings: PreprocessSettings,
    rate_hz: float | None = None,
    labels: Sequence[str] | None = None,
    filtered: bool = False,
    at_events: bool = False,
) -> Iterator[Opened]:
    name = str(source) if isinstance(source, str | PathLike) else "The array"
    with naming(name), tempfile.TemporaryDirectory() as folder:
        recording = _recording(source, settings, rate_hz, labels, filtered)
        signal = preprocess(recording, settings, Path(folder) / "signal.npy", filtered=filtered)
        if at_events:
            windows = _at_events(recording, signal, settings, name)
        else:
            windows = strided_windows(signal, settings)
        for warning in warnings_about(
            recording, raw_spectrum(recording), signal, windows, settings
        ):
            log.warning("%s: %s.", name, warning)
        yield Opened(name, signal, windows, settings.window_samples, recording.simulated)


def _recording(
    source: Source,
    settings: PreprocessSettings,
    rate_hz: float | None,
    labels: Sequence[str] | None,
    filtered: bool,
) -> Recording:
    if isinstance(source, str | PathLike):
        return read_recording(Path(source), settings)
    if rate_hz is None or labels is None:
        raise EegloomError("it needs rate_hz and channels")
    microvolts = np.asarray(source)
    if microvolts.ndim == 3 and abs(microvolts.shape[2] - settings.window_s * rate_hz) > 1:
        raise EegloomError(
            f"its windows have {microvolts.shape[2]} samples, but the model's {settings.window_s} "
            "s "
            f"take {settings.window_s * rate_hz:g}"
        )
    changes: dict[str, object] = {"reference": "recorded"} if filtered else {}
    if (
        settings.montage
        and not set(map(str.lower, labels)) <= cap_electrodes(settings.montage).keys()
        and all(map(electrode, labels))
    ):
        changes["montage"] = None  # These are the model's own names, and no sockets.
    options = settings.model_copy(update=changes)
    return from_array(microvolts, float(rate_hz), labels, options)


def _at_events(
    recording: Recording, signal: Signal, settings: PreprocessSettings, name: str
) -> Windows:
    found = trials(recording.event_sources, settings.events)
    if not found:
        codes = sorted({code for _, code in trials(recording.event_sources, {})})
        raise EegloomError(
            f"it has none of the events {', '.join(settings.events)} (preprocess.events), but "
            f"{', '.join(codes):.200}"
            if codes
            else "it has no events"
        )
    windows = trial_windows(signal, settings, found)
    if not len(windows):
        raise EegloomError(f"each of its {len(found)} trials crosses a gap or an end")
    if lost := len(found) - len(windows):
        log.warning(
            "%s: %d of %d trials cross a gap or an end, and are left out.", name, lost, len(found)
        )
    return windows
