"""From a path or an array to a recording."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from eegloom.core.arrays import Array
from eegloom.core.errors import EegloomError
from eegloom.recordings.channels import choose_montage
from eegloom.recordings.edf import read_edf
from eegloom.recordings.muse import read_muse
from eegloom.recordings.recording import Recording, Segment
from eegloom.recordings.units import Unit

_READERS = {".edf": read_edf, ".csv": read_muse}


def read_recording(path: Path, unit: Unit | None = None) -> Recording:
    """Read a file. An error's message continues the file's name: "x.edf: it is empty"."""
    reader = _READERS.get(path.suffix.lower())
    if not path.is_file():
        raise EegloomError("there is no such file")
    if reader is None:
        raise EegloomError(f"eegloom reads {' and '.join(_READERS)} files. Convert it to EDF")
    if not path.stat().st_size:
        raise EegloomError("it is empty")
    try:
        return reader(path, unit)
    except OSError as error:
        raise EegloomError(f"it cannot be read ({error.strerror})") from error


def from_array(microvolts: Array, rate_hz: float, labels: Sequence[str]) -> Recording:
    """Wrap (channel, sample) microvolts, or (segment, channel, sample) laid end to end."""
    if microvolts.ndim not in (2, 3) or microvolts.shape[-2] != len(labels) or not microvolts.size:
        raise EegloomError(
            f"its shape is {microvolts.shape}, but {len(labels)} channel names need "
            f"({len(labels)}, samples) or (windows, {len(labels)}, samples)"
        )
    if not rate_hz > 0:
        raise EegloomError(f"its sampling rate is {rate_hz:g} Hz, but must be positive")
    montage = choose_montage(labels)
    kept = np.array(microvolts[..., list(montage.rows), :], dtype=float, ndmin=3)
    length_s = kept.shape[-1] / rate_hz
    return Recording(rate_hz, montage, [Segment(n * length_s, part) for n, part in enumerate(kept)])
