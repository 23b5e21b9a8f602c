"""Detecting bad channels and unusable windows.

As in the Riemannian potato (Barachant, Andreev and Congedo, 2013), the limits come from the
training windows, since dry electrodes, a single channel and a clinical cap have little in common.
Each window is judged independently of the others.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np

from eegloom.core.arrays import Array
from eegloom.core.errors import format_list
from eegloom.core.section import Section
from eegloom.preprocessing.quality.measures import Measures, measure_quality
from eegloom.preprocessing.settings import PreprocessSettings
from eegloom.recordings.units import DEAD_UV

_AMPLITUDE_FACTOR = 20
_NOISINESS_FACTOR = 4
_CLEAR_FACTOR = 4  # EEG is clearly unlike noise in a measure that is this many times as large.
_MOST_CHANNELS = 0.75
_NOISE_WINDOWS, _NOISE_BATCH = 200, 20
_NOTABLE_SHARE = 0.1
_NO_LIMIT = 1e9  # JSON has no infinity.


class Quality(NamedTuple):
    bad: Array
    """Whether each channel is dead or noisy, as (window, channel). A missing one is not bad."""
    usable: Array
    """Whether each window holds EEG, in most of the channels that it has or in two of four."""

    @property
    def is_intact(self) -> Array:
        """Whether each window is usable as it is."""
        return np.asarray(self.usable & ~self.bad.any(1))

    def describe(self, channels: Sequence[str]) -> list[str]:
        """Name the faults that are common enough to look into. Each follows a file's name."""
        sentences, windows = [], len(self.usable)
        if (unusable := windows - self.usable.sum()) > _NOTABLE_SHARE * windows:
            sentences.append(f"no usable EEG, and so no answer, in {unusable} of {windows} windows")
        bad_rates = (self.bad & self.usable[:, None]).mean(0)
        if repaired := np.flatnonzero(bad_rates > _NOTABLE_SHARE).tolist():
            listed = format_list(f"{channels[n]} ({bad_rates[n]:.0%})" for n in repaired)
            sentences.append(f"dead or noisy in some windows, and repaired there: {listed}")
        return sentences


class QualityLimits(Section):
    """The limits of usable EEG. The first four have a value for each channel."""

    lowest_uv: list[float]
    highest_uv: list[float]
    highest_noisiness: list[float]
    lowest_correlation: list[float]
    lowest_structure: list[float]
    """For a whole window: the channels' mean colour, their mean correlation, and the sum."""
    of_halves: "QualityLimits | None" = None
    """A detector's limits for each half of a window. Noise that starts or ends in a window would
    otherwise pass, and look like an event."""

    @classmethod
    def fit(cls, batches: Iterable[Array], settings: PreprocessSettings) -> Self:
        """Fit limits that all but outliers pass, on training batches of (window, channel, sample).

        A criterion is 0, and so off, where it cannot tell those windows from noise.
        """
        if settings.event_windows != "sliding":
            return cls._fit(batches, settings)
        batches = list(batches)
        halves = (half for batch in batches for half in _halve(batch))
        of_half = settings.model_copy(update={"window_s": settings.window_s / 2})
        return cls._fit(batches, settings).model_copy(
            update={"of_halves": cls._fit(halves, of_half)}
        )

    @classmethod
    def _fit(cls, batches: Iterable[Array], settings: PreprocessSettings) -> Self:
        measures = _measure_batches(batches, settings)
        is_read = measures.quietest_uv > 0
        quiet, typical = _percentiles(measures.quietest_uv, is_read, 10, 50)
        lowest_uv = np.minimum(quiet / 2, np.maximum(DEAD_UV, typical / _AMPLITUDE_FACTOR))
        is_alive = measures.quietest_uv > lowest_uv

        def upper_limit(values: Array, factor: float) -> Array:
            typical, high = _percentiles(values, is_alive, 50, 90)
            return np.asarray(np.maximum(factor * typical, 2 * high))

        noise = _measure_noise(len(lowest_uv), settings)
        (correlation,) = _percentiles(measures.correlation, is_alive, 10)
        by_chance = noise.correlation.max()
        return cls(
            lowest_uv=lowest_uv.tolist(),
            highest_uv=upper_limit(measures.amplitude_uv, _AMPLITUDE_FACTOR).tolist(),
            highest_noisiness=upper_limit(
                _noisiness(measures, is_alive), _NOISINESS_FACTOR
            ).tolist(),
            lowest_correlation=(by_chance * (correlation > _CLEAR_FACTOR * by_chance)).tolist(),
            lowest_structure=_limits_against_noise(
                _structure(measures, is_alive)[is_alive.any(1)], _structure(noise)
            ).tolist(),
        )

    @classmethod
    def for_any_eeg(cls, channels: int, settings: PreprocessSettings) -> Self:
        """Return wide limits, for a model whose training windows were not measured."""
        of_noise = _structure(_measure_noise(channels, settings))[:, -1]
        return cls(
            lowest_uv=[DEAD_UV] * channels,
            highest_uv=[_AMPLITUDE_FACTOR * settings.peak_uv] * channels,
            highest_noisiness=[3 * _NOISINESS_FACTOR] * channels,
            lowest_correlation=[0] * channels,
            lowest_structure=[0, 0, of_noise.max()],
        )

    def sparing(self, is_spared: Array) -> Self:
        """Return limits under which some channels, such as EMG, are bad only if they are dead."""
        free = {"highest_uv": _NO_LIMIT, "highest_noisiness": _NO_LIMIT, "lowest_correlation": 0}
        changes = {n: np.where(is_spared, v, getattr(self, n)).tolist() for n, v in free.items()}
        of_halves = self.of_halves and self.of_halves.sparing(is_spared)
        return self.model_copy(update=changes | {"of_halves": of_halves})

    def judge(self, signals: Array, settings: PreprocessSettings, present: Array) -> Quality:
        """Judge preprocessed (window, channel, sample).

        `present` says which channels the recording has, as (channel,) or (window, channel).
        """
        measures = measure_quality(signals, settings)
        present = np.broadcast_to(present, signals.shape[:2])
        is_alive = measures.quietest_uv > self.lowest_uv
        is_good = is_alive & (measures.amplitude_uv <= self.highest_uv)
        is_good &= _noisiness(measures, is_alive) <= self.highest_noisiness

        # Less correlation is to be expected where a channel's neighbours are absent or bad.
        share = is_good.mean(1).clip(min=_MOST_CHANNELS)
        has_neighbours = share > _MOST_CHANNELS
        expected = np.column_stack([np.ones(len(share)), has_neighbours, share])
        is_noise = (_structure(measures, is_good) < expected * self.lowest_structure).any(1)
        is_good &= measures.correlation >= np.outer(has_neighbours, self.lowest_correlation)
        is_bad = present & ~is_good
        good, bad = is_good.sum(1), is_bad.sum(1)
        is_enough = (good > bad) | ((good == 2) & (bad == 2))
        is_usable = is_enough & ~is_noise
        if self.of_halves:
            for half in _halve(signals):
                of_half = self.of_halves.judge(half, settings, present)
                is_bad, is_usable = is_bad | of_half.bad, is_usable & of_half.usable
        return Quality(is_bad, is_usable)


