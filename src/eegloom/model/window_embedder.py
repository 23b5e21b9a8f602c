"""Checking the quality of a recording's preprocessed windows, and embedding them."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from eegloom.core.arrays import Array, apply_to_batches
from eegloom.core.console import log
from eegloom.model.engines import EmbedderRunner
from eegloom.preprocessing.other_caps import ChannelMap
from eegloom.preprocessing.quality.limits import Quality
from eegloom.preprocessing.quality.resemblance import measure_windows
from eegloom.preprocessing.settings import PreprocessSettings
from eegloom.preprocessing.windows import subtract_baseline

_MEASURED_BATCHES = 20


class JudgedVectors(NamedTuple):
    vectors: Array
    """The (window, dimension) unit vectors."""
    quality: Quality

    @property
    def for_decision(self) -> Array:
        """The vectors, with zeros for the windows that must get no answer."""
        usable = self.quality.usable
        return self.vectors if usable.all() else np.asarray(self.vectors * usable[:, None])


class WindowEmbedder:
    """The quality check, repair and embedding of the windows of one file, array or stream."""

    def __init__(
        self, runner: EmbedderRunner, settings: PreprocessSettings, found: ChannelMap, name: str
    ) -> None:
        self._runner, self._settings, self._name = runner, settings, name
        self._present = found.present
        self._measures: list[Array] = []

    def embed(
        self, batches: Iterable[Array], windows: int, kept: int | None = None
    ) -> JudgedVectors:
        """Read batches of (window, channel, sample) in which missing channels are 0.

        Only the first `kept` values of each vector are returned.
        """
        embedder = self._runner.embedder
        # Small arrays kept from each batch would fragment the heap, by gigabytes over a day.
        judged = Quality(np.empty((windows, len(self._present)), bool), np.empty(windows, bool))
        done = 0

        def embed(batch: Array) -> Array:
            nonlocal done
            quality = embedder.quality.judge(batch, self._settings, self._present)
            rows = slice(done, done + len(batch))
            judged.bad[rows], judged.usable[rows] = quality.bad, quality.usable
            done += len(batch)
            batch[quality.bad & quality.usable[:, None]] = 0
            subtract_baseline(batch, self._settings)
            if len(self._measures) < _MEASURED_BATCHES:
                # A cap with fewer channels is measured by those that it has.
                is_read = batch.any(axis=(0, 2)) | ~batch.any()
                self._measures.append(measure_windows(batch[:, is_read], self._settings))
            return self._runner.embed(batch)[:, :kept]

        vectors = np.empty((0, embedder.readout.dimensions), np.float32)
        if windows:
            vectors = apply_to_batches(embed, batches, windows)
        return JudgedVectors(vectors, judged)

    def warn_if_unlike_training(self) -> None:
        if (profile := self._runner.embedder.config.profile) and self._measures:
            for warning in profile.find_differences(np.concatenate(self._measures)):
                log.warning("%s: %s.", self._name, warning)

    def warn_of_bad_signal(self, quality: Quality) -> None:
        for warning in quality.describe(self._runner.embedder.config.channels):
            log.warning("%s: %s.", self._name, warning)
