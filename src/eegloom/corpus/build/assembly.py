"""The preprocess stage: from a folder of recordings to a corpus for each split."""

import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from joblib import cpu_count

from eegloom.core.console import log, progress
from eegloom.core.errors import EegloomError, bullet_list, suggest_spelling
from eegloom.corpus.build.cache import RecordingCache
from eegloom.corpus.build.duplicates import find_duplicates
from eegloom.corpus.build.overlaps import find_overlaps
from eegloom.corpus.build.writing import IncludedRecording, write_labels, write_signals
from eegloom.corpus.label_types import infer_column_types, infer_label_type
from eegloom.corpus.settings import DataSettings, SplitSettings
from eegloom.corpus.splitting.assignment import (
    SplitUnit,
    assign_splits,
    check_sizes,
    keep_people_whole,
    unit_of,
    with_splits,
)
from eegloom.corpus.splitting.label import Label, group_rows
from eegloom.corpus.splitting.label_gaps import explain_label_gap
from eegloom.corpus.splitting.leaks import check_people_are_whole
from eegloom.corpus.store import EVENT, Corpus, describe_no_whole_seconds
from eegloom.corpus.tables import cut_recording
from eegloom.preprocessing.filtering import BOTH_MAINS_HZ
from eegloom.preprocessing.settings import PreprocessSettings
from eegloom.preprocessing.trials.events import find_trial_events, list_marked_events
from eegloom.preprocessing.trials.sliding import choose_stride
from eegloom.recordings.events.codes import LabelledEvent
from eegloom.recordings.listing.folders import list_recordings
from eegloom.recordings.listing.manifest import SPLITS, Row, Split
from eegloom.recordings.read import read_recording

_RECORDINGS_FOR_MAINS = 6
_EVENTS_FOR_STRIDE = 1000
_MAX_WORKERS = 8


@dataclass(frozen=True)
class Build:
    corpora: dict[Split, Corpus]
    included: list[IncludedRecording]
    skipped: dict[str, str]
    """The reason for each file that could not be used."""
    excluded: list[str]
    """The files that recordings.csv leaves out."""


def build_corpus(
    data: DataSettings,
    settings: PreprocessSettings,
    split: SplitSettings,
    *,
    ledger: Path,
    folder: Path,
    cache: Path,
    label: Label = Label(),  # noqa: B008 (it is frozen)
    workers: int | None = 1,
    signal_columns: Iterable[str] = (),
) -> Build:
    """Write the signals and the labels of each split under `folder`.

    `ledger` is the study's splits.csv, and `label` stratifies only new rows. The columns in
    `signal_columns` are kept with the signals too, so that pretraining can report by them.
    """
    source, recording_cache = Path(data.path), RecordingCache(cache)
    listed = list_recordings(source, data.pattern)
    rows = [row for row in listed if not row.exclude]
    split = keep_people_whole(rows, split, label)
    unit_splits = assign_splits(rows, split, ledger, label)
    splits = {row.path: unit_splits[unit_of(row, split.by)] for row in rows}
    settings = _apply_lone_dataset(settings, rows)
    training = [row for row in rows if splits[row.path] == "train"]
    if settings.event_windows == "sliding" and not settings.stride_s:
        settings = settings.model_copy(update={"stride_s": _fit_stride(source, training, settings)})
    if settings.mains_hz == "auto":
        mains_hz = _detect_mains(source, training, settings, recording_cache)
        settings = settings.model_copy(update={"mains_hz": mains_hz})

    def include_or_explain(row: Row) -> IncludedRecording | str:
        try:
            row_settings, events_file = _settings_for(row, settings), _events_file(source, row)
            cached = recording_cache.load_or_filter(source / row.path, events_file, row_settings)
            tables = cut_recording(cached.timeline, cached.event_sources, row_settings)
        except EegloomError as error:
            return str(error)
        return IncludedRecording(row, splits[row.path], cached.filtered, tables)

    included, skipped = [], {}
    workers = workers or min(cpu_count(), _MAX_WORKERS)
    with ThreadPoolExecutor(workers) as pool, progress("Preprocessing", len(rows)) as advance:
        for row, result in zip(rows, pool.map(include_or_explain, rows), strict=True):
            if isinstance(result, str):
                skipped[row.path] = result
            else:
                included.append(result)
            advance()
    _report_unreadable(skipped, data)
    _refuse_duplicates(included)
    _check_splits(included, unit_splits, split, label)
    _report_overlaps(included, settings)
    cached = sum(recording.filtered.was_cached for recording in included)
    log.info(
        "Preprocessed %d recordings, and took %d from the cache.", len(included) - cached, cached
    )

    _write_splits(folder, included, settings, split.by, signal_columns)
    recording_cache.prune()
    corpora = {name: Corpus.open(folder / name) for name in SPLITS}
    for corpus in (corpora["train"], corpora["validation"]):
        if not len(corpus.whole_second_windows()):
            log.warning(describe_no_whole_seconds(corpus))
    return Build(corpora, included, skipped, [row.path for row in listed if row.exclude])


def read_trial_classes(
    source: Path, rows: Sequence[Row], settings: PreprocessSettings
) -> dict[str, set[str]]:
    """Return the classes of each readable recording's events, by its path. Nothing is filtered."""
    return {
        row.path: {event.label for event in events if _settings_for(row, settings).has_classes}
        for row, events in _read_events(source, rows, settings)
    }


def _read_events(
    source: Path, rows: Sequence[Row], settings: PreprocessSettings
) -> Iterator[tuple[Row, list[LabelledEvent]]]:
    for row in rows:
        row_settings = _settings_for(row, settings)
        with suppress(EegloomError):  # An unreadable file is named later, with the others.
            recording = read_recording(source / row.path, row_settings, _events_file(source, row))
            yield row, find_trial_events(recording.event_sources, recording.segments, row_settings)


