"""A study as a git and DVC repository: making one, adding recordings, and upgrading it."""

import re
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager
from pathlib import Path

from dvc.repo import Repo
from dvc_objects.fs.system import reflink

from eegloom.core.console import log
from eegloom.core.errors import EegloomError
from eegloom.corpus.splits import LEDGER, assign_splits
from eegloom.orchestration.git import commit, git
from eegloom.orchestration.graph import dvc_errors
from eegloom.recordings.manifest import MANIFEST, SPLITS, read_manifest
from eegloom.recordings.simulator import simulate_cohort
from eegloom.study.data import plan_addition
from eegloom.study.params import PARAMS, overridden, read_params, render
from eegloom.study.pipeline import PIPELINE_FILES, write_pipeline
from eegloom.study.presets import preset
from eegloom.study.settings import Settings

_IGNORED = ("__pycache__/", "/.eegloom/", "/dvc_plots/", "/mlflow.db*", "/mlruns/", "/outputs/")


def create_study(
    study: Path, *, data: Path | None, preset_name: str | None, assignments: Sequence[str]
) -> None:
    """Make a study that is ready for `dvc repro`. On a failure, nothing is left behind."""
    name = re.sub(r"[^\w.-]+", "-", study.resolve().name)
    settings = preset(preset_name or ("cpu" if data else "demo"))
    settings = overridden(settings, [f"tracking.name='{name}'", *assignments])
    own_data = study / settings.data.path
    if study.resolve() not in own_data.resolve().parents:
        raise EegloomError(
            f"data.path is {settings.data.path}, but must lie inside the study. "
            "Name the recordings with --data."
        )
    with _new_folder(study):
        if data:
            addition = plan_addition(data, own_data)
            assign_splits(addition.rows, settings.split, study / LEDGER)
            addition.apply(_reflink_or_copy)
        else:
            simulate_cohort(own_data)
        _show_splits(study, settings)
        write_pipeline(study)
        (study / PARAMS).write_text(render(settings), encoding="utf-8")
        (study / ".gitignore").write_text("\n".join([*_IGNORED, ""]), encoding="utf-8")
        git(study, "init", "--quiet", "--initial-branch=main")
        with dvc_errors(), Repo.init(str(study)) as repo, repo.config.edit() as config:
            config["core"].update(analytics=False, check_update=False, autostage=True)
        _version(study, settings)
        commit(study, "Start an eegloom study", ".")


def add_recordings(study: Path, folder: Path, dataset: str | None) -> None:
    settings = read_params(study / PARAMS)
    own_data = study / settings.data.path
    if not (own_data / MANIFEST).exists():
        raise EegloomError(f"{own_data / MANIFEST} is missing. Run `dvc pull` before adding to it.")
    addition = plan_addition(folder, own_data, dataset)
    assign_splits(addition.rows, settings.split, study / LEDGER)
    addition.apply(_reflink_or_copy)
    log.info("Added %d recordings.", len(addition.copies))
    _show_splits(study, settings)
    _version(study, settings)
    commit(
        study, f"Add recordings from {folder.resolve().name}", f"{settings.data.path}.dvc", LEDGER
    )


def upgrade_study(study: Path) -> None:
    """Replace the pipeline's files by those of the installed eegloom."""
    read_params(study / PARAMS)
    if not (study / "pins").is_dir():
        raise EegloomError(f"{study.resolve()} has no pins/, so `eegloom init` did not make it.")
    if edited := git(study, "status", "--porcelain", "--", *PIPELINE_FILES):
        raise EegloomError(f"Upgrading would overwrite these changes. Commit them first:\n{edited}")
    write_pipeline(study)
    commit(study, "Upgrade to the installed eegloom", *PIPELINE_FILES, "prefect.yaml")


def _show_splits(study: Path, settings: Settings) -> None:
    rows = read_manifest(study / settings.data.path)
    splits = assign_splits(rows, settings.split, study / LEDGER)
    for dataset in sorted({dataset for dataset, _ in splits}):
        counts = Counter(split for person, split in splits.items() if person[0] == dataset)
        sizes = ", ".join(f"{counts[split]} in {split}" for split in SPLITS)
        log.info("People of dataset '%s': %s.", dataset, sizes)


def _version(study: Path, settings: Settings) -> None:
    with dvc_errors(), chdir(study), Repo() as repo:
        repo.add(settings.data.path)


def _reflink_or_copy(source: Path, target: Path) -> None:
    try:
        reflink(str(source), str(target))
    except OSError:
        shutil.copyfile(source, target)


@contextmanager
def _new_folder(folder: Path) -> Iterator[None]:
    existed = folder.exists()
    if existed and (not folder.is_dir() or any(folder.iterdir())):
        raise EegloomError(f"{folder} exists and is not empty. Name a new folder for the study.")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        yield
    except BaseException:
        for child in folder.iterdir():
            shutil.rmtree(child) if child.is_dir() else child.unlink()
        if not existed:
            folder.rmdir()
        raise
