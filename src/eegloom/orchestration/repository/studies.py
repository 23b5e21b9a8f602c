"""A study as a git and DVC repository: making one, and adding recordings to it."""

import math
import re
import shlex
import shutil
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import chdir, contextmanager, suppress
from pathlib import Path

from dvc.repo import Repo
from dvc.rwlock import rwlock
from dvc.utils.fs import remove
from dvc_objects.fs.system import reflink

from eegloom.core.console import log
from eegloom.core.errors import EegloomError, bullet_list
from eegloom.core.storage import is_taken
from eegloom.corpus.splitting.assignment import SPLITS_FILE
from eegloom.datasets.simulator import simulate_cohort
from eegloom.orchestration.repository.git import commit, git
from eegloom.orchestration.repository.graph import dvc_errors
from eegloom.orchestration.repository.locks import SCRATCH, lock_study
from eegloom.orchestration.stage.earlier import earlier_folders, make_paths_absolute
from eegloom.recordings.listing.folders import check_guess, find_left_out, list_files
from eegloom.recordings.listing.manifest import MANIFEST, Row, find_manifest, read_manifest
from eegloom.recordings.listing.people import join_people
from eegloom.recordings.listing.people_table import find_people_tables
from eegloom.recordings.listing.spellings import find_respelt_labels
from eegloom.study.data import plan_addition
from eegloom.study.overview import check_lone_files, show_space, show_splits
from eegloom.study.params import (
    PARAMS,
    override_settings,
    parse_assignments,
    read_params,
    write_params,
)
from eegloom.study.pipeline import write_pipeline
from eegloom.study.presets import preset, shorten_unused_tokenizer
from eegloom.study.settings import Settings

_LISTED_FILES = 30
_IGNORED = ("__pycache__/", "/.eegloom/", "/dvc_plots/", "/mlflow.db*", "/mlruns/", "/outputs/")


def create_study(
    study: Path,
    *,
    data: Path | None = None,
    pattern: str | None = None,
    participants: Path | None = None,
    in_place: bool = False,
    preset_name: str | None = None,
    assignments: Sequence[str] = (),
) -> None:
    """Make a study that is ready for `dvc repro`. On a failure, nothing is left behind."""
    if not data and (pattern or participants or in_place):
        raise EegloomError(
            "--pattern, --participants and --in-place describe a folder. Name it with --data."
        )
    from_options = {"tracking.name": re.sub(r"[^\w.-]+", "-", study.resolve().name)}
    if data and in_place:
        from_options["data.path"] = str(data.resolve())
    if pattern:
        from_options["data.pattern"] = pattern
    settings = preset(preset_name or ("cpu" if data else "demo"))
    overrides = parse_assignments(assignments)
    settings = override_settings(override_settings(settings, from_options), overrides)
    if data and preset_name in (None, "cpu") and "tokenizer.steps" not in overrides:
        settings = shorten_unused_tokenizer(settings)
    settings = make_paths_absolute(settings)
    for key, folder in earlier_folders(settings).items():
        if not Path(folder).is_dir():
            raise EegloomError(f"{key} is {folder}, which is not a folder.")
    _write_study(study, settings, data, participants)
    simulated = not data and not _reads_in_place(study, settings)
    log.info("The study%s is ready: %s", " (simulated)" if simulated else "", _how_to_run(study))


def _write_study(
    study: Path, settings: Settings, data: Path | None, participants: Path | None
) -> None:
    """Write a study's files and make its first commit. Without recordings, simulate some."""
    folder, in_place = study / settings.data.path, _reads_in_place(study, settings)
    if in_place and data and data.resolve() != folder.resolve():
        raise EegloomError(
            f"data.path is {folder}, outside the study, but --data is {data}. Give one."
        )
    if (
        in_place
        and participants
        and [participants.resolve()] != find_people_tables(folder.resolve())
    ):
        raise EegloomError(
            f"A study that reads {folder} in place notices changes only there. Put the table there "
            f"as participants{participants.suffix}, or leave out --in-place."
        )
    with _new_folder(study):
        if in_place:
            rows = _list_and_warn(
                folder, settings.data.pattern, "Give --pattern, or put a recordings.csv there"
            )
            check_lone_files(folder, rows, settings)
            show_splits(rows, settings, study / SPLITS_FILE)
            show_space(folder, rows, settings, study, copied_bytes=0)
        elif data:
            _copy_into_study(data, settings.data.pattern, None, participants, study, settings)
        else:
            simulate_cohort(folder)
            show_splits(read_manifest(folder), settings, study / SPLITS_FILE)
        write_pipeline(study)
        write_params(study / PARAMS, settings)
        for file in _find_local_modules(settings):
            shutil.copyfile(file, study / file.name)
        (study / ".gitignore").write_text("\n".join([*_IGNORED, ""]), encoding="utf-8")
        git("init", "--quiet", "--initial-branch=main", folder=study)
        with dvc_errors(), Repo.init(str(study)) as repo, repo.config.edit() as config:
            config["core"].update(analytics=False, check_update=False, autostage=True)
        if not in_place:
            _dvc_add_data(study, settings)
        commit("Start an eegloom study", ".", folder=study)


def add_recordings(
    folder: Path, pattern: str | None, dataset: str | None, participants: Path | None
) -> None:
    """Copy a folder's recordings into this study, assign new people to splits, and commit."""
    study, settings = Path(), read_params()
    if _reads_in_place(study, settings):
        raise EegloomError(
            f"This study reads {settings.data.path} in place. Put new recordings there."
        )
    manifest = study / settings.data.path / MANIFEST
    if not manifest.exists():
        raise EegloomError(f"{manifest} is missing. Run `dvc pull` before adding to it.")
    if not pattern and settings.data.pattern:
        with suppress(EegloomError):  # A folder that does not fit may describe itself otherwise.
            list_files(folder, settings.data.pattern)
            pattern = settings.data.pattern
    with lock_study():
        with _dvc_write_lock([settings.data.path, SPLITS_FILE]):
            _copy_into_study(folder, pattern, dataset, participants, study, settings)
        _dvc_add_data(study, settings)
        message = f"Add recordings from {folder.resolve().name}"
        commit(message, f"{settings.data.path}.dvc", SPLITS_FILE)


