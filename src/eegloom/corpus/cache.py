"""One recording, preprocessed once. The cache lies outside the outputs, which DVC deletes."""

import hashlib
import json
import shutil
import uuid
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from eegloom.core.arrays import Array
from eegloom.core.digest import digest
from eegloom.core.errors import EegloomError
from eegloom.core.section import Section
from eegloom.core.storage import atomic_write
from eegloom.corpus.duplicates import fingerprint
from eegloom.corpus.inspection import about_classes, warnings_about
from eegloom.corpus.settings import PreprocessSettings
from eegloom.corpus.signal import preprocess
from eegloom.corpus.spectrum import EXCERPT_S, HIGHEST_HZ, power_spectrum, raw_spectrum
from eegloom.corpus.store import window_table
from eegloom.corpus.windows import strided_windows, trial_windows
from eegloom.recordings.companions import recording_files
from eegloom.recordings.events import find_trials
from eegloom.recordings.read import read_recording


class Facts(Section):
    content: str
    """A hash of the preprocessed samples."""
    samples: int
    channels: tuple[str, ...]
    recorded_channels: tuple[str, ...]
    dropped: dict[str, str]
    classes: tuple[str, ...]
    trials: dict[str, int]
    """Of each class, counting those that crossed a gap or an end and have no window."""
    warnings: list[str]
    simulated: bool


@dataclass(frozen=True)
class Prepared:
    folder: Path
    facts: Facts
    table: Array
    fingerprint: Array
    spectra: Array
    """(before and after, hertz)"""
    source: str
    """A hash of the file that holds the samples."""
    cache_names: frozenset[str]
    was_cached: bool

    @property
    def signal_file(self) -> Path:
        return self.folder / "signal.npy"


def prepare(
    path: Path, events: Path | None, settings: PreprocessSettings, cache_folder: Path
) -> Prepared:
    """Preprocess `path`, unless the same content has met the same settings and code before."""
    files = {f: _content(f, cache_folder) for f in recording_files(path, events) if f.exists()}
    memos = dict(files.values())
    made_from = [list(memos.values()), path.suffix, settings.model_dump(mode="json"), _code()]
    folder = cache_folder / hashlib.sha256(json.dumps(made_from).encode()).hexdigest()[:32]
    if not (was_cached := folder.is_dir()):
        draft = cache_folder / f"draft-{uuid.uuid4().hex}"
        draft.mkdir(parents=True)
        try:
            _process(path, events, settings, draft)
            if not folder.exists():  # A copy of the file may have got there first.
                draft.rename(folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    facts = Facts.model_validate_json((folder / "facts.json").read_bytes())
    with np.load(folder / "arrays.npz") as arrays:
        return Prepared(
            folder,
            facts,
            source=files[max(files, key=lambda file: file.stat().st_size)][1][:32],
            cache_names=frozenset([folder.name, *memos]),
            was_cached=was_cached,
            **arrays,
        )


def prune(cache_folder: Path, used: Collection[str]) -> None:
    for path in cache_folder.iterdir():
        if path.name not in used:
            shutil.rmtree(path) if path.is_dir() else path.unlink()


def _process(path: Path, events: Path | None, settings: PreprocessSettings, folder: Path) -> None:
    recording = read_recording(path, settings, events)
    signal = preprocess(recording, settings, folder / "signal.npy")
    windows, before = strided_windows(signal, settings), raw_spectrum(recording)
    found = find_trials(recording.event_sources, settings.events) if settings.events else []
    warnings = warnings_about(recording, before, signal, windows, settings)
    warnings += about_classes(recording, found, settings)
    classes = tuple(sorted({name for _, name in found}))
    middle = int(windows.offsets[len(windows) // 2])
    excerpt = signal.samples[middle : middle + EXCERPT_S * settings.rate_hz].T.astype(float)
    after = power_spectrum(excerpt * settings.scale_uv, settings.rate_hz)
    np.savez(
        folder / "arrays.npz",
        table=window_table(windows, trial_windows(signal, settings, found), classes, settings),
        fingerprint=fingerprint(signal.samples),
        spectra=np.array([own[: HIGHEST_HZ + 1] for own in (before, after)], np.float32),
    )
    facts = Facts(
        content=digest(folder / "signal.npy")[:32],
        samples=len(signal.samples),
        channels=signal.montage.channels,
        recorded_channels=signal.montage.recorded,
        dropped=signal.montage.dropped,
        classes=classes,
        trials=Counter(name for _, name in found),
        warnings=warnings,
        simulated=recording.simulated,
    )
    (folder / "facts.json").write_text(facts.model_dump_json(), encoding="utf-8")


def _content(file: Path, cache_folder: Path) -> tuple[str, str]:
    """A memo's name, and the file's hash. An archive is not read again while it looks untouched."""
    status = file.stat()
    looks = f"{file.resolve()}:{status.st_size}:{status.st_mtime_ns}:{status.st_ino}"
    memo = cache_folder / f"{hashlib.sha256(looks.encode(errors='replace')).hexdigest()[:32]}.hash"
    if not memo.exists():
        try:
            content = digest(file)
        except OSError as error:
            raise EegloomError(f"{file.name} cannot be read ({error.strerror})") from error
        with atomic_write(memo) as draft:
            draft.write_text(content)
    return memo.name, memo.read_text()


@cache
def _code() -> list[str]:
    return [digest(Path(__file__).parents[1] / part, "*.py") for part in ("recordings", "corpus")]
