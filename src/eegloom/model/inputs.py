"""Find the recordings that a command was given, and apply a model to them one by one."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from eegloom.core.console import log, progress
from eegloom.core.errors import EegloomError, bullet_list, suggest_spelling
from eegloom.corpus.provenance import file_provenance
from eegloom.corpus.store import EVENT
from eegloom.model.bundle import Model
from eegloom.model.galleries.gallery import Gallery
from eegloom.model.result_files import WouldOverwriteError
from eegloom.recordings.listing.doubts import find_doubt
from eegloom.recordings.listing.folders import (
    check_guess,
    find_dataset_root,
    is_folder_format,
    list_files,
    row_from_pattern,
)
from eegloom.recordings.listing.guess import guess_from_name, guess_row
from eegloom.recordings.listing.manifest import Row, column_names
from eegloom.recordings.listing.people import Joined, join_people
from eegloom.recordings.listing.people_table import find_people_tables


@dataclass(frozen=True)
class InputFile:
    """One recording that a command works on, with whatever is known about it."""

    path: Path
    output_stem: Path
    """The path of its result inside the output folder, without an extension."""
    row: Row | None = None
    """Its subject, dataset and labels, from a recordings.csv, a BIDS tree or its file name."""
    events_file: Path | None = None
    """The separate file of events that `row` names, if there is one."""
    row_is_guess: bool = False
    """Whether `row` was guessed from the file's name, with no pattern to go by."""

    @property
    def absolute_path(self) -> str:
        """The resolved path, which is the recording's name in a gallery."""
        return str(self.path.resolve())


def find_inputs(
    paths: Sequence[Path],
    pattern: str | None = None,
    table: Path | None = None,
    *,
    report: bool = False,
) -> list[InputFile]:
    """Return each recording in the files and folders `paths` once, in order.

    A folder is read as `eegloom init` reads it, and its results keep its subfolders. A recording
    that is named on its own still gets its labels from a recordings.csv or BIDS tree above it.
    True labels come from the table of people `table`, or else from any beside the files. With
    `report`, the rows and the people that do not match are named.
    """
    inputs: dict[str, InputFile] = {}
    index_dataset = cache(_index_dataset)
    for path in paths:
        for file in _list_inputs(path, pattern):
            if file.row is None or file.row_is_guess:
                root = find_dataset_root(path)
                listed = index_dataset(root).get(file.absolute_path) if root else None
                if listed:
                    file = replace(listed, path=file.path, output_stem=file.output_stem)
            inputs[file.absolute_path] = file
    return _label_inputs(list(inputs.values()), paths, table, report=report)


def check_output_paths(inputs: Sequence[InputFile], out: Path) -> None:
    """Refuse an `out` that is no folder, or in which results would overwrite each other."""
    if out.is_file() or (out.suffix in (".npz", ".csv", ".parquet") and not out.exists()):
        raise EegloomError(
            f"--out {out} names a file, but takes a folder, which gets a file for each recording."
        )
    # Some file systems ignore case.
    counts = Counter(str(file.output_stem).casefold() for file in inputs)
    clashing = [str(file.path) for file in inputs if counts[str(file.output_stem).casefold()] > 1]
    if clashing:
        heading = "These files would overwrite each other's results. Give each its own --out:"
        raise EegloomError(bullet_list(heading, clashing))


def process_inputs(inputs: Sequence[InputFile], process: Callable[[InputFile], None]) -> list[str]:
    """Call `process` on every file, and return the error message of each one that failed.

    It stops at a result that would overwrite another, as the rest are then likely to as well.
    """
    problems = []
    with progress("Files", len(inputs), shown=len(inputs) > 1) as advance:
        for file in inputs:
            try:
                process(file)
            except WouldOverwriteError:
                raise
            except EegloomError as error:
                problems.append(str(error))
            advance()
    return problems


def configure_for_file(
    model: Model, file: InputFile, dataset: str | None, changes: dict[str, object]
) -> Model:
    """Return the model with the preprocess settings that `file` needs.

    The file's row supplies its dataset and the classes of its events. `dataset` and `changes`
    come from the command line, and win over the row.
    """
    if file.row and file.row.event_classes:
        changes = {"events": file.row.event_classes} | changes
    if dataset is None and file.row and file.row.dataset in model.config.preprocess.datasets:
        dataset = file.row.dataset
    if dataset or changes:
        return model.with_settings(dataset=dataset, **changes)
    return model


def was_developed_on(model: Model, file: InputFile) -> bool:
    """Return whether training or calibration read this recording, under any name or header."""
    hashes = file_provenance(file.path, model.config.preprocess, file.events_file).developed_on
    return not set(hashes).isdisjoint(model.provenance.developed_on)