@contextmanager
def _dvc_write_lock(paths: Sequence[str]) -> Iterator[None]:
    """Lock `paths`, or fail if a stage is reading them: DVC would record the wrong versions."""
    with dvc_errors(), Repo() as repo:
        written = [str(Path(repo.root_dir, path)) for path in paths]
        hardlink = repo.config["core"].get("hardlink_lock", False)
        with rwlock(repo.tmp_dir, repo.fs, "eegloom add", [], written, hardlink):
            yield


def _find_local_modules(settings: Settings) -> list[Path]:
    """Return the networks' modules that are files of the present folder, for the study to keep."""
    networks = *settings.embedder.networks.values(), *settings.evaluation.rivals.values()
    files = {Path(f"{network.module_name}.py") for network in networks if network.module}
    return sorted(file for file in files if file.is_file())


def _how_to_run(study: Path) -> str:
    """Return shell commands that run the study. DVC needs this `python` to be first on PATH."""
    steps, programs = [f"cd {shlex.quote(str(study))}", "dvc repro"], Path(sys.executable).parent
    python = shutil.which("python")
    if not python or Path(python).parent.resolve() != programs.resolve():
        steps.insert(0, f'export PATH={shlex.quote(str(programs))}:"$PATH"')
    return " && ".join(steps)


def _copy_into_study(
    folder: Path,
    pattern: str | None,
    dataset: str | None,
    participants: Path | None,
    study: Path,
    settings: Settings,
) -> None:
    data = study / settings.data.path
    old_rows = read_manifest(data) if (data / MANIFEST).exists() else []
    known = {row.subject for row in old_rows if dataset in (None, row.dataset)}
    remedy = f"Correct {data / MANIFEST}, or start again with --pattern"
    new_rows = _list_and_warn(folder, pattern, remedy, participants, known, allow_all_excluded=True)
    if not old_rows:
        check_lone_files(folder, new_rows, settings)
    addition = plan_addition(folder, new_rows, data, dataset)
    show_splits(addition.rows, settings, study / SPLITS_FILE)
    show_space(folder, new_rows, settings, study, copied_bytes=addition.size_bytes)
    addition.apply(_reflink_or_copy)
    log.info("Added %d recordings.", len(addition.rows) - len(old_rows))


def _list_and_warn(
    folder: Path,
    pattern: str | None,
    remedy: str,
    participants: Path | None = None,
    known: Collection[str] = (),
    *,
    allow_all_excluded: bool = False,
) -> list[Row]:
    """List a folder's recordings, and say what was left out, guessed or not matched.

    `known` are the subjects that the study has already.
    """
    rows, guessed = list_files(folder, pattern, allow_all_excluded=allow_all_excluded)
    tables = [participants] if participants else find_people_tables(folder, rows)
    if participants and not find_manifest(folder):  # A table of numbers can pass for a recording.
        rows = [row for row in rows if (folder / row.path).resolve() != participants.resolve()]
    joined = join_people(rows, tables)
    if guessed:
        check_guess(folder, rows, known, joined.listed)
    joined.report(is_required=bool(participants))
    if respelt := find_respelt_labels(joined.rows)[:_LISTED_FILES]:
        log.warning(
            bullet_list("These count as different values. If not, spell them alike:", respelt)
        )
    used = {table.resolve() for table in tables}
    reasons = find_left_out(folder, rows).items()
    if left_out := [
        f"{path}: {why}" for path, why in reasons if (folder / path).resolve() not in used
    ]:
        if len(left_out) > _LISTED_FILES:
            left_out[_LISTED_FILES:] = [f"and {len(left_out) - _LISTED_FILES} more"]
        heading = (
            f"These files are left out. A {MANIFEST} or --pattern can name any recordings among "
            "them, and --participants a table of people:"
        )
        log.warning(bullet_list(heading, left_out))
    if guessed:
        sample = rows[:: math.ceil(len(rows) / 5)]
        examples = [f"{row.path}: subject {row.subject}" for row in sample]
        heading = f"{folder} has no {MANIFEST}, so subjects were guessed from the names:"
        log.warning(
            "%s\nA wrong guess leaks people across the split. %s.",
            bullet_list(heading, examples),
            remedy,
        )
    return joined.rows


def _reads_in_place(study: Path, settings: Settings) -> bool:
    return study.resolve() not in (study / settings.data.path).resolve().parents


def _dvc_add_data(study: Path, settings: Settings) -> None:
    with dvc_errors(), chdir(study), Repo() as repo:
        repo.add(settings.data.path)


def _reflink_or_copy(source: Path, target: Path) -> None:
    try:
        reflink(str(source), str(target))
    except OSError:
        shutil.copyfile(source, target)


@contextmanager
def _new_folder(folder: Path) -> Iterator[None]:
    """Make an empty folder, and remove all that the block put there if it fails."""
    existed = folder.exists()
    taken = EegloomError(f"{folder} exists and is not empty. Name a new folder for the study.")
    if is_taken(folder):
        raise taken
    try:
        (folder / SCRATCH).mkdir(parents=True)  # Only one of two concurrent commands can create it.
    except FileExistsError:
        raise taken from None
    try:
        yield
    except BaseException:
        for child in folder.iterdir():
            remove(child)
        if not existed:
            folder.rmdir()
        raise
