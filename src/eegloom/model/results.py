"""What a model returns, and the files that hold it."""

import reprlib
from contextlib import suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import ClassVar, Self
from zipfile import ZipFile, is_zipfile

import edfio
import numpy as np

from eegloom.core.arrays import Array, open_arrays, save_arrays
from eegloom.core.errors import EegloomError
from eegloom.core.storage import atomic_write, escape_formula
from eegloom.recordings.formats.edf import SIMULATOR_MARK

_DECODED = "decoded-from-tokens"


class _Arrays:
    VERSION: ClassVar[int] = 1

    def save(self, path: str | PathLike[str]) -> None:
        """Write every field, and the format's version, to an .npz file."""
        save_arrays(path, self.VERSION, vars(self))

    def __repr__(self) -> str:
        fields = (
            f"{name}=<{value.dtype} {value.shape}>"
            if isinstance(value, np.ndarray)
            else f"{name}={reprlib.repr(value)}"
            for name, value in vars(self).items()
        )
        return f"{type(self).__name__}({', '.join(fields)})"


@dataclass(frozen=True, repr=False)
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
    classes: tuple[str, ...] | None = None
    probabilities: Array | None = None
    """(window, class) by the model's probe. A model of people has none."""
    model: str | None = None
    """The fingerprint of the model that made them."""

    def save(self, path: str | PathLike[str]) -> None:
        """As .npz, or as a .parquet or .csv table with a row for each window."""
        if (kind := Path(path).suffix.lower()) not in (".parquet", ".csv"):
            super().save(path)
            return
        import pyarrow as pa  # Slow to import.
        from pyarrow import csv, parquet

        labels = [escape_formula(name) if kind == ".csv" else name for name in self.labels.tolist()]
        columns = {"start_s": self.start_s, "clean": self.clean, "label": labels}
        columns["simulated"] = np.full(len(labels), self.simulated)
        if self.classes and self.probabilities is not None:
            columns |= {
                f"p_{c}": p for c, p in zip(self.classes, self.probabilities.T, strict=True)
            }
        columns |= {f"e{number}": values for number, values in enumerate(self.embeddings.T)}
        table = pa.table(columns, metadata={"eegloom.version": str(self.VERSION)})
        with atomic_write(Path(path)) as draft:
            (csv.write_csv if kind == ".csv" else parquet.write_table)(table, str(draft))


@dataclass(frozen=True, repr=False)
class Tokens(_Arrays):
    tokens: Array
    """(window, channel, patch, level)"""
    start_s: Array
    channels: tuple[str, ...]
    simulated: bool = False
    tokenizer: str | None = None
    """A hash of the one that made them. With none, any tokenizer of their shape decodes them."""

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        expected = "a file from `eegloom tokenize`, with tokens, start_s and channels"
        with open_arrays(path, cls.VERSION, expected) as saved:
            channels = tuple(map(str, saved["channels"]))
            simulated, made_by = bool(saved.get("simulated")), str(saved.get("tokenizer", ""))
            return cls(saved["tokens"], saved["start_s"], channels, simulated, made_by or None)


@dataclass(frozen=True, repr=False)
class Decoded(_Arrays):
    amplitude: Array
    """(window, channel, patch, two-sided bin), standardised over each window as LaBraM does."""
    frequency_hz: Array
    """(two-sided bin,) up to half the rate, and then down again."""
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
        if Path(path).exists() and not _was_decoded(Path(path)):
            raise EegloomError(f"{path} exists, and `decode` did not write it. Name another file.")
        if kind == ".npz":
            super().save(path)
            return
        with atomic_write(Path(path)) as draft:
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
                equipment_code=SIMULATOR_MARK if self.simulated else "eegloom",
                additional=[_DECODED],
            ),
            annotations=[edfio.EdfAnnotation(a, b - a, "BAD_gap") for a, b in gaps.tolist()],
        )


def is_result(path: Path, array: str) -> bool:
    """Whether eegloom wrote it and may write it again. `array` tells one kind from another."""
    if is_zipfile(path):
        with ZipFile(path) as arrays:
            return {"version.npy", f"{array}.npy"} <= set(arrays.namelist())
    if path.suffix == ".parquet":
        from pyarrow import ArrowException, parquet

        with suppress(ArrowException):
            return b"eegloom.version" in (parquet.read_schema(path).metadata or {})
    with path.open("rb") as file:
        return file.read(64).startswith(b'"start_s","clean","label","simulated"')


def _was_decoded(path: Path) -> bool:
    if is_zipfile(path):
        with np.load(path) as saved:
            return "amplitude" in saved
    with path.open("rb") as file:
        header = file.read(256)
    return not header or _DECODED.encode() in header


def _edf_label(name: str) -> str:
    return name.encode("ascii", "replace").decode()[:16]