def enroll_file(
    gallery: Gallery, model: Model, file: InputFile, column: str, name: str | None
) -> None:
    """Add a recording to the gallery, labelled with `name` or else with its value in `column`.

    With the column of events and no `name`, each trial is enrolled under its own class.
    """
    if column == EVENT and not name:
        gallery.add(file.absolute_path, model.embed(file.path, events=file.events_file or True))
        return
    label = name or (file.row.label(column) if file.row else "")
    if not label and file.row and not file.row_is_guess:
        columns = column_names([file.row])
        raise EegloomError(
            f"{file.path} has no value of '{column}'. {suggest_spelling(column, columns)}"
        )
    if not label:
        log.warning(
            "%s gets no new label: nothing says its %s. recordings.csv, --pattern or --name can.",
            file.path,
            column,
        )
    gallery.add(file.absolute_path, model.embed(file.path), label)


def _list_inputs(path: Path, pattern: str | None) -> list[InputFile]:
    """Return the recordings in a folder, or the one recording that `path` is."""
    if path.is_dir() and not is_folder_format(path.name):
        rows, are_guesses = list_files(path, pattern)
        return [_input_from_row(path, row, are_guesses) for row in rows if not row.exclude]
    if pattern:
        return [InputFile(path, Path(path.stem), row_from_pattern(path, pattern))]
    guess = guess_row(path)
    return [InputFile(path, Path(path.stem), guess, row_is_guess=guess is not None)]


def _index_dataset(root: Path) -> dict[str, InputFile]:
    """Return the recordings of a dataset by absolute path, or none if it cannot be listed.

    The user asked for only some of its files, so a mistake elsewhere in it is no error.
    """
    try:
        rows, _ = list_files(root)
    except (EegloomError, OSError):
        return {}
    files = [_input_from_row(root, row, row_is_guess=False) for row in rows]
    return {file.absolute_path: file for file in files}


def _input_from_row(folder: Path, row: Row, row_is_guess: bool) -> InputFile:
    path = Path(row.path)
    is_inside_folder = not path.is_absolute() and ".." not in path.parts
    output_stem = path.parent / path.stem if is_inside_folder else Path(path.stem)
    events_file = folder / row.events_file if row.events_file else None
    return InputFile(folder / path, output_stem, row, events_file, row_is_guess)


def _label_inputs(
    inputs: Sequence[InputFile], paths: Sequence[Path], table: Path | None, *, report: bool
) -> list[InputFile]:
    """Join the files found in `paths` to `table`, or else to the tables that lie beside them."""
    folders = [path.absolute() for path in paths if path.is_dir()]
    tables_in, bases, by_tables = cache(find_people_tables), {}, defaultdict(list)
    for file in inputs:
        path = file.path.absolute()
        bases[file.path] = next((x for x in folders if x in path.parents), path.parent)
        tables = [table] if table else tables_in(bases[file.path])
        if not tables and (root := find_dataset_root(path)):
            tables = tables_in(root)
        if tables:
            by_tables[tuple(tables)].append(file)
    labelled = {file.path: file for file in inputs}
    for their_tables, files in by_tables.items():
        try:
            joined = _join(files, {bases[file.path] for file in files}, their_tables)
        except EegloomError as error:
            if table:
                raise
            log.warning("The table of people is not used. %s", error)  # Answers need no labels.
            continue
        if report:
            joined.report(with_unused_rows=bool(table or folders), is_required=bool(table))
        for file, row in zip(files, joined.rows, strict=True):
            if row.exclude and bases[file.path] in folders:
                del labelled[file.path]
            elif row.subject in joined.listed:
                with_path = row.model_copy(update={"path": (file.row or row).path})
                labelled[file.path] = replace(file, row=with_path, row_is_guess=False)
    return list(labelled.values())


def _join(files: Sequence[InputFile], folders: set[Path], tables: Sequence[Path]) -> Joined:
    """Join files, which lie in `folders`, unless their subjects are guessed and in doubt."""
    top = Path(os.path.commonpath(list(folders)))
    rows, guesses = [], []
    for file in files:
        name = file.path.absolute().relative_to(top).as_posix()
        row = file.row or guess_from_name(file.path.name, top.name)
        rows.append(row.model_copy(update={"path": name}))  # Rows of two folders may share a path.
        if file.row_is_guess or not file.row:
            guesses.append(rows[-1])
    joined = join_people(rows, tables)
    if len(folders) == 1:
        check_guess(top, guesses, listed=joined.listed)
    elif doubt := find_doubt(guesses, listed=joined.listed):
        raise EegloomError(f"The names do not say who is who: {doubt}. Give --pattern.")
    return joined
