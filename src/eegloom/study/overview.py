"""What a user is shown before recordings go into a study: the splits, and the disk space."""

import shutil
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from rich.filesize import decimal

from eegloom.core.console import log
from eegloom.core.errors import EegloomError, format_count
from eegloom.corpus.splits import assign_splits, unit_of
from eegloom.corpus.store import EVENT
from eegloom.recordings.companions import recording_files
from eegloom.recordings.manifest import SPLITS, Row
from eegloom.recordings.read import read_recording
from eegloom.study.checks import check_later_stages
from eegloom.study.settings import Settings

_SAMPLE = 5


def show_splits(rows: Sequence[Row], settings: Settings, ledger: Path) -> None:
    check_later_stages(rows, settings)
    label = settings.embedder.label
    by, splits = settings.split.by, assign_splits(rows, settings.split, ledger, may_move=False)
    for split in SPLITS if label != EVENT else ():
        own = [row for row in rows if not row.exclude and splits[unit_of(row, by)] == split]
        if len({row.label(label) for row in own} - {""}) < 2:
            log.warning(
                "The %s split has fewer than 2 values of '%s' (embedder.label), so it cannot be "
                "scored. The split column of recordings.csv can move people.",
                split,
                label,
            )
    for dataset in sorted({row.dataset for row in rows}):
        own = [row for row in rows if row.dataset == dataset and not row.exclude]
        counts = Counter(split for unit, split in splits.items() if unit.dataset == dataset)
        log.info(
            "%s: %s of %s. Held out by %s: %s.",
            dataset or "The data",
            format_count(len(own), "recording"),
            format_count(len({row.subject for row in own}), "person", "people"),
            by,
            ", ".join(f"{counts[split]} in {split}" for split in SPLITS),
        )


def show_space(
    folder: Path, rows: Sequence[Row], settings: Settings, study: Path, *, copied_bytes: int
) -> None:
    """The corpus is estimated from a few files. DVC keeps a second copy of both in its cache."""
    rows = [row for row in rows if not row.exclude]
    sizes = [
        sum(f.stat().st_size for f in recording_files(folder / r.path) if f.exists()) for r in rows
    ]
    stored = made = 0.0
    for number in range(0, len(rows), -(-len(rows) // _SAMPLE)):
        own = settings.preprocess.for_dataset(rows[number].dataset)
        with suppress(EegloomError):  # The first stage names every bad file at once.
            recording = read_recording(folder / rows[number].path, own)
            samples = sum(segment.duration_s for segment in recording.segments) * own.rate_hz
            made += (
                samples * len(recording.montage.channels) * (4 if own.store_as == "float32" else 2)
            )
            stored += sizes[number]
    corpus_bytes = round(sum(sizes) * made / stored) if stored else 0
    needed, free = 2 * (copied_bytes + corpus_bytes), shutil.disk_usage(study).free
    (log.warning if needed > free else log.info)(
        "Disk space: %s of recordings to copy, and a corpus of about %s. With DVC's cache that is "
        "up to %s, and %s is free.%s",
        *map(decimal, (copied_bytes, corpus_bytes, needed, free)),
        " Consider --in-place, and preprocess.store_as=float16." * (needed > free),
    )
