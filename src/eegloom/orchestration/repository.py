"""A study as a git and DVC repository: making one, adding recordings, and upgrading it."""

import json
import re
import shlex
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager, suppress
from pathlib import Path

from dvc.repo import Repo
from dvc_objects.fs.system import reflink

from eegloom.core.console import log
from eegloom.core.errors import EegloomError, bullet_list
from eegloom.corpus.splits import SPLITS_FILE
from eegloom.datasets.simulator import simulate_cohort
from eegloom.orchestration.git import commit, git
from eegloom.orchestration.graph import dvc_errors
from eegloom.recordings.folders import list_recordings
from eegloom.recordings.manifest import MANIFEST, Row, read_manifest
from eegloom.study.data import plan_addition
from eegloom.study.overview import show_space, show_splits
from eegloom.study.params import PARAMS, apply_overrides, read_params, write_params
from eegloom.study.pipeline import PIPELINE_FILES, write_pipeline
from eegloom.study.presets import preset
from eegloom.study.settings import Settings

_IGNORED = ("__pycache__/", "/.eegloom/", "/dvc_plots/", "/mlflow.db*", "/mlruns/", "/outputs/")


def create_study(
    study: Path,
    *,
    data: Path | None = None,
    pattern: str | None = None,
    in_place: bool = False,
    preset_name: str | None = None,
    assignments: Sequence[str] = (),
) -> None:
    """Make a study that is ready for `dvc repro`. On a failure, nothing is left behind."""
    if not data and (pattern or in_place):
        raise EegloomError("--pattern and --in-place describe a folder. Name it with --data.")
    own = {"tracking.name": re.sub(r"[^\w.-]+", "-", study.resolve().name)}
    own |= {"data.path": str(data.resolve())} if data and in_place else {}
    own |= {"data.pattern": pattern} if pattern else {}
    settings = preset(preset_name or ("cpu" if data else "demo"))
    settings = apply_overrides(
        settings, [*(f"{k}={json.dumps(v)}" for k, v in own.items()), *assignments]
    )
    if (earlier := settings.tokenizer.earlier) and ":/" not in earlier:
        if not Path(earlier).is_dir():
            raise EegloomError(f"tokenizer.from is {earlier}, which is not a folder.")
        # Stages run in the study, but the user wrote the path from here.
        settings = apply_overrides(
            settings, [f"tokenizer.from={json.dumps(str(Path(earlier).resolve()))}"]
        )
    start_study(study, settings, data)
    simulated = not data and not _is_outside(study, settings)
    log.info("The study%s is ready: %s", " (simulated)" * simulated, _how_to_run(study))


def start_study(study: Path, settings: Settings, data: Path | None = None) -> None:
    folder, outside = study / settings.data.path, _is_outside(study, settings)
    if outside and data and data.resolve() != folder.resolve():
        raise EegloomError(
            f"data.path is {folder}, outside the study, but --data is {data}. Give one."
        )
    with _new_folder(study):
        if outside:
            rows = _described(
                folder, settings.data.pattern, "Give --pattern, or put a recordings.csv there"
            )
            show_splits(rows, settings, study / SPLITS_FILE)
            show_space(folder, rows, settings, study, copied_bytes=0)
        elif data:
            _bring_in(data, settings.data.pattern, None, study, settings)
        else:
            simulate_cohort(folder)
            show_splits(read_manifest(folder), settings, study / SPLITS_FILE)
        write_pipeline(study)
        write_params(study / PARAMS, settings)
        (study / ".gitignore").write_text("\n".join([*_IGNORED, ""]), encoding="utf-8")
        git(study, "init", "--quiet", "--initial-branch=main")
        with dvc_errors(), Repo.init(str(study)) as repo, repo.config.edit() as config:
            config["core"].update(analytics=False, check_update=False, autostage=True)
        if not outside:
            _version(study, settings)
        commit(study, "Start an eegloom study", ".")


def add_recordings(study: Path, folder: Path, pattern: str | None, dataset: str | None) -> None:
    settings = read_params(study / PARAMS)
    if _is_outside(study, settings):
        raise EegloomError(
            f"This study reads {settings.data.path} in place. Put new recordings there."
        )
    if not (manifest := study / settings.data.path / MANIFEST).exists():
        raise EegloomError(f"{manifest} is missing. Run `dvc pull` before adding to it.")
    if not pattern and settings.data.pattern:
        with suppress(EegloomError):  # A folder that does not fit may describe itself otherwise.
            list_recordings(folder, settings.data.pattern)
            pattern = settings.data.pattern
    _bring_in(folder, pattern, dataset, study, settings)
    _version(study, settings)
    commit(
        study,
        f"Add recordings from {folder.resolve().name}",
        f"{settings.data.path}.dvc",
        SPLITS_FILE,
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


def _how_to_run(study: Path) -> str:
    """DVC starts stages with whichever `python` comes first on PATH, and that must be this one."""
    steps, programs = [f"cd {shlex.quote(str(study))}", "dvc repro"], Path(sys.executable).parent
    if not (found := shutil.which("python")) or Path(found).parent.resolve() != programs.resolve():
        steps.insert(0, f'export PATH={shlex.quote(str(programs))}:"$PATH"')
    return " && ".join(steps)


def _bring_in(
    folder: Path, pattern: str | None, dataset: str | None, study: Path, settings: Settings
) -> None:
    data = study / settings.data.path
    before = len(read_manifest(data)) if (data / MANIFEST).exists() else 0
    given = _described(folder, pattern, f"Correct {data / MANIFEST}, or start again with --pattern")
    addition = plan_addition(folder, given, data, dataset)
    show_splits(addition.rows, settings, study / SPLITS_FILE)
    show_space(folder, given, settings, study, copied_bytes=addition.bytes)
    addition.apply(_reflink_or_copy)
    log.info("Added %d recordings.", len(addition.rows) - before)


def _described(folder: Path, pattern: str | None, remedy: str) -> list[Row]:
    rows, guessed = list_recordings(folder, pattern)
    if guessed:
        examples = [f"{row.path}: subject {row.subject}" for row in rows[:: -(-len(rows) // 5)]]
        heading = f"{folder} has no {MANIFEST}, so subjects were guessed from the names:"
        log.warning(
            "%s\nA wrong guess leaks people across the split. %s.",
            bullet_list(heading, examples),
            remedy,
        )
    return rows


def _is_outside(study: Path, settings: Settings) -> bool:
    return study.resolve() not in (study / settings.data.path).resolve().parents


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
