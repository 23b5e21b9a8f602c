"""Bringing recordings into a study's data folder. The user's own folder is only read."""

import filecmp
import hashlib
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from eegloom.core.console import progress
from eegloom.core.errors import EegloomError, bulleted
from eegloom.core.storage import atomic
from eegloom.recordings.manifest import MANIFEST, Row, read_manifest, write_manifest


@dataclass(frozen=True)
class Addition:
    """What adding a folder would do. Nothing is written until `apply`."""

    data: Path
    rows: list[Row]
    """The whole manifest afterwards."""
    copies: dict[Path, Path]
    """Each new file's source."""

    def apply(self, copy: Callable[[Path, Path], object] = shutil.copyfile) -> None:
        with progress("Copying", len(self.copies)) as advance:
            for target, source in self.copies.items():
                with atomic(target) as draft:
                    copy(source, draft)
                advance()
        write_manifest(self.data, self.rows)


def plan_addition(folder: Path, data: Path, dataset: str | None = None) -> Addition:
    """The first folder's files go into `data`, and later ones into a subfolder of their name."""
    known = read_manifest(data) if (data / MANIFEST).exists() else []
    given = [row for row in read_manifest(folder) if not row.exclude]
    if missing := [row.path for row in given if not (folder / row.path).is_file()]:
        heading = f"{folder / MANIFEST} lists files that do not exist. Correct or remove:"
        raise EegloomError(bulleted(heading, missing))
    if dataset is None:
        dataset = _likely_dataset(known, given, folder)

    rows, copies, clashes = {row.path: row for row in known}, {}, []
    for row in given:
        source, path = folder / row.path, _inside(row.path)
        if known and not _same(source, data / path):
            path = f"{folder.resolve().name}/{path}"
        if not (data / path).exists():
            copies[data / path] = source
        elif not _same(source, data / path):
            clashes.append(f"{source} and {data / path}")
        named = row.dataset or (rows[path].dataset if path in rows else dataset)
        rows.setdefault(path, row.model_copy(update={"path": path, "dataset": named}))
    if clashes:
        heading = "These files differ, and none was copied. Rename the new files or their folder:"
        raise EegloomError(bulleted(heading, clashes))
    return Addition(data, list(rows.values()), copies)


def _likely_dataset(known: list[Row], given: list[Row], folder: Path) -> str:
    """Taking one person for two would leak across the split, so a known subject stays known."""
    subjects = {row.subject for row in given if not row.dataset}
    sharing = sorted({row.dataset for row in known if row.subject in subjects})
    if len(sharing) > 1:
        raise EegloomError(
            f"{folder} has subjects that several datasets have ({', '.join(map(repr, sharing))}). "
            "Say which it belongs to, or name a new one, with --dataset."
        )
    return sharing[0] if sharing else folder.resolve().name


def _inside(path: str) -> str:
    """A place within the data folder, also for a path that leads out of its own."""
    given = PurePosixPath(path)
    if given.is_absolute() or ".." in given.parts:
        return f"outside/{hashlib.sha256(str(given.parent).encode()).hexdigest()[:8]}/{given.name}"
    return path


def _same(source: Path, target: Path) -> bool:
    return target.is_file() and filecmp.cmp(source, target, shallow=False)
