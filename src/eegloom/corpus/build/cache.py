"""Filtering each recording once. The cache lies outside the stage's outputs, which DVC deletes.

The cache holds everything that windows and trials are cut from, so a change of windows, events or
labels needs neither the filter nor the recording's file.
"""

import json
import os
import shutil
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from eegloom.core.arrays import Array
from eegloom.core.digest import digest, hash_text
from eegloom.core.errors import EegloomError
from eegloom.core.section import Section
from eegloom.core.storage import write_file
from eegloom.corpus.build.duplicates import fingerprint, hash_samples
from eegloom.corpus.build.overlaps import find_landmarks
from eegloom.corpus.files import StoredMontage
from eegloom.corpus.provenance import source_hash
from eegloom.preprocessing.checks import recording_warnings
from eegloom.preprocessing.settings import PreprocessSettings
from eegloom.preprocessing.signal import Timeline, describe_reference, preprocess
from eegloom.preprocessing.spectrum import HIGHEST_HZ, detect_mains, filtered_spectrum, raw_spectrum
from eegloom.recordings.bids import find_sidecars
from eegloom.recordings.companions import recording_files
from eegloom.recordings.electrodes.positions import electrode_positions
from eegloom.recordings.events.codes import marks_a_gap
from eegloom.recordings.events.companions import find_events_files
from eegloom.recordings.events.files import is_event_table, read_event_table
from eegloom.recordings.read import read_recording
from eegloom.recordings.recording import EventSources
from eegloom.recordings.source import Event, Segment

_FILTERING_CODE = (
    "core/text.py",
    "recordings",
    "corpus/build/cache.py",
    "preprocessing/blocks.py",
    "preprocessing/checks.py",
    "corpus/build/duplicates.py",
    "preprocessing/filtering.py",
    "corpus/build/overlaps.py",
    "preprocessing/settings.py",
    "preprocessing/signal.py",
    "preprocessing/spectrum.py",
)
_EVENTS_JSON = TypeAdapter(list[Event])
_SEGMENTS_JSON = TypeAdapter(list[Segment])


class Summary(Section):
    """The description of a filtered recording."""

    content: str
    """A hash of the filtered samples."""
    samples_hash: str
    samples: int
    montage: StoredMontage
    dropped: dict[str, str]
    """The reason for each channel that was left out."""
    reference: str | None
    warnings: list[str]
    simulated: bool


@dataclass(frozen=True)
class FilteredRecording:
    summary: Summary
    samples_file: Path
    source: str
    """A hash of the recording's largest file, which holds its samples."""
    fingerprint: Array
    landmarks: Array
    spectra: Array
    """The power spectrum before and after filtering, as (2, hertz)."""
    was_cached: bool


@dataclass(frozen=True)
class CachedRecording:
    """A filtered recording, with the flags and events that only cutting needs."""

    filtered: FilteredRecording
    timeline: Timeline
    event_sources: EventSources


class RecordingCache:
    """A folder of filtered recordings, keyed by their content, the settings and the code."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._used: set[str] = set()

    def load_or_filter(
        self, path: Path, events_file: Path | None, settings: PreprocessSettings
    ) -> CachedRecording:
        """Filter `path`, unless that has been done. `events_file` replaces any beside it."""
        hashes = self._hash_recording_files(path, events_file)
        listed = self._read_events_file(path, events_file, settings, hashes)
        folder = self._use(_filter_key(path, hashes, listed, settings))
        was_cached = folder.is_dir()
        if not was_cached:
            draft = self.folder / f"draft-{uuid.uuid4().hex}"
            draft.mkdir(parents=True)
            try:
                _filter_into(draft, path, events_file, settings)
                if not folder.exists():  # A copy of the file may have got there first.
                    draft.rename(folder)
            finally:
                shutil.rmtree(draft, ignore_errors=True)
        source = source_hash(hashes, lambda file: hashes[file])
        return _load(folder, listed, source=source, was_cached=was_cached)

    def detect_mains(
        self, path: Path, events_file: Path | None, settings: PreprocessSettings
    ) -> set[float]:
        """Return the mains frequencies that a recording states or shows."""

        def detect() -> str:
            recording = read_recording(path, settings, events_file)
            return json.dumps(sorted(detect_mains(recording, raw_spectrum(recording))))

        hashes = self._hash_recording_files(path, events_file)
        listed = self._read_events_file(path, events_file, settings, hashes)
        key = _filter_key(path, hashes, listed, settings)
        return set(json.loads(self._load_or_compute(f"{key}.mains", detect)))

    def prune(self) -> None:
        """Delete every entry that has not been used since the cache was opened."""
        for path in self.folder.iterdir():
            if path.name in self._used:
                continue
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()

    def _hash_recording_files(self, path: Path, events_file: Path | None) -> dict[Path, str]:
        """Hash the recording's file and its companions, but no file of events."""
        of_events = [events_file, *find_events_files(path), *find_sidecars(path, "events.tsv")]
        excluded = {file.resolve() for file in of_events if file} - {path.resolve()}
        return {
            file: self._hash_file(file)
            for file in recording_files(path)
            if file.exists() and file.resolve() not in excluded
        }

    def _hash_file(self, file: Path) -> str:
        """Hash a file's content, without reading it again while it looks untouched."""
        status = file.stat()
        identity = f"{file.resolve()}:{status.st_size}:{status.st_mtime_ns}:{status.st_ino}"
        name = hash_text(os.fsencode(identity), 32)
        try:
            return self._load_or_compute(f"{name}.hash", partial(digest, file))
        except OSError as error:
            raise EegloomError(f"{file.name} cannot be read ({error.strerror})") from error

    def _read_events_file(
        self,
        path: Path,
        events_file: Path | None,
        settings: PreprocessSettings,
        hashes: dict[Path, str],
    ) -> list[Event]:
        file = events_file or next(find_events_files(path), None)
        if file is None:
            return []
        if is_event_table(file) or not file.is_file():
            return read_event_table(file, settings.events_column)[0]

        def read_with_header() -> str:
            """Put the events on the recording's clock, which takes its header."""
            events = read_recording(path, settings, file).event_sources.events_file()
            return _EVENTS_JSON.dump_json(list(events)).decode()

        key = _hash(
            [_filter_key(path, hashes, [], settings), self._hash_file(file), settings.stage_s]
        )
        return _EVENTS_JSON.validate_json(self._load_or_compute(f"{key}.events", read_with_header))

    def _load_or_compute(self, name: str, compute: Callable[[], str]) -> str:
        """Return the text that is cached under `name`, and compute it first if there is none."""
        file = self._use(name)
        if not file.exists():
            write_file(file, compute())
        return file.read_text(encoding="utf-8")

    def _use(self, name: str) -> Path:
        self._used.add(name)
        return self.folder / name


