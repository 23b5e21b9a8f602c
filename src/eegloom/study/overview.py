"""What a user is shown before recordings go into a study: the splits, and the disk space."""

import math
import shutil
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from rich.filesize import decimal

from eegloom.core.console import log
from eegloom.core.errors import EegloomError, format_count, prefix_errors
from eegloom.corpus.splitting.assignment import assign_splits, keep_people_whole, with_splits
from eegloom.corpus.splitting.label_gaps import explain_label_gap
from eegloom.corpus.store import EVENT
from eegloom.preprocessing.settings import PreprocessSettings
from eegloom.recordings.companions import recording_files
from eegloom.recordings.listing.manifest import SPLITS, Row
from eegloom.recordings.read import read_recording
from eegloom.study.checks import check_later_stages
from eegloom.study.settings import Settings

_SAMPLED_FILES = 5


def show_splits(rows: Sequence[Row], settings: Settings, splits_file: Path) -> None:
    """Assign new people to splits in `splits_file`, and say how many each split has."""
    check_later_stages(rows, settings, has_modules=False)
    included = [row for row in rows if not row.exclude]
    label = settings.label
    split_settings = keep_people_whole(included, settings.split, label)
    by = split_settings.by
    splits = assign_splits(included, split_settings, splits_file, label, may_move=False)
    if label.column != EVENT:  # Events are not known until the files are read.
        assigned = with_splits(included, splits, by)
        if gap := explain_label_gap(included, assigned, split_settings, label):
            # More recordings may follow, and cross-validation makes its own splits.
            log.warning("%s Until then, `dvc repro` cannot train an embedder.", gap)
    for dataset in sorted({row.dataset for row in rows}):
        dataset_rows = [row for row in included if row.dataset == dataset]
        counts = Counter(split for unit, split in splits.items() if unit.dataset == dataset)
        log.info(
            "%s: %s of %s. Held out by %s: %s.",
            dataset or "The data",
            format_count(len(dataset_rows), "recording"),
            format_count(len({row.subject for row in dataset_rows}), "person", "people"),
            by,
            ", ".join(f"{counts[split]} in {split}" for split in SPLITS),
        )


def check_lone_files(folder: Path, rows: Sequence[Row], settings: Settings) -> None:
    """Read files that are too few to split, since each may be a table of several people."""
    for row in rows if len(rows) < len(SPLITS) else []:
        with prefix_errors(row.path):
            read_recording(folder / row.path, settings.preprocess.for_dataset(row.dataset))


def show_space(
    folder: Path, rows: Sequence[Row], settings: Settings, study: Path, *, copied_bytes: int
) -> None:
    """Say how much disk space the study will need, with a warning if there is too little."""
    included = [row for row in rows if not row.exclude]
    corpus_bytes = _estimate_corpus_bytes(folder, included, settings.preprocess)
    needed = 2 * (copied_bytes + corpus_bytes)  # DVC keeps a second copy of both in its cache.
    free = shutil.disk_usage(study).free
    message = (
        f"Disk space: {decimal(copied_bytes)} of recordings to copy, and a corpus of about "
        f"{decimal(corpus_bytes)}. With DVC's cache that is up to {decimal(needed)}, and "
        f"{decimal(free)} is free."
    )
    if needed > free:
        log.warning("%s Consider --in-place, and preprocess.store_as=float16.", message)
    else:
        log.info(message)


def _estimate_corpus_bytes(
    folder: Path, rows: Sequence[Row], preprocess: PreprocessSettings
) -> int:
    """Read a few files, and assume that the others grow or shrink by the same factor."""
    file_bytes = [
        sum(file.stat().st_size for file in recording_files(folder / row.path) if file.exists())
        for row in rows
    ]
    bytes_in = bytes_out = 0.0
    for index in range(0, len(rows), math.ceil(len(rows) / _SAMPLED_FILES) or 1):
        settings = preprocess.for_dataset(rows[index].dataset)
        try:
            recording = read_recording(folder / rows[index].path, settings)
        except EegloomError:
            continue  # The first stage names every bad file at once.
        seconds = sum(segment.duration_s for segment in recording.segments)
        samples = seconds * settings.rate_hz * len(recording.montage.channels)
        bytes_in += file_bytes[index]
        bytes_out += samples * np.dtype(settings.store_as).itemsize
    return round(sum(file_bytes) * bytes_out / bytes_in) if bytes_in else 0
