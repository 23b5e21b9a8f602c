"""What a model returns, and the files that hold it."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import ClassVar, Self
from zipfile import BadZipFile

import edfio
import numpy as np

from eegloom.core.arrays import Array
from eegloom.core.errors import EegloomError
from eegloom.core.storage import atomic
from eegloom.recordings.formats.edf import SIMULATOR_MARK


class _Arrays:
    VERSION: ClassVar[int] = 1

    def save(self, path: str | PathLike[str]) -> None:
        """Write every field, and the format's version, to an .npz file."""
        fields = {name: value for name, value in vars(self).items() if value is not None}
        with atomic(Path(path)) as draft, draft.open("wb") as file:
            np.savez(file, version=self.VERSION, **fields)


@dataclass(frozen=True)
class Embeddings(_Arrays):
    embeddings: Array
    """(window, dimension), each of unit length."""
    start_s: Array
    clean: Array
    """(window,) False where a channel is flat, missing, clipped or too large."""
    labels: Array
    """(window,) each trial's class. They are empty unless the windows were cut at events."""
    simulated: bool
    """The recording is simulated, or the model was trained on simulated ones."""


@dataclass(frozen=True)
class Tokens(_Arrays):
    tokens: Array
    """(window, channel, patch, level)"""
    start_s: Array
    channels: tuple[str, ...]
    simulated: bool = False

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        try:
            with np.load(path) as saved:
                if saved.get("version", 1) > cls.VERSION:
                    raise EegloomError(f"{path} was written by a newer eegloom. Install that one.")
                channels = tuple(map(str, saved["channels"]))
                return cls(
                    saved["tokens"], saved["start_s"], channels, bool(saved.get("simulated"))
                )
        except (ValueError, KeyError, TypeError, EOFError, BadZipFile) as error:
            raise EegloomError(
                f"{path} is no .npz file with tokens, start_s and channels. `eegloom tokenize` "
                "writes one."
            ) from error


@dataclass(frozen=True)
class Decoded(_Arrays):
    amplitude: Array
    """(window, channel, patch, two-sided bin), standardised over each window as LaBraM does."""
    microvolts: Array | None
    """(window, channel, sample). One level does not hold the waveform."""
    phase: Array | None
    """LaBraM's standardised angles, shaped as `amplitude`. Only its architecture has them."""
    start_s: Array
    channels: tuple[str, ...]
    simulated: bool

    def save(self, path: str | PathLike[str]) -> None:
        """As .npz, or the waveform as .edf."""
        kind = Path(path).suffix.lower()
        if kind not in (".npz", ".edf"):
            raise EegloomError(f"{path} must end in .edf, for the waveform, or .npz, for spectra.")
        if kind == ".npz":
            super().save(path)
            return
        with atomic(Path(path)) as draft:
            self._edf().write(draft)

    def _edf(self) -> edfio.Edf:
        """Each window lies at its own time. What none covers is 0, and marked BAD."""
        if self.microvolts is None:
            raise EegloomError(
                "One level keeps spectra and not the waveform. Write an .npz file, or train with "
                "tokenizer.levels=8."
            )
        rate_hz, length = self.amplitude.shape[-1], self.microvolts.shape[-1]
        starts = np.round(self.start_s * rate_hz).astype(int)
        joined = np.zeros(
            (len(self.channels), -(-(starts.max() + length) // rate_hz) * rate_hz), "f"
        )
        covered = np.zeros(joined.shape[1], bool)
        for start, window in zip(starts, self.microvolts, strict=True):
            joined[:, start : start + length], covered[start : start + length] = window, True
        gaps = np.flatnonzero(np.diff(covered, prepend=True, append=True)).reshape(-1, 2) / rate_hz
        signals = [
            edfio.EdfSignal(
                row.astype(float),
                rate_hz,
                label=_edf_label(name),
                physical_dimension="uV",
                physical_range=(-limit, limit),
            )
            for name, row, limit in zip(
                self.channels, joined, np.ceil(np.abs(joined).max(1)) + 1, strict=True
            )
        ]
        return edfio.Edf(
            signals,
            recording=edfio.Recording(
                equipment_code=SIMULATOR_MARK if self.simulated else "eegloom"
            ),
            annotations=[edfio.EdfAnnotation(a, b - a, "BAD_gap") for a, b in gaps.tolist()],
        )


def _edf_label(name: str) -> str:
    return name.encode("ascii", "replace").decode()[:16]
