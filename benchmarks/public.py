"""A public set with one of three folds as its test people, run through the whole pipeline."""

import json
import re
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks.studies import init, run
from eegloom.recordings.manifest import Row, write_manifest

_NAME = re.compile(r"subject(\d+)_(?:session)?([12])(?:_recording.*\.csv|\.edf)", re.IGNORECASE)


def with_fold(source: Path, fold: int, folder: Path) -> Path:
    """People are sorted by number and dealt into three folds. `source` is not written to."""
    found = [match for path in sorted(source.iterdir()) if (match := _NAME.fullmatch(path.name))]
    tested = sorted({int(match[1]) for match in found})[fold::3]
    rows = [
        Row(
            path=str(source.resolve() / m[0]),
            subject=str(int(m[1])),
            session=m[2],
            split="test" if int(m[1]) in tested else "",
        )
        for m in found
    ]
    write_manifest(
        folder, [row.model_copy(update={"dataset": source.resolve().name}) for row in rows]
    )
    return folder


def run_fold(
    source: Path, fold: int, scratch: Path, assignments: Sequence[str]
) -> tuple[Path, float]:
    """Return the study's outputs, and the seconds that it took."""
    started = time.monotonic()
    init(scratch / "study", with_fold(source, fold, scratch / "data"), assignments)
    run(scratch / "study", "dvc", "repro")
    return scratch / "study/outputs", time.monotonic() - started


def metrics(outputs: Path, stage: str) -> dict[str, Any]:
    return dict(json.loads((outputs / "metrics" / f"{stage}.json").read_text()))
