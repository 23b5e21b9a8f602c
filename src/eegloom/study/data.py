"""Bringing recordings into a study's data folder. The user's own folder is only read."""

import filecmp
import os
import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from eegloom.core.console import log, progress
from eegloom.core.errors import EegloomError, bullet_list
from eegloom.core.storage import atomic_write
from eegloom.recordings.companions import recording_files
from eegloom.recordings.manifest import MANIFEST, Row, read_manifest, write_manifest


@dataclass(frozen=True)
class Addition:
    """What adding a folder would do. Nothing is written until `apply`."""

    data: Path
    rows: list[Row]
    """The whole manifest afterwards."""
    copies: dict[Path, Path]
    """Each new file's source."""

    @property
    def bytes(self) -> int:
        return sum(source.stat().st_size for source in self.copies.values())

    def apply(self, copy: Callable[[Path, Path], object] = shutil.copyfile) -> None:
        with progress("Copying", len(self.copies)) as advance:
            for target, source in self.copies.items():
                with atomic_write(target) as draft:
                    copy(source, draft)
                advance()
        write_manifest(self.data, self.rows)


def plan_addition(
    folder: Path, given: list[Row], data: Path, dataset: str | None = None
) -> Addition:
    """The first folder's files go into `data`, and later ones into a subfolder of their name."""
    known = read_manifest(data) if (data / MANIFEST).exists() else []
    given = [row for row in given if not row.exclude]
    listed = (path for row in given for path in (row.path, row.events_file) if path)
    if missing := [path for path in listed if not (folder / path).exists()]:
        heading = f"{folder / MANIFEST} lists files that do not exist. Correct or remove:"
        raise EegloomError(bullet_list(heading, missing))
    if dataset is None:
        dataset = _likely_dataset(known, given, folder)

    # A folder that the study began with, and that has grown, keeps its place.
    began_here = not known or any(_same(folder / r.path, data / _inside(r.path)) for r in given)
    prefix = "" if began_here else f"{folder.resolve().name}/"

    def place(path: str | Path) -> str:
        return prefix + _inside(os.path.relpath(folder / path, folder))

    rows, copies, clashes, differing = {row.path: row for row in known}, {}, [], []
    for row in given:
        events = folder / row.events_file if row.events_file else None
        for source in recording_files(folder / row.path, events):
            target = data / place(source.absolute())
            if not target.exists():
                copies[target] = source
            elif not _same(source, target):
                clashes.append(f"{source} and {target}")
        new = row.moved(place).model_copy(update={"dataset": row.dataset or dataset})
        if rows.setdefault(new.path, new) != new:
            differing.append(new.path)
    if clashes:
        heading = "These files differ, and none was copied. Rename the new files or their folder:"
        raise EegloomError(bullet_list(heading, clashes))
    if differing:
        heading = f"The study keeps its own rows for these. To change them, edit {data / MANIFEST}:"
        log.warning(bullet_list(heading, differing))
    _warn_of_namesakes(known, given)
    return Addition(data, list(rows.values()), copies)


def _warn_of_namesakes(known: list[Row], given: list[Row]) -> None:
    def plain(subject: str) -> str:
        return re.sub(r"^(subject|subj|sub|s|p)?[-_ ]?0*(?=\d)", "", subject.casefold())

    subjects = {row.subject for row in known}
    spellings = {plain(subject): subject for subject in sorted(subjects)}
    new = sorted({row.subject for row in given} - subjects)
    if pairs := [f"{s} and {spellings[plain(s)]}" for s in new if plain(s) in spellings]:
        heading = "These count as different people. If they are not, they leak across the split:"
        log.warning(bullet_list(heading, pairs))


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
    return "/".join("outside" if part == ".." else part for part in Path(path).parts if part != "/")


def _same(source: Path, target: Path) -> bool:
    return source.is_file() and target.is_file() and filecmp.cmp(source, target, shallow=False)
