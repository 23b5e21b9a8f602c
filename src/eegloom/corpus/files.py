"""The files of one split.

`signals/` holds all that pretraining reads, and no label or event changes it:

    signals.json    whose recordings they are, their montages, and the settings of pretraining
    windows.npy     the whole-second windows
    <hash>.npy      each recording's samples, as (sample, channel)

`labels/` holds the rest:

    labels.json     each recording's labels and classes, the columns' types, and all the settings
    windows.npy     the windows of `preprocess.window_s`
    trials.npy      the trials
"""

import errno
import io
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal

import numpy as np

from eegloom.core.arrays import Array
from eegloom.core.digest import file_hash
from eegloom.core.errors import EegloomError
from eegloom.core.migrations.corpus import migrate_trials_1
from eegloom.core.section import Section
from eegloom.core.storage import Stored, damaged_file_error
from eegloom.corpus.label_types import LabelType, infer_column_types
from eegloom.corpus.tables import TRIAL_ROW
from eegloom.preprocessing.settings import PreprocessSettings
from eegloom.recordings.electrodes.head_frame import Position
from eegloom.recordings.events.codes import LabelledEvent
from eegloom.recordings.listing.manifest import Split

_NPY_HEADER_BYTES = 128  # NumPy pads the header of any two-dimensional array of floats to this.


class StoredMontage(Section):
    """The channels of one or more recordings."""

    channels: tuple[str, ...]
    recorded_channels: tuple[str, ...]
    positions: dict[str, Position]


class StoredSignal(Section):
    """One recording in `signals/`."""

    path: str
    dataset: str
    subject: str
    session: str
    labels: dict[str, str]
    """Only the columns that pretraining reports its validation by."""
    file: str
    source: str
    samples_hash: str = ""
    montage: int
    """A position in `SignalIndex.montages`."""
    reference: str | None
    simulated: bool


class SignalIndex(Stored):
    FORMAT: ClassVar[str] = "signals"
    VERSION: ClassVar[int] = 3

    preprocess: PreprocessSettings
    held_out: str
    label_types: dict[str, LabelType]
    montages: list[StoredMontage]
    recordings: list[StoredSignal]


class StoredLabels(Section):
    """One recording in `labels/`, with the other cells of its row in recordings.csv."""

    split: Split | Literal[""]
    events: str
    labels: dict[str, str]
    classes: tuple[str, ...]
    marked: tuple[LabelledEvent, ...] = ()
    """The events to detect, if the windows slide."""
    hum: tuple[float, ...] = ()
    """The log power at 50 and 60 Hz before filtering. Format version 1 has none."""


class LabelIndex(Stored):
    FORMAT: ClassVar[str] = "labels"
    VERSION: ClassVar[int] = 3

    signals_hash: str
    """A hash of the signals.json that these labels belong to."""
    preprocess: PreprocessSettings
    label_types: dict[str, LabelType]
    recordings: list[StoredLabels]


class _SingleIndex(Stored):
    """The corpus.json of version 1, which its migration divides into today's two indexes."""

    FORMAT: ClassVar[str] = "corpus"
    VERSION: ClassVar[int] = 2

    signals: SignalIndex
    labels: LabelIndex


@dataclass(frozen=True)
class SplitFiles:
    """The indexes and tables of one split."""

    signals: SignalIndex
    labels: LabelIndex | None
    """None if only the signals were loaded."""
    whole_seconds: Array
    windows: Array
    trials: Array

    @property
    def settings(self) -> PreprocessSettings:
        return (self.labels or self.signals).preprocess

    @property
    def label_types(self) -> dict[str, LabelType]:
        return (self.labels or self.signals).label_types


def load_signals(folder: Path) -> SplitFiles:
    """Load a split without its labels."""
    if _is_version_1(folder):
        files = _load_version_1(folder)
        index, windows = files.signals, files.whole_seconds
    else:
        index = SignalIndex.load(folder / "signals")
        windows = _map_table(folder / "signals/windows.npy")
    return SplitFiles(index, None, windows, windows, trials=np.zeros(0, TRIAL_ROW))


def load_split(folder: Path) -> SplitFiles:
    """Load a split with its labels."""
    if _is_version_1(folder):
        return _load_version_1(folder)
    signals, labels = load_signals(folder), LabelIndex.load(folder / "labels")
    if labels.signals_hash != hash_signal_index(folder):
        raise EegloomError(
            f"{folder / 'labels'} was made for other signals than {folder / 'signals'}. "
            "Run `dvc checkout` or `dvc repro` in the study."
        )
    return SplitFiles(
        signals=signals.signals,
        labels=labels,
        whole_seconds=signals.whole_seconds,
        windows=_map_table(folder / "labels/windows.npy"),
        trials=_map_table(folder / "labels/trials.npy"),
    )


def hash_signal_index(folder: Path) -> str:
    return file_hash(folder / "signals/signals.json")


def read_samples(
    file: str, first: int, shape: tuple[int, int], dtype: np.dtype[np.floating]
) -> Array:
    """Read `shape`, which is (sample, channel), from row `first` of a recording's array.

    The file is opened for this one read and its header is not parsed, so the cost is the same
    however many recordings there are.
    """
    row_bytes = shape[1] * dtype.itemsize
    try:
        with io.FileIO(file) as samples:
            samples.seek(_NPY_HEADER_BYTES + first * row_bytes)
            data = samples.read(shape[0] * row_bytes)
    except OSError as error:
        raise _unreadable_file_error(Path(file), error) from error
    if len(data) < shape[0] * row_bytes:
        raise damaged_file_error(Path(file))
    return np.ndarray(shape, dtype, data)


def _is_version_1(folder: Path) -> bool:
    return (folder / "corpus.json").is_file() and not (folder / "signals/signals.json").is_file()


def _load_version_1(folder: Path) -> SplitFiles:
    index = _SingleIndex.load(folder)
    settings = index.labels.preprocess
    datasets = [recording.dataset for recording in index.signals.recordings]
    offsets_s = {name: settings.for_dataset(name).event_offset_s for name in set(datasets)}
    windows = _map_table(folder / "windows.npy")
    trials = migrate_trials_1(
        _map_table(folder / "trials.npy"), [offsets_s[name] for name in datasets]
    )
    # Version 1 stored no types, so this split's labels alone decide them.
    types = {"label_types": infer_column_types(r.labels for r in index.labels.recordings)}
    signals = index.signals.model_copy(update=types | {"preprocess": settings.for_tokenizer()})
    return SplitFiles(signals, index.labels.model_copy(update=types), windows, windows, trials)


def _map_table(path: Path) -> Array:
    try:
        return np.asarray(np.load(path, mmap_mode="r"))
    except OSError as error:
        raise _unreadable_file_error(path, error) from error
    except (ValueError, EOFError) as error:
        raise damaged_file_error(path) from error


def _unreadable_file_error(path: Path, error: OSError) -> EegloomError:
    if isinstance(error, FileNotFoundError):
        return damaged_file_error(path)
    if error.errno in (errno.EMFILE, errno.ENFILE):
        return EegloomError(
            f"{path} cannot be opened: too many files are open. Raise the limit with `ulimit -n`."
        )
    return EegloomError(f"{path} cannot be read ({error.strerror}).")
