"""Preprocessing samples as they arrive, one window at a time and with no later sample."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from eegloom.core.arrays import Array
from eegloom.core.errors import EegloomError
from eegloom.preprocessing.filtering import Filter
from eegloom.preprocessing.inputs.sources import ArrayInfo, adapt_settings
from eegloom.preprocessing.settings import PreprocessSettings
from eegloom.preprocessing.signal import drop_references, filter_seconds, robust_gains
from eegloom.recordings.read import from_reader
from eegloom.recordings.source import Segment
from eegloom.recordings.units import check_amplitude

_SECONDS_FOR_SCALING = 600


class LiveSignal:
    """A buffer of the latest samples of a stream. Times count from the first sample."""

    def __init__(self, settings: PreprocessSettings, array_info: ArrayInfo) -> None:
        self.rate_hz, labels, unit = array_info.require()
        self.settings = adapt_settings(settings, labels, filtered=False)
        self.recording = from_reader(self._read, self.rate_hz, labels, unit, self.settings)
        self.montage = drop_references(self.recording.montage, self.settings)
        self._margin_s = Filter.of(self.rate_hz, self.settings).margin_s
        self._samples = np.empty((len(labels), 0), np.float32)
        self._forgotten = 0
        self._deviations_uv: deque[Array] = deque(maxlen=_SECONDS_FOR_SCALING)
        self._is_unit_checked = False

    @property
    def received(self) -> int:
        """The number of samples so far."""
        return self._forgotten + self._samples.shape[1]

    def check(self, chunk: Array) -> Array:
        channels = len(self._samples)
        if chunk.ndim != 2 or len(chunk) != channels or chunk.dtype.kind not in "fiu":
            raise EegloomError(
                f"the chunk is {chunk.dtype} {chunk.shape}, but {channels} channels need numbers "
                f"of the shape ({channels}, samples)"
            )
        return chunk

    def append(self, chunk: Array) -> None:
        self._samples = np.hstack([self._samples, chunk], dtype=np.float32)

    def forget_before(self, time_s: float) -> None:
        """Drop the samples that no window from `time_s` on will need."""
        needed = math.floor((time_s - self._margin_s) * self.rate_hz) - 1
        surplus = max(0, min(needed, self.received) - self._forgotten)
        self._samples = self._samples[:, surplus:].copy()
        self._forgotten += surplus

    def has_window(self, start_s: float) -> bool:
        return self._stop_sample(start_s) <= self.received

    def cut_window(self, start_s: float) -> tuple[Array, Array]:
        """Return a window as scaled (channel, sample), and whether each channel is flagged."""
        settings = self.settings
        so_far = Segment(0, self._stop_sample(start_s) / self.rate_hz, 0)
        recording = replace(self.recording, segments=[so_far])
        microvolts, flagged = filter_seconds(recording, self.montage, settings, start_s)
        deviations_uv = microvolts.std(-1).T
        if not self._is_unit_checked and deviations_uv.any():
            check_amplitude(deviations_uv, settings.gain, is_array=True)
            self._is_unit_checked = True  # From here on, a tiny or huge window is just unusable.
        window = microvolts.reshape(len(microvolts), -1)[:, : settings.window_samples]
        if settings.scaling == "robust":
            self._deviations_uv.extend(deviations_uv)
            window *= robust_gains(np.array(self._deviations_uv))[:, None]
        return window / settings.scale_uv, np.asarray(flagged.any(1))

    def _stop_sample(self, start_s: float) -> int:
        return round((start_s + self.settings.window_s) * self.rate_hz)

    def _read(self, rows: Sequence[int], start: int, stop: int) -> Array:
        return self._samples[list(rows), start - self._forgotten : stop - self._forgotten]