def _filter_key(
    path: Path, hashes: dict[Path, str], listed: Sequence[Event], settings: PreprocessSettings
) -> str:
    """Hash all that shapes the filtered samples. Of the `listed` events, only gap marks do."""
    gaps = sorted((e.onset_s, e.duration_s, e.codes[0]) for e in listed if marks_a_gap(e))
    return _hash(
        [list(hashes.values()), path.suffix, gaps, settings.dump_sample_settings(), _hash_code()]
    )


def _hash(values: list[Any]) -> str:
    return hash_text(json.dumps(values), 32)


@cache
def _hash_code() -> list[str]:
    package = Path(__file__).parents[2]
    return [digest(package / name, "*.py") for name in _FILTERING_CODE]


def _filter_into(
    folder: Path, path: Path, events_file: Path | None, settings: PreprocessSettings
) -> None:
    recording = read_recording(path, settings, events_file)
    signal = preprocess(recording, settings, folder / "signal.npy")
    signal.require_signal()
    before, after = raw_spectrum(recording), filtered_spectrum(signal, settings)
    np.savez(
        folder / "arrays.npz",
        flagged=signal.flagged,
        fingerprint=fingerprint(signal.samples),
        landmarks=find_landmarks(signal.samples, settings.rate_hz),
        spectra=np.array([before[: HIGHEST_HZ + 1], after[: HIGHEST_HZ + 1]], np.float32),
    )
    # The file of events is left out, since it may change while these samples stay.
    _, annotations, triggers = recording.event_sources
    (folder / "annotations.json").write_bytes(_EVENTS_JSON.dump_json(list(annotations())))
    (folder / "triggers.json").write_bytes(_EVENTS_JSON.dump_json(list(triggers())))
    (folder / "segments.json").write_bytes(_SEGMENTS_JSON.dump_json(signal.segments))
    summary = Summary(
        content=digest(folder / "signal.npy")[:32],
        samples_hash=hash_samples(recording),
        samples=len(signal.samples),
        montage=StoredMontage(
            channels=signal.montage.channels,
            recorded_channels=signal.montage.recorded,
            positions=electrode_positions(recording),
        ),
        dropped=signal.montage.dropped,
        reference=describe_reference(recording, settings),
        warnings=recording_warnings(recording, before, signal, settings),
        simulated=recording.simulated,
    )
    (folder / "summary.json").write_text(summary.model_dump_json(), encoding="utf-8")


def _load(folder: Path, listed: list[Event], source: str, was_cached: bool) -> CachedRecording:
    summary = Summary.model_validate_json((folder / "summary.json").read_bytes())
    segments = _SEGMENTS_JSON.validate_json((folder / "segments.json").read_bytes())
    with np.load(folder / "arrays.npz") as arrays:
        filtered = FilteredRecording(
            summary=summary,
            samples_file=folder / "signal.npy",
            source=source,
            fingerprint=arrays["fingerprint"],
            landmarks=arrays["landmarks"],
            spectra=arrays["spectra"],
            was_cached=was_cached,
        )
        timeline = Timeline(segments, arrays["flagged"])
    sources = EventSources(
        lambda: listed,
        lambda: _EVENTS_JSON.validate_json((folder / "annotations.json").read_bytes()),
        lambda: _EVENTS_JSON.validate_json((folder / "triggers.json").read_bytes()),
    )
    return CachedRecording(filtered, timeline, sources)