def _halve(signals: Array) -> list[Array]:
    return np.array_split(signals, 2, axis=-1)


def _noisiness(measures: Measures, is_alive: Array) -> Array:
    """Compare each channel's unexplained amplitude with the lower quartile of its window's."""
    ranked = np.sort(np.where(is_alive, measures.unexplained_uv, np.inf), axis=1)
    quartile = np.take_along_axis(ranked, is_alive.sum(1, keepdims=True) // 4, axis=1)
    return np.asarray(measures.unexplained_uv / quartile)


def _structure(measures: Measures, counted: Array | bool = True) -> Array:
    """Return how unlike noise each window is, in the three ways of `lowest_structure`."""
    weights = np.broadcast_to(counted, measures.colour.shape)
    colour, correlation = (
        (values * weights).sum(1) / weights.sum(1).clip(min=1)
        for values in (measures.colour, measures.correlation)
    )
    return np.column_stack([colour, correlation, colour + correlation])


def _limits_against_noise(of_eeg: Array, of_noise: Array) -> Array:
    """Return a limit for each column that nearly all of the EEG passes, and most noise does not."""
    if not len(of_eeg):
        return np.zeros(of_noise.shape[1])
    lowest, low = np.percentile(of_eeg, [0.2, 10], axis=0)
    highest_noise = of_noise.max(0)
    limits = np.minimum(low / _CLEAR_FACTOR, _CLEAR_FACTOR * highest_noise)
    limits[-1] = max(limits[-1], min(lowest[-1], highest_noise[-1]))
    return np.where(limits > np.median(of_noise, axis=0), limits, 0)


def _measure_noise(channels: int, settings: PreprocessSettings) -> Measures:
    """Measure white noise from a fixed seed."""
    random, shape = np.random.default_rng(0), (_NOISE_BATCH, channels, settings.window_samples)
    starts = range(0, _NOISE_WINDOWS, _NOISE_BATCH)
    return _measure_batches((random.standard_normal(shape, np.float32) for _ in starts), settings)


def _measure_batches(batches: Iterable[Array], settings: PreprocessSettings) -> Measures:
    by_batch = [measure_quality(batch, settings) for batch in batches]
    return Measures(*map(np.concatenate, zip(*by_batch, strict=True)))


def _percentiles(values: Array, counted: Array, *percents: float) -> Array:
    """Map (window, channel) to (percent, channel). An empty channel takes the pooled values."""
    pooled = values[counted] if counted.any() else values.ravel()
    columns = (column[mask] for column, mask in zip(values.T, counted.T, strict=True))
    return np.array([np.percentile(kept if len(kept) else pooled, percents) for kept in columns]).T
