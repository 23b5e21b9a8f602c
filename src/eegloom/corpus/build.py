"""The preprocess stage: from a folder of recordings to a corpus for each split."""

import os
import shutil
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby, islice
from pathlib import Path

from eegloom.core.console import log, progress
from eegloom.core.errors import EegloomError, bullet_list, suggest_spelling
from eegloom.corpus.cache import Prepared, prepare, prune
from eegloom.corpus.duplicates import same_samples
from eegloom.corpus.filtering import BOTH_MAINS_HZ
from eegloom.corpus.settings import DataSettings, PreprocessSettings, SplitSettings
from eegloom.corpus.spectrum import mains_of, raw_spectrum
from eegloom.corpus.splits import assign_splits, check_sizes, unit_of
from eegloom.corpus.store import Corpus, Entry, Index, write_index
from eegloom.recordings.folders import list_recordings
from eegloom.recordings.manifest import SPLITS, Row, Split
from eegloom.recordings.read import read_recording

_MAINS_SAMPLE = 6


@dataclass(frozen=True)
class Included:
    row: Row
    split: Split
    prepared: Prepared


@dataclass(frozen=True)
class Build:
    corpora: dict[Split, Corpus]
    included: list[Included]
    skipped: dict[str, str]
    """Each unusable file's cause."""


def build_corpus(
    data: DataSettings,
    settings: PreprocessSettings,
    split: SplitSettings,
    *,
    ledger: Path,
    folder: Path,
    cache: Path,
    workers: int = 1,
) -> Build:
    """Write `folder`/train, /validation and /test, so that a stage can depend on some only."""
    source = Path(data.path)
    rows = [row for row in list_recordings(source, data.pattern)[0] if not row.exclude]
    units = assign_splits(rows, split, ledger)
    splits = {row.path: units[unit_of(row, split.by)] for row in rows}
    settings = _resolved(
        settings, source, rows, [row for row in rows if splits[row.path] == "train"]
    )

    def attempt(row: Row) -> Prepared | str:
        own = settings.for_dataset(row.dataset)
        own = own.model_copy(update={"events": row.event_classes or own.events})
        try:
            return prepare(
                source / row.path, source / row.events_file if row.events_file else None, own, cache
            )
        except EegloomError as error:
            return str(error)

    included, skipped = [], {}
    with ThreadPoolExecutor(workers) as pool, progress("Preprocessing", len(rows)) as advance:
        for row, result in zip(rows, pool.map(attempt, rows), strict=True):
            if isinstance(result, str):
                skipped[row.path] = result
            else:
                included.append(Included(row, splits[row.path], result))
            advance()
    _report_unreadable(skipped, data)
    _refuse_duplicates(included)
    check_sizes(
        Counter(units[unit] for unit in {unit_of(i.row, split.by) for i in included}), split.by
    )
    cached = sum(item.prepared.was_cached for item in included)
    log.info(
        "Preprocessed %d recordings, and took %d from the cache.", len(included) - cached, cached
    )

    for name in SPLITS:
        _write_split(
            folder / name, [item for item in included if item.split == name], settings, split.by
        )
    prune(cache, {name for item in included for name in item.prepared.cache_names})
    return Build({name: Corpus.open(folder / name) for name in SPLITS}, included, skipped)


def _resolved(
    settings: PreprocessSettings, source: Path, rows: Sequence[Row], training: Sequence[Row]
) -> PreprocessSettings:
    """What a model needs to repeat the steps: the mains as numbers, and a lone dataset's values."""
    datasets = {row.dataset for row in rows}
    for name in settings.datasets.keys() - datasets:
        raise EegloomError(
            f"preprocess.datasets names '{name}', which no recording has. "
            f"{suggest_spelling(name, datasets)}"
        )
    if len(datasets) == 1:
        settings = settings.for_dataset(*datasets)
    if settings.mains_hz != "auto":
        return settings
    # One filter for all: a notch that varied by recording would tell people apart by itself.
    mains_hz: set[float] = set()
    for name, own in groupby(
        sorted(training, key=lambda row: row.dataset), lambda row: row.dataset
    ):
        for row in islice(own, _MAINS_SAMPLE):
            with suppress(EegloomError):  # It is named with the others.
                recording = read_recording(source / row.path, settings.for_dataset(name))
                mains_hz |= mains_of(recording, raw_spectrum(recording))
    return settings.model_copy(update={"mains_hz": tuple(sorted(mains_hz or BOTH_MAINS_HZ))})


def _write_split(
    folder: Path, items: list[Included], settings: PreprocessSettings, by: str
) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "signals").mkdir(parents=True)
    entries = []
    for item in items:
        facts = item.prepared.facts
        shared = facts.model_dump(include={"channels", "recorded_channels", "classes", "simulated"})
        entries.append(
            Entry(row=item.row, file=f"{facts.content}.npy", source=item.prepared.source, **shared)
        )
        try:
            os.link(item.prepared.signal_file, folder / "signals" / entries[-1].file)
        except OSError:
            shutil.copyfile(item.prepared.signal_file, folder / "signals" / entries[-1].file)
    index = Index(preprocess=settings, held_out=by, entries=entries)
    write_index(folder, index, [item.prepared.table for item in items])


def _report_unreadable(skipped: dict[str, str], data: DataSettings) -> None:
    if not skipped:
        return
    heading = f"{len(skipped)} of the recordings in {data.path} cannot be used:"
    message = bullet_list(heading, (f"{path}: {cause}." for path, cause in skipped.items()))
    if not data.skip_unreadable:
        raise EegloomError(f"{message}\nFix them, or set data.skip_unreadable to true.")
    log.warning(message)


def _refuse_duplicates(items: list[Included]) -> None:
    pairs = same_samples(
        [i.prepared.fingerprint for i in items], [i.prepared.facts.samples for i in items]
    )
    if copies := [f"{items[a].row.path} and {items[b].row.path}" for a, b in pairs]:
        heading = "These files hold the same samples, which would leak between people or splits:"
        raise EegloomError(f"{bullet_list(heading, copies)}\nKeep one of each in recordings.csv.")
