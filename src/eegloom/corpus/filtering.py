"""Band-pass, notch and resampling, as one product in the frequency domain.

The response is that of a finite kernel, so each output sample has a known reach, `margin_s`.
Nothing further away can change it, and a long recording can be filtered in blocks.
"""

import math
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import fft

from eegloom.core.arrays import Array
from eegloom.corpus.settings import PreprocessSettings

BOTH_MAINS_HZ = (50.0, 60.0)

_HAMMING_LENGTH = 3.3  # Seconds of kernel for a transition of 1 Hz.
_NOTCH_TRANSITION_HZ = 0.5
# A Kaiser window for 100 dB, so that dropping the bins above it leaves no trace in float32.
_GUARD_BETA, _GUARD_LENGTH, _GUARD_SHARE = 10.06, 6.5, 0.06


class Filter(NamedTuple):
    rate_hz: float
    new_rate_hz: int
    band_hz: tuple[float, float]
    mains_hz: tuple[float, ...]

    @classmethod
    def of(cls, rate_hz: float, settings: PreprocessSettings) -> "Filter":
        mains_hz = BOTH_MAINS_HZ if settings.mains_hz == "auto" else settings.mains_hz
        return cls(
            rate_hz, settings.rate_hz, (settings.high_pass_hz, settings.low_pass_hz), mains_hz
        )

    @property
    def margin_s(self) -> int:
        """How far before and after a window the samples that shape it can lie."""
        return math.ceil((len(_kernel(self)) / 2 + 1) / self.rate_hz)

    def __call__(self, microvolts: Array, lead: float, seconds: int) -> Array:
        """Filter finite float32 (channel, sample) with a margin at both ends, and return `seconds`.

        The first margin starts `lead` samples in, a fraction, as seconds need not begin on one.
        """
        size, new_size = _sizes(self, seconds + 2 * self.margin_s + 1)
        response = _response(self, size, min(size, new_size) // 2 + 1) * np.float32(new_size / size)
        if lead:
            response = response * np.exp(
                2j * np.pi * lead / size * np.arange(len(response)), dtype="F"
            )
        first = self.margin_s * self.new_rate_hz
        filtered = np.empty((len(microvolts), seconds * self.new_rate_hz), np.float32)
        # Eight channels at a time fill the processor's vectors and still fit its cache.
        for start in range(0, len(microvolts), 8):
            rows = microvolts[start : start + 8]
            # An offset of millivolts would cost float32 its last digits.
            padded = np.zeros((len(rows), size), np.float32)
            np.subtract(rows, rows.mean(axis=1, keepdims=True), out=padded[:, : rows.shape[1]])
            spectrum = fft.rfft(padded)[:, : len(response)] * response
            resampled = fft.irfft(spectrum, new_size)
            filtered[start : start + 8] = resampled[:, first : first + filtered.shape[1]]
        return filtered


def _sizes(filter_: Filter, seconds: int) -> tuple[int, int]:
    """Two quick transform lengths in the ratio of the rates, for at least `seconds`."""
    ratio = Fraction(filter_.new_rate_hz / filter_.rate_hz).limit_denominator(100_000)
    factor = fft.next_fast_len(math.ceil(seconds * filter_.rate_hz / ratio.denominator), real=True)
    return factor * ratio.denominator, factor * ratio.numerator


@lru_cache(maxsize=16)
def _response(filter_: Filter, size: int, bins: int) -> Array:
    kernel = _kernel(filter_)
    centred = np.roll(np.pad(kernel, (0, size - len(kernel))), -(len(kernel) // 2))
    return np.asarray(fft.rfft(centred)[:bins].real, np.float32)


@lru_cache(maxsize=16)
def _kernel(filter_: Filter) -> Array:
    """A sum of low-passes of unit gain whose signs cancel, so that any offset is removed exactly.

    Transition widths follow MNE's defaults.
    """
    rate_hz, (low_hz, high_hz) = filter_.rate_hz, filter_.band_hz
    low_width_hz, high_width_hz = min(max(low_hz / 4, 2), low_hz), max(high_hz / 4, 2)
    notches = [np.ones(1)]
    for mains_hz in sorted(set(filter_.mains_hz)):
        half_hz = mains_hz / 400 + _NOTCH_TRANSITION_HZ / 2
        notches.append(_low_pass(mains_hz - half_hz, _NOTCH_TRANSITION_HZ, rate_hz))
        notches.append(-_low_pass(mains_hz + half_hz, _NOTCH_TRANSITION_HZ, rate_hz))
    upper = _low_pass(high_hz + high_width_hz / 2, high_width_hz, rate_hz)
    lower = _low_pass(low_hz - low_width_hz / 2, low_width_hz, rate_hz)
    kernel = _centred_sum([np.convolve(upper, _centred_sum(notches)), -lower])
    if rate_hz == filter_.new_rate_hz:
        return kernel
    edge_hz = min(rate_hz, filter_.new_rate_hz) / 2
    taps = round(_GUARD_LENGTH / (_GUARD_SHARE * edge_hz) * rate_hz) | 1
    guard = _windowed_sinc(edge_hz * (1 - _GUARD_SHARE / 2) / rate_hz, np.kaiser(taps, _GUARD_BETA))
    size = len(kernel) + taps - 1
    return np.asarray(fft.irfft(fft.rfft(kernel, size) * fft.rfft(guard, size), size))


def _low_pass(cutoff_hz: float, transition_hz: float, rate_hz: float) -> Array:
    if cutoff_hz >= rate_hz / 2:
        return np.ones(1)
    taps = round(_HAMMING_LENGTH / transition_hz * rate_hz) | 1
    return _windowed_sinc(cutoff_hz / rate_hz, np.hamming(taps))


def _windowed_sinc(cycles_per_sample: float, window: Array) -> Array:
    kernel = np.sinc(2 * cycles_per_sample * (np.arange(len(window)) - len(window) // 2)) * window
    return np.asarray(kernel / kernel.sum())


def _centred_sum(kernels: list[Array]) -> Array:
    length = max(map(len, kernels))
    return np.asarray(np.sum([np.pad(k, (length - len(k)) // 2) for k in kernels], axis=0))