def _fit_stride(source: Path, training: Sequence[Row], settings: PreprocessSettings) -> float:
    """Return the stride that suits the briefest class, by the first training events."""
    marked = (
        event
        for _, events in _read_events(source, training, settings)
        for event in list_marked_events(events, settings)
    )
    durations_s = defaultdict(list)
    for event in islice(marked, _EVENTS_FOR_STRIDE):
        durations_s[event.label].append(event.duration_s)
    return min(choose_stride(each, settings.window_s) for each in durations_s.values() or [[]])


def _check_splits(
    included: Sequence[IncludedRecording],
    splits: dict[SplitUnit, Split],
    settings: SplitSettings,
    label: Label,
) -> None:
    """Refuse splits that leak or cannot be scored, now that the usable files are known."""
    rows = [recording.row for recording in included]
    label = replace(label, trial_classes={r.row.path: r.tables.classes for r in included})
    assigned = with_splits(rows, splits, settings.by)
    check_sizes(rows, splits, settings.by, label)
    check_people_are_whole(assigned, settings.by, label)
    # The default label may be left as it is in a study that only pretrains, even on one person.
    if label.column != "subject" and (gap := explain_label_gap(rows, assigned, settings, label)):
        raise EegloomError(gap)


def _settings_for(row: Row, settings: PreprocessSettings) -> PreprocessSettings:
    settings = settings.for_dataset(row.dataset)
    return settings.model_copy(update={"events": row.event_classes or settings.events})


def _apply_lone_dataset(settings: PreprocessSettings, rows: Sequence[Row]) -> PreprocessSettings:
    """Make the values of a study's only dataset the general ones, so that its model uses them."""
    datasets = {row.dataset for row in rows}
    for name in settings.datasets:
        if name not in datasets:
            raise EegloomError(
                f"preprocess.datasets names '{name}', which no recording has. "
                f"{suggest_spelling(name, datasets)}"
            )
    if len(datasets) == 1:
        return settings.for_dataset(rows[0].dataset)
    return settings


def _detect_mains(
    source: Path, training: Sequence[Row], settings: PreprocessSettings, cache: RecordingCache
) -> tuple[float, ...]:
    """Return the mains frequencies of the first training recordings of each dataset.

    All recordings get the same notches, since a notch that varied would itself tell people apart.
    """
    mains_hz: set[float] = set()
    for dataset, rows in group_rows(training, lambda row: row.dataset).items():
        dataset_settings = settings.for_dataset(dataset)
        for row in rows[:_RECORDINGS_FOR_MAINS]:
            with suppress(EegloomError):  # An unreadable file is named later, with the others.
                events_file = _events_file(source, row)
                mains_hz |= cache.detect_mains(source / row.path, events_file, dataset_settings)
    return tuple(sorted(mains_hz or BOTH_MAINS_HZ))


def _events_file(source: Path, row: Row) -> Path | None:
    return source / row.events_file if row.events_file else None


def _write_splits(
    folder: Path,
    included: Sequence[IncludedRecording],
    settings: PreprocessSettings,
    held_out: str,
    signal_columns: Iterable[str],
) -> None:
    column_types = infer_column_types(recording.row.labels for recording in included)
    label_types = dict(column_types)
    classes = {name for recording in included for name in recording.tables.classes}
    if classes:
        label_types[EVENT] = infer_label_type(classes)

    columns = {column.lower() for column in signal_columns}
    for split in SPLITS:
        recordings = [recording for recording in included if recording.split == split]
        shutil.rmtree(folder / split, ignore_errors=True)
        write_signals(folder / split, recordings, settings, held_out, column_types, columns)
        write_labels(folder / split, recordings, settings, label_types)


def _report_unreadable(skipped: dict[str, str], data: DataSettings) -> None:
    if not skipped:
        return
    heading = f"{len(skipped)} of the recordings in {data.path} cannot be used:"
    message = bullet_list(heading, (f"{path}: {cause}." for path, cause in skipped.items()))
    if not data.skip_unreadable:
        raise EegloomError(f"{message}\nFix them, or set data.skip_unreadable to true.")
    log.warning(message)


def _refuse_duplicates(recordings: Sequence[IncludedRecording]) -> None:
    pairs = find_duplicates(
        [recording.filtered.fingerprint for recording in recordings],
        [recording.filtered.summary.samples for recording in recordings],
    )
    copies = [f"{recordings[a].row.path} and {recordings[b].row.path}" for a, b in pairs]
    if copies:
        heading = "These files hold the same samples, which would leak between people or splits:"
        raise EegloomError(f"{bullet_list(heading, copies)}\nKeep one of each in recordings.csv.")


def _report_overlaps(recordings: Sequence[IncludedRecording], settings: PreprocessSettings) -> None:
    """Refuse recordings of two splits that share samples, and warn if both are in one split."""
    pairs = find_overlaps(
        [recording.filtered.landmarks for recording in recordings],
        [recording.filtered.samples_file for recording in recordings],
        settings.rate_hz,
        (settings.high_pass_hz, settings.low_pass_hz),
    )
    lines, leaks = [], False
    for pair in pairs:
        both = [recordings[position] for position in pair]
        lines.append(" and ".join(f"{each.row.path} ({each.split})" for each in both))
        leaks |= both[0].split != both[1].split
    message = bullet_list("These files share a span of samples, as a cropped copy does:", lines)
    if leaks:
        raise EegloomError(f"{message}\nThat leaks across the split. Keep one of each.")
    if lines:
        log.warning(message)
