"""Units of voltage, and a check that a signal's amplitude is that of EEG."""

import math

import numpy as np

from eegloom.core.arrays import Array
from eegloom.core.errors import EegloomError

DEAD_UV = 1.0
"""Scalp EEG is larger than this, and amplifier noise is smaller."""

_MICROVOLTS = {"v": 1e6, "mv": 1e3, "uv": 1.0, "nv": 1e-3}
_ABBREVIATIONS = {
    "micro": "u",
    "milli": "m",
    "nano": "n",
    "volts": "v",
    "volt": "v",
    "\N{MICRO SIGN}": "u",
    "\N{GREEK SMALL LETTER MU}": "u",
}
_PLAUSIBLE_UV = (0.2, 2500.0)
_TYPICAL_UV = 20


def microvolts_per(unit: str) -> float | None:
    """Return the microvolts in one `unit`, or None if it is not a unit of voltage."""
    spelling = unit.strip().lower()
    for word, letter in _ABBREVIATIONS.items():
        spelling = spelling.replace(word, letter)
    return _MICROVOLTS.get(spelling)


def is_plausible(typical_uv: float) -> bool:
    return _PLAUSIBLE_UV[0] <= typical_uv <= _PLAUSIBLE_UV[1]


def check_amplitude(deviations_uv: Array, gain: float, *, is_array: bool) -> None:
    """Refuse a signal that is a thousand times too large or small, as a wrong unit makes it.

    `deviations_uv` are the standard deviations of its seconds, of which some must be above 0.
    `gain` is the preprocess.gain that the signal was multiplied by.
    """
    typical_uv = float(np.median(deviations_uv[deviations_uv > 0]))
    if is_plausible(typical_uv):
        return
    low, high = _PLAUSIBLE_UV
    if not is_array:
        better_gain = gain * 1000.0 ** round(math.log(_TYPICAL_UV / typical_uv, 1000))
        remedy = (
            "set preprocess.unit to its true unit (V, mV, uV or nV), or preprocess.gain to "
            f"{better_gain:g}. That gain is only a guess from the amplitude: the true one is in "
            "the amplifier's manual"
        )
    else:
        remedy = "pass its true unit, such as unit='V' for MNE's get_data()"
        if gain != 1:
            remedy += f". The model multiplies it by {gain:g}, unless you use with_settings(gain=1)"
    raise EegloomError(
        f"its typical amplitude is {typical_uv:.3g} uV, but EEG lies between {low:g} and "
        f"{high:g} uV. If it is EEG, {remedy}"
    )
