"""Band-pass, notch and resampling, all with finite kernels.

A finite kernel gives each output sample a known reach, `margin_s`. Nothing further away in the
file can change it.
"""

from fractions import Fraction
from functools import lru_cache

import numpy as np
from scipy import signal

from eegloom.core.arrays import Array
from eegloom.corpus.settings import RATE_HZ, PreprocessSettings

_HAMMING_LENGTH = 3.3  # Seconds of kernel for a transition of 1 Hz.
_NOTCH_TRANSITION_HZ = 0.5
_RESAMPLER_LOBES = 10


def filter_and_resample(microvolts: Array, rate_hz: float, settings: PreprocessSettings) -> Array:
    """Turn finite (channel, sample) values at `rate_hz` into filtered ones at 200 Hz."""
    kernel = _kernel(rate_hz, settings)
    # Odd reflection continues an offset or a drift, so the ends do not ring.
    reach = len(kernel) // 2
    padded = np.pad(microvolts, ((0, 0), (reach, reach)), "reflect", reflect_type="odd")
    filtered = signal.oaconvolve(padded, kernel[None], mode="valid", axes=1)
    ratio = Fraction(RATE_HZ / rate_hz).limit_denominator(20_000)
    resampled = signal.resample_poly(filtered, *ratio.as_integer_ratio(), axis=1)
    return np.asarray(resampled)


def margin_s(rate_hz: float, settings: PreprocessSettings) -> float:
    """How far before and after a window the samples that shape it can lie."""
    resampler_s = _RESAMPLER_LOBES / min(rate_hz, RATE_HZ)
    return len(_kernel(rate_hz, settings)) / 2 / rate_hz + resampler_s


@lru_cache(maxsize=16)
def _kernel(rate_hz: float, settings: PreprocessSettings) -> Array:
    """A sum of low-passes of unit gain whose signs cancel, so that any offset is removed exactly.

    Transition widths follow MNE's defaults.
    """
    low_hz, high_hz = settings.high_pass_hz, settings.low_pass_hz
    low_width_hz = min(max(low_hz / 4, 2), low_hz)
    high_width_hz = max(high_hz / 4, 2)
    terms = [
        _low_pass(high_hz + high_width_hz / 2, high_width_hz, rate_hz),
        -_low_pass(low_hz - low_width_hz / 2, low_width_hz, rate_hz),
    ]
    kernel = _centred_sum(terms)
    notches = [np.ones(1)]
    for mains_hz in sorted(set(settings.mains_hz)):
        half_hz = mains_hz / 400 + _NOTCH_TRANSITION_HZ / 2
        notches.append(_low_pass(mains_hz - half_hz, _NOTCH_TRANSITION_HZ, rate_hz))
        notches.append(-_low_pass(mains_hz + half_hz, _NOTCH_TRANSITION_HZ, rate_hz))
    return np.asarray(signal.fftconvolve(kernel, _centred_sum(notches)))


def _low_pass(cutoff_hz: float, transition_hz: float, rate_hz: float) -> Array:
    if cutoff_hz >= rate_hz / 2:
        return np.ones(1)
    taps = round(_HAMMING_LENGTH / transition_hz * rate_hz) | 1
    return np.asarray(signal.firwin(taps, cutoff_hz, fs=rate_hz))


def _centred_sum(kernels: list[Array]) -> Array:
    length = max(map(len, kernels))
    return np.asarray(np.sum([np.pad(k, (length - len(k)) // 2) for k in kernels], axis=0))
