"""Corpora with no files and no study: of trials in an array, or of windows without samples."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import numpy as np

from eegloom.core.arrays import Array
from eegloom.corpus.files import SignalIndex, SplitFiles
from eegloom.corpus.label_types import LabelType, infer_column_types, infer_label_type
from eegloom.corpus.store import EVENT, Corpus, Entry
from eegloom.corpus.tables import TRIAL_ROW, new_table
from eegloom.preprocessing.inputs.open_windows import WindowedRecording
from eegloom.preprocessing.settings import PreprocessSettings
from eegloom.recordings.electrodes.positions import electrode_positions
from eegloom.recordings.events.codes import LabelledEvent
from eegloom.recordings.listing.manifest import Row


@dataclass(frozen=True, kw_only=True)
class MemoryCorpus(Corpus):
    """Each group of trials is one person's recording, and all share one array."""

    samples: Array = field(repr=False)
    """The preprocessed trials, end to end, as (sample, channel)."""

    def _read_samples(self, entry: Entry, offset: int) -> Array:
        return self.samples[offset : offset + self.settings.window_samples]


def split_trials(
    opened: WindowedRecording,
    settings: PreprocessSettings,
    labels: Array,
    groups: Array,
    is_validation: Array,
) -> tuple[Corpus, Corpus]:
    """Return the training and the validation trials. Each array has a value for each window."""
    samples, montage = np.array(opened.signal.samples), opened.signal.montage
    classes, class_numbers = np.unique(labels, return_inverse=True)
    table = new_table(opened.windows, TRIAL_ROW)
    table["event"], table["entry"] = class_numbers, np.unique(groups, return_inverse=True)[1]
    names, positions = tuple(classes.tolist()), electrode_positions(opened.recording)
    entries = [
        Entry(
            row=Row(path=f"group {number}", subject=str(number)),
            file=f"group {number}",
            channels=montage.channels,
            recorded_channels=montage.recorded,
            positions=positions,
            classes=names,
        )
        for number in range(table["entry"].max() + 1)
    ]

    def make_corpus(name: str, rows: Array) -> Corpus:
        rows = rows[np.argsort(rows["entry"], kind="stable")]
        files = _without_files(settings, rows, {})
        return MemoryCorpus(Path(name), settings, "subject", entries, rows, files, samples=samples)

    training, validation = table[~is_validation], table[is_validation]
    return make_corpus("training", training), make_corpus("validation", validation)


class CutRecording(Protocol):
    """What is known of a recording's windows once a model has read them."""

    @property
    def start_s(self) -> Array: ...

    @property
    def clean(self) -> Array: ...

    @property
    def labels(self) -> Array: ...

    @property
    def simulated(self) -> bool: ...


def describe_windows(
    name: Path,
    settings: PreprocessSettings,
    recordings: Sequence[tuple[Row, CutRecording]],
    marked: Sequence[tuple[LabelledEvent, ...]],
) -> Corpus:
    """Return windows that have labels and no samples. A window's `offset` is its position."""
    entries, tables = [], []
    for number, (row, cut) in enumerate(recordings):
        table = np.zeros(len(cut.start_s), TRIAL_ROW)
        classes, table["event"] = np.unique(cut.labels, return_inverse=True)
        table["entry"], table["start_s"], table["flagged"] = number, cut.start_s, ~cut.clean
        tables.append(table)
        entry = Entry(
            row=row,
            file=row.path,
            classes=tuple(classes.tolist()),
            marked=marked[number],
            simulated=cut.simulated,
        )
        entries.append(entry)
    table = np.concatenate(tables)
    table["offset"] = np.arange(len(table))
    types = infer_column_types(row.labels for row, _ in recordings)
    types[EVENT] = infer_label_type({name for entry in entries for name in entry.classes})
    return Corpus(name, settings, "subject", entries, table, _without_files(settings, table, types))


def _without_files(
    settings: PreprocessSettings, table: Array, label_types: dict[str, LabelType]
) -> SplitFiles:
    index = SignalIndex(
        preprocess=settings, held_out="subject", label_types=label_types, montages=[], recordings=[]
    )
    return SplitFiles(index, None, whole_seconds=table[:0], windows=table, trials=table)
