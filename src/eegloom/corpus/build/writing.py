"""Writing one split's `signals/` and `labels/`, as `files` describes them."""

import os
import shutil
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from eegloom.corpus.build.cache import FilteredRecording
from eegloom.corpus.files import (
    LabelIndex,
    SignalIndex,
    StoredLabels,
    StoredMontage,
    StoredSignal,
    hash_signal_index,
)
from eegloom.corpus.label_types import LabelType
from eegloom.corpus.tables import RecordingTables, join_tables
from eegloom.preprocessing.filtering import BOTH_MAINS_HZ
from eegloom.preprocessing.settings import PreprocessSettings
from eegloom.recordings.listing.manifest import Row, Split


@dataclass(frozen=True)
class IncludedRecording:
    """A recording that has been filtered and cut, and goes into the corpus."""

    row: Row
    split: Split
    filtered: FilteredRecording
    tables: RecordingTables


def write_signals(
    folder: Path,
    recordings: Sequence[IncludedRecording],
    settings: PreprocessSettings,
    held_out: str,
    label_types: Mapping[str, LabelType],
    columns: Collection[str],
) -> None:
    """Write `folder`/signals. Of the labels, it holds only those in `columns`."""
    signals = folder / "signals"
    signals.mkdir(parents=True)
    montages: list[StoredMontage] = []
    montage_numbers: dict[str, int] = {}
    stored = []
    for recording in recordings:
        row, summary = recording.row, recording.filtered.summary
        number = montage_numbers.setdefault(summary.montage.model_dump_json(), len(montages))
        if number == len(montages):
            montages.append(summary.montage)
        file = f"{summary.content}.npy"
        try:
            os.link(recording.filtered.samples_file, signals / file)
        except FileExistsError:
            pass  # Dead recordings can have the same samples without being copies.
        except OSError:
            shutil.copyfile(recording.filtered.samples_file, signals / file)
        stored.append(
            StoredSignal(
                path=row.path,
                dataset=row.dataset,
                subject=row.subject,
                session=row.session,
                labels={name: row.labels[name] for name in sorted(columns) if name in row.labels},
                file=file,
                source=recording.filtered.source,
                samples_hash=summary.samples_hash,
                montage=number,
                reference=summary.reference,
                simulated=summary.simulated,
            )
        )
    np.save(signals / "windows.npy", join_tables([r.tables.whole_seconds for r in recordings]))
    SignalIndex(
        preprocess=settings.for_tokenizer(),
        held_out=held_out,
        label_types={name: kind for name, kind in label_types.items() if name in columns},
        montages=montages,
        recordings=stored,
    ).save(signals)


def write_labels(
    folder: Path,
    recordings: Sequence[IncludedRecording],
    settings: PreprocessSettings,
    label_types: Mapping[str, LabelType],
) -> None:
    """Write `folder`/labels, after `write_signals` has written the same recordings."""
    labels = folder / "labels"
    labels.mkdir()
    np.save(labels / "windows.npy", join_tables([r.tables.windows for r in recordings]))
    np.save(labels / "trials.npy", join_tables([r.tables.trials for r in recordings]))
    stored = [
        StoredLabels(
            split=r.row.split,
            events=r.row.events,
            labels=r.row.labels,
            classes=r.tables.classes,
            marked=r.tables.marked,
            hum=_measure_hum(r.filtered),
        )
        for r in recordings
    ]
    LabelIndex(
        signals_hash=hash_signal_index(folder),
        preprocess=settings,
        label_types=dict(label_types),
        recordings=stored,
    ).save(labels)


def _measure_hum(recording: FilteredRecording) -> tuple[float, ...]:
    """Return the log power at each mains frequency, or that of silence if the rate is too low."""
    power = np.nan_to_num(recording.spectra[0, [round(hz) for hz in BOTH_MAINS_HZ]])
    return tuple(np.log(power + 1e-9).round(3).tolist())
