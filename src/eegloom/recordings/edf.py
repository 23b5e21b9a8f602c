"""EDF and EDF+ files. Of the header's free text, only the simulator's mark is read."""

import warnings
from collections import Counter
from pathlib import Path

import edfio
import numpy as np

from eegloom.core.errors import EegloomError
from eegloom.recordings.channels import choose_montage
from eegloom.recordings.recording import Recording, Segment
from eegloom.recordings.units import Unit, microvolts_per

SIMULATOR_MARK = "eegloom-simulated"

_RECORD_COUNT = slice(236, 244)
_COUNT_UNKNOWN = -1

# `_open` makes these two checks itself.
warnings.filterwarnings("ignore", "EDF header indicates|Incomplete data record", module="edfio")


def read_edf(path: Path, unit: Unit | None) -> Recording:
    try:
        return _recording(_open(path), unit)
    except (ValueError, IndexError, ArithmeticError, UnboundLocalError) as error:
        # The library's message may quote the header, which can name the patient.
        raise EegloomError("it is not a valid EDF file. Export it again") from error


def _open(path: Path) -> edfio.Edf:
    with path.open("rb") as file:
        promised = int(file.read(_RECORD_COUNT.stop)[_RECORD_COUNT])
    edf = edfio.read_edf(path, header_encoding="latin-1")
    if promised not in (_COUNT_UNKNOWN, edf.num_data_records):
        raise EegloomError(
            f"its header promises {promised} data records, but it holds {edf.num_data_records}. "
            "It may be truncated: copy it again"
        )
    if edf.reserved.startswith("EDF+D") and not edf.is_continuous:
        raise EegloomError("it has gaps (EDF+D). Export each continuous stretch as its own file")
    return edf


def _recording(edf: edfio.Edf, unit: Unit | None) -> Recording:
    montage = choose_montage(edf.labels)
    signals = [edf.signals[row] for row in montage.rows]
    rates = Counter(signal.sampling_frequency for signal in signals)
    if len(rates) > 1:
        listed = ", ".join(f"{count} at {rate:g} Hz" for rate, count in rates.items())
        raise EegloomError(f"its EEG channels differ in rate ({listed}). Export them at one rate")
    for signal in signals:
        if signal.physical_min == signal.physical_max or signal.digital_min == signal.digital_max:
            raise EegloomError(f"channel {signal.label} has no calibration. Export it again")
    microvolts = np.stack([s.data * microvolts_per(unit or s.physical_dimension) for s in signals])
    return Recording(
        rate_hz=signals[0].sampling_frequency,
        montage=montage,
        segments=[Segment(0.0, microvolts)],
        simulated=SIMULATOR_MARK in edf.local_recording_identification,
    )
