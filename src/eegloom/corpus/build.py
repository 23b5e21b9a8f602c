"""The preprocess stage: from a folder of recordings to a corpus for each split."""

import hashlib
import io
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from eegloom.core.arrays import Array
from eegloom.core.console import log, progress
from eegloom.core.errors import EegloomError, bulleted
from eegloom.corpus.settings import DataSettings, PreprocessSettings, SplitSettings
from eegloom.corpus.splits import assign_splits, check_sizes
from eegloom.corpus.store import Corpus, Entry, Index, window_table, write_index
from eegloom.corpus.windows import cut_windows
from eegloom.recordings.channels import Montage
from eegloom.recordings.manifest import SPLITS, Row, Split, read_manifest
from eegloom.recordings.read import read_recording


@dataclass(frozen=True)
class _Done:
    entry: Entry
    table: Array
    montage: Montage


def build_corpus(
    data: DataSettings,
    preprocess: PreprocessSettings,
    split: SplitSettings,
    *,
    ledger: Path,
    folder: Path,
    workers: int = 1,
) -> dict[Split, Corpus]:
    """Write `folder`/train, /validation and /test, so that a stage can depend on some only."""
    rows = [row for row in read_manifest(Path(data.path)) if not row.exclude]
    splits = assign_splits(rows, split, ledger)

    def attempt(row: Row) -> _Done | str:
        try:
            return _process(Path(data.path), row, preprocess, folder / splits[row.person])
        except EegloomError as error:
            return f"{row.path}: {error}."

    results = []
    with ThreadPoolExecutor(workers) as pool, progress("Preprocessing", len(rows)) as advance:
        for result in pool.map(attempt, rows):
            results.append(result)
            advance()
    done = [result for result in results if isinstance(result, _Done)]
    _report_unreadable([result for result in results if isinstance(result, str)], data)
    _refuse_duplicates(done)
    _report_quality(done)
    check_sizes(Counter(splits[person] for person in {d.entry.row.person for d in done}))

    for name in SPLITS:
        own = [d for d in done if splits[d.entry.row.person] == name]
        index = Index(preprocess=preprocess, entries=[d.entry for d in own])
        write_index(folder / name, index, [d.table for d in own])
    return {name: Corpus.open(folder / name) for name in SPLITS}


def summarize(corpus: Corpus) -> dict[str, float]:
    return {
        "people": len({entry.row.person for entry in corpus.entries}),
        "recordings": len(corpus.entries),
        "hours": len(corpus) * corpus.settings.window_s / 3600,
        "windows": len(corpus),
        "clean_windows": int(corpus.clean.sum()),
        "usable_windows": len(corpus.usable()),
    }


def _process(source: Path, row: Row, settings: PreprocessSettings, folder: Path) -> _Done:
    recording = read_recording(source / row.path, settings.unit)
    windows = cut_windows(recording, settings)
    montage = recording.montage
    # Time first, so that a window is one stretch of the file.
    content = io.BytesIO()
    np.save(content, windows.signals.swapaxes(1, 2).reshape(-1, len(montage.channels)))
    name = f"{hashlib.sha256(content.getbuffer()).hexdigest()[:32]}.npy"
    (folder / "signals").mkdir(parents=True, exist_ok=True)
    (folder / "signals" / name).write_bytes(content.getbuffer())
    entry = Entry(
        row=row,
        file=name,
        channels=montage.channels,
        recorded_channels=montage.recorded,
        simulated=recording.simulated,
    )
    return _Done(entry, window_table(windows, settings), montage)


def _report_unreadable(problems: list[str], data: DataSettings) -> None:
    if not problems:
        return
    message = bulleted(
        f"{len(problems)} of the recordings in {data.path} cannot be used:", problems
    )
    if not data.skip_unreadable:
        raise EegloomError(f"{message}\nFix them, or set data.skip_unreadable to true.")
    log.warning(message)


def _refuse_duplicates(done: list[_Done]) -> None:
    paths: dict[str, list[str]] = {}
    for result in done:
        paths.setdefault(result.entry.file, []).append(result.entry.row.path)
    if copies := [" and ".join(same) for same in paths.values() if len(same) > 1]:
        heading = "These files hold the same samples, which would leak between people or splits:"
        raise EegloomError(f"{bulleted(heading, copies)}\nKeep one of each in recordings.csv.")


def _report_quality(done: list[_Done]) -> None:
    dropped = Counter(pair for result in done for pair in result.montage.dropped.items())
    for (label, reason), count in dropped.items():
        log.info("Left out channel %s in %d recordings: %s.", label, count, reason)
    if unnamed := [d.entry.row.path for d in done if not d.montage.standard]:
        log.warning(bulleted("No standard electrode names; channels keep their own in:", unnamed))
    if noisy := [d.entry.row.path for d in done if d.table["flagged"].all()]:
        log.warning(bulleted("Every window has a flat, missing or too large channel in:", noisy))
