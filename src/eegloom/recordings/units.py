"""Units of voltage, and a check that a signal's size is that of EEG."""

from typing import Literal

import numpy as np

from eegloom.core.errors import EegloomError
from eegloom.recordings.recording import Recording

Unit = Literal["V", "mV", "uV", "nV"]

_MICROVOLTS = {"v": 1e6, "mv": 1e3, "uv": 1.0, "nv": 1e-3}
_PLAUSIBLE_UV = (0.2, 2500.0)
_REMEDY = "Set preprocess.unit to the true unit (V, mV, uV or nV)"


def microvolts_per(unit: str) -> float:
    spelling = unit.strip().lower().replace("\N{MICRO SIGN}", "u")
    if spelling not in _MICROVOLTS:
        raise EegloomError(f"its unit is {unit!r}, which is not a voltage. {_REMEDY}")
    return _MICROVOLTS[spelling]


def check_amplitude(recording: Recording) -> None:
    """Refuse a signal that is a thousand times too large or small, as a wrong unit makes it."""
    second = round(recording.rate_hz)
    spreads = np.concatenate(
        [
            segment.microvolts[:, : count * second].reshape(-1, count, second).std(-1).ravel()
            for segment in recording.segments
            if (count := segment.microvolts.shape[1] // second)
        ]
    )
    alive = spreads[spreads > 1e-12]
    if not alive.size:
        raise EegloomError("every channel is flat or missing")
    typical_uv = float(np.median(alive))
    low, high = _PLAUSIBLE_UV
    if not low <= typical_uv <= high:
        raise EegloomError(
            f"its typical amplitude is {typical_uv:.3g} uV, but EEG lies between {low:g} and "
            f"{high:g} uV. {_REMEDY}"
        )
