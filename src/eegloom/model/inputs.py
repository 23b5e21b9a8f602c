"""The recordings that a command is given, as files and as folders."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from eegloom.core.console import log, progress
from eegloom.core.errors import EegloomError, bullet_list, suggest_spelling
from eegloom.corpus.store import EVENT
from eegloom.model.bundle import Model
from eegloom.model.gallery import Gallery
from eegloom.model.results import is_result
from eegloom.recordings.folders import (
    find_dataset_root,
    guess_row,
    is_folder_format,
    list_recordings,
    row_from_pattern,
)
from eegloom.recordings.manifest import Row, column_names


@dataclass(frozen=True)
class Input:
    path: Path
    stem: Path
    """Its result's place in the output folder, with no ending."""
    row: Row | None = None
    """What its folder says of it."""
    events: Path | None = None
    guessed: bool = False
    """The row comes from the file's name alone."""

    @property
    def name(self) -> str:
        return str(self.path.resolve())


def inputs_of(paths: Sequence[Path], pattern: str | None = None) -> list[Input]:
    """Each once. A folder is read as `init` reads it, and keeps its subfolders."""
    found: dict[str, Input] = {}
    listed_in = cache(_listed_in)
    for path in paths:
        if path.is_dir() and not is_folder_format(path.name):
            rows, guessed = list_recordings(path, pattern)
            own = [_listed(path, row, guessed) for row in rows if not row.exclude]
        else:
            row = row_from_pattern(path, pattern) if pattern else guess_row(path)
            own = [Input(path, Path(path.stem), row, guessed=bool(row and not pattern))]
        for given in own:
            root = find_dataset_root(path) if given.guessed or not given.row else None
            if root and (known := listed_in(root).get(given.name)):
                given = replace(known, path=given.path, stem=given.stem)
            found[given.name] = given
    return list(found.values())


def refuse_clashes(inputs: Sequence[Input], out: Path, ending: str, array: str) -> None:
    if out.is_file() or (out.suffix in (".npz", ".csv", ".parquet") and not out.exists()):
        raise EegloomError(
            f"--out {out} names a file, but takes a folder, which gets a file for each recording."
        )
    stems = Counter(str(given.stem).casefold() for given in inputs)
    if clashing := [str(given.path) for given in inputs if stems[str(given.stem).casefold()] > 1]:
        heading = "These files would overwrite each other's results. Give each its own --out:"
        raise EegloomError(bullet_list(heading, clashing))
    results = (out / f"{given.stem}{ending}" for given in inputs)
    if lost := [str(path) for path in results if path.exists() and not is_result(path, array)]:
        raise EegloomError(bullet_list("Results would overwrite these. Name another --out:", lost))


def each(inputs: Sequence[Input], work: Callable[[Input], object]) -> list[str]:
    """A file that cannot be used stops no other. Return what was wrong with each such file."""
    problems = []
    with progress("Files", len(inputs), shown=len(inputs) > 1) as advance:
        for given in inputs:
            try:
                work(given)
            except EegloomError as error:
                problems.append(str(error))
            advance()
    return problems


def suited(model: Model, given: Input, dataset: str | None, changes: dict[str, object]) -> Model:
    """With the settings of the recording's dataset, the classes of its events, and `changes`."""
    if given.row and given.row.event_classes:
        changes = {"events": given.row.event_classes} | changes
    if dataset is None and given.row and given.row.dataset in model.config.preprocess.datasets:
        dataset = given.row.dataset
    return model.with_settings(dataset=dataset, **changes) if dataset or changes else model


def enrol(gallery: Gallery, model: Model, given: Input, column: str, name: str | None) -> None:
    """Under `name`, else under its value in `column`. Trials go under their own classes."""
    if column == EVENT and not name:
        gallery.add(given.name, model.embed(given.path, events=given.events or True))
        return
    label = name or (given.row.label(column) if given.row else "")
    if not label and given.row and not given.guessed:
        columns = column_names([given.row])
        raise EegloomError(
            f"{given.path} has no value of '{column}'. {suggest_spelling(column, columns)}"
        )
    if not label:
        log.warning(
            "%s gets no new label: nothing says its %s. recordings.csv, --pattern or --name can.",
            *(given.path, column),
        )
    gallery.add(given.name, model.embed(given.path), label)


def _listed_in(folder: Path) -> dict[str, Input]:
    """By name. The user asked only for a part of it, so its mistakes stop nothing."""
    try:
        rows = list_recordings(folder)[0]
    except (EegloomError, OSError):
        return {}
    return {given.name: given for given in (_listed(folder, row, False) for row in rows)}


def _listed(folder: Path, row: Row, guessed: bool) -> Input:
    path = Path(row.path)
    inside = not path.is_absolute() and ".." not in path.parts
    events = folder / row.events_file if row.events_file else None
    return Input(
        folder / path, (path.parent if inside else Path()) / path.stem, row, events, guessed
    )
