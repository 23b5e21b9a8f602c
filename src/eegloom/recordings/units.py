"""Units of voltage, and a check that a signal's size is that of EEG."""

import math

from eegloom.core.errors import EegloomError

_MICROVOLTS = {"v": 1e6, "mv": 1e3, "uv": 1.0, "nv": 1e-3}
_SPELLINGS = {"micro": "u", "milli": "m", "nano": "n", "volts": "v", "volt": "v"}
_MUS = ("\N{MICRO SIGN}", "\N{GREEK SMALL LETTER MU}")
_PLAUSIBLE_UV = (0.2, 2500.0)
_TYPICAL_UV = 20


def microvolts_per(unit: str) -> float | None:
    """None if `unit` is no voltage."""
    spelling = unit.strip().lower()
    for word, short in (_SPELLINGS | dict.fromkeys(_MUS, "u")).items():
        spelling = spelling.replace(word, short)
    return _MICROVOLTS.get(spelling)


def check_amplitude(typical_uv: float, gain: float | None) -> None:
    """Refuse a signal that is a thousand times too large or small, as a wrong unit makes it.

    An array has no `gain`, as the settings for files do not apply to it.
    """
    low, high = _PLAUSIBLE_UV
    if not low <= typical_uv <= high:
        remedy = "pass its true unit, such as unit='V' for MNE's get_data()"
        if gain:
            likely = gain * 1000.0 ** round(math.log(_TYPICAL_UV / typical_uv, 1000))
            remedy = (
                "set preprocess.unit to its true unit (V, mV, uV or nV), or preprocess.gain to "
                f"{likely:g}"
            )
        raise EegloomError(
            f"its typical amplitude is {typical_uv:.3g} uV, but EEG lies between {low:g} and "
            f"{high:g} uV. If it is EEG, {remedy}"
        )
