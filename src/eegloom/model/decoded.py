"""The signals that a model rebuilds from tokens, and the files that they are saved to."""

import math
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from zipfile import is_zipfile

import edfio
import numpy as np

from eegloom.core.arrays import Array
from eegloom.core.errors import EegloomError
from eegloom.core.storage import atomic_write
from eegloom.model.results import ArrayResult
from eegloom.recordings.formats.edf import SIMULATOR_MARK

_DECODED_MARK = "decoded-from-tokens"
"""The word in an EDF header that tells a decoded waveform from a real recording."""
_EDF_HEADER_BYTES = 256
_EDF_LABEL_LENGTH = 16


@dataclass(frozen=True, repr=False)
class Decoded(ArrayResult):
    """The spectra, and perhaps the waveform, that `Model.decode` rebuilds from tokens.

    Attributes:
        amplitude: The (window, channel, patch, bin) two-sided amplitude spectra, standardised over
            each window as in LaBraM.
        frequency_hz: The (bin,) frequencies, which rise to half the sampling rate and fall again.
        microvolts: The (window, channel, sample) waveform. It is None for tokens of one level,
            which keep only the spectrum.
        phase: Standardised angles in the shape of `amplitude`. It is None unless the tokenizer has
            LaBraM's architecture.
        start_s: The (window,) times at which the windows start, in seconds.
        channels: The names of the channels, in the order of the arrays' second axis.
        simulated: Whether the recording is simulated, or the model was trained on simulated data.
    """

    amplitude: Array
    frequency_hz: Array
    microvolts: Array | None
    phase: Array | None
    start_s: Array
    channels: tuple[str, ...]
    simulated: bool

    def save(self, path: str | PathLike[str]) -> None:
        """Write every array to an .npz file, or the waveform to an .edf file.

        In an EDF file each window lies at its own start time. Spans that no window covers
        are 0, and are annotated as BAD_gap.

        Raises:
            EegloomError: `path` has another extension, or is an existing file that this method
                did not write, or is an .edf file and there is no waveform.
        """
        extension = Path(path).suffix.lower()
        if extension not in (".npz", ".edf"):
            raise EegloomError(f"{path} must end in .edf, for the waveform, or .npz, for spectra.")
        if Path(path).exists() and not _is_decoded_file(Path(path)):
            raise EegloomError(f"{path} exists, and `decode` did not write it. Name another file.")
        if extension == ".npz":
            super().save(path)
            return
        with atomic_write(Path(path)) as draft:
            self._build_edf().write(draft)

    def _build_edf(self) -> edfio.Edf:
        if self.microvolts is None:
            raise EegloomError(
                "One level keeps spectra and not the waveform. Write an .npz file, or train with "
                "tokenizer.levels=8."
            )
        rate_hz = self.amplitude.shape[-1]  # A one-second patch has one bin for each sample.
        waveform, gaps_s = _join_windows(self.microvolts, self.start_s, rate_hz)
        limits_uv = np.ceil(np.abs(waveform).max(1)) + 1
        signals = [
            edfio.EdfSignal(
                samples.astype(float),
                rate_hz,
                label=name.encode("ascii", "replace").decode()[:_EDF_LABEL_LENGTH],
                physical_dimension="uV",
                physical_range=(-limit, limit),
            )
            for name, samples, limit in zip(self.channels, waveform, limits_uv, strict=True)
        ]
        return edfio.Edf(
            signals,
            recording=edfio.Recording(
                equipment_code=SIMULATOR_MARK if self.simulated else "eegloom",
                additional=[_DECODED_MARK],
            ),
            annotations=[
                edfio.EdfAnnotation(start, stop - start, "BAD_gap")
                for start, stop in gaps_s.tolist()
            ],
        )


def _is_decoded_file(path: Path) -> bool:
    """Return whether the file is empty or `Decoded.save` wrote it, so that nothing is lost."""
    if is_zipfile(path):
        with np.load(path) as saved:
            return "amplitude" in saved
    with path.open("rb") as file:
        header = file.read(_EDF_HEADER_BYTES)
    return not header or _DECODED_MARK.encode() in header


def _join_windows(windows: Array, start_s: Array, rate_hz: int) -> tuple[Array, Array]:
    """Lay (window, channel, sample) windows out in time, padded with zeros to a whole second.

    Return the (channel, sample) waveform, and the (gap, 2) start and stop times, in seconds, of
    the spans that no window covers.
    """
    _, channels, length = windows.shape
    starts = np.round(start_s * rate_hz).astype(int)
    samples = math.ceil((starts.max() + length) / rate_hz) * rate_hz
    waveform = np.zeros((channels, samples), np.float32)
    covered = np.zeros(samples, bool)
    for start, window in zip(starts, windows, strict=True):
        waveform[:, start : start + length] = window
        covered[start : start + length] = True
    edges = np.flatnonzero(np.diff(covered, prepend=True, append=True))
    return waveform, edges.reshape(-1, 2) / rate_hz
