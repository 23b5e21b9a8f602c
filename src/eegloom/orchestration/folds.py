"""Cross-validation. Each fold is trained anew, and the folds share only the filtered recordings."""

import os
from collections.abc import Sequence
from contextlib import chdir
from pathlib import Path
from typing import Any

from eegloom.core.console import log
from eegloom.core.errors import EegloomError
from eegloom.core.storage import write_json
from eegloom.corpus.splits import SPLITS_FILE, assign_splits
from eegloom.evaluation.folds import RESULT_FILE, combine_folds
from eegloom.orchestration.commands import Dvc
from eegloom.orchestration.earlier import make_paths_absolute
from eegloom.orchestration.lineage import read_stage_definition
from eegloom.orchestration.repository import start_study
from eegloom.recordings.folders import list_recordings
from eegloom.recordings.manifest import Row, read_manifest, write_manifest
from eegloom.study.folds import FoldPlan, plan_folds
from eegloom.study.params import PARAMS, override_settings, read_params, write_params
from eegloom.study.pipeline import write_pipeline
from eegloom.study.settings import Settings

_SHARED_CACHE = "filtered"


def crossvalidate(
    study: Path,
    folds: int | None,
    out: Path,
    *,
    per_person: bool = False,
    quick: bool = False,
    jobs: int | None = None,
) -> dict[str, Any]:
    """Run each fold in `out`, and return the content of crossvalidation.json.

    The arguments are the options of `eegloom crossvalidate`. With `folds` as None, each value of
    `split.by` has its own fold.
    """
    settings = make_paths_absolute(read_params(study / PARAMS), study)
    data, out = (study / settings.data.path).resolve(), out.resolve()
    rows = [row for row in list_recordings(data, settings.data.pattern)[0] if not row.exclude]
    plans = plan_folds(rows, settings, folds, per_person=per_person)
    embedder = settings.embedder
    is_pretrained = embedder.may_use_tokenizer or "encoder" in embedder.trunks
    is_pretrained |= embedder.may_use_encoder and settings.encoder.is_wanted
    if quick and is_pretrained:
        raise EegloomError(
            "--quick trains no tokenizer or encoder, but this study's embedder uses one."
        )
    _prepare_folder(out)
    with chdir(study):
        data_hash = read_stage_definition("preprocess").dependency_hashes[settings.data.path]
    by_folder = {}
    for number, plan in enumerate(plans):
        write_manifest(out / plan.name / "data", [_relocate(row, data) for row in plan.rows])
        # The files stay where they are, so only this tells that one has changed.
        write_json(out / plan.name / "data/source.json", {"hash": data_hash})
        by_folder[out / plan.name] = _fold_settings(settings, plan, number)

    are_few = all(plan.tests_several_people for plan in plans)
    if is_pretrained or (are_few and not quick):
        outputs = _run_studies(by_folder, out / _SHARED_CACHE, study)
    else:
        from eegloom.orchestration.quick_folds import run_quick_folds

        outputs = run_quick_folds(by_folder, out / _SHARED_CACHE, jobs)
    findings = combine_folds(outputs, settings.split.by, settings.evaluation.resamples)
    findings.save(out)
    return {"simulated": findings.provenance.simulated, **findings.documents[RESULT_FILE]}


def _prepare_folder(out: Path) -> None:
    """Accept an empty folder or an earlier cross-validation's, and mark it as one."""
    if not (out / RESULT_FILE).exists():
        if out.exists() and any(out.iterdir()):
            raise EegloomError(f"{out} is not empty, and holds no cross-validation. Name another.")
        write_json(out / RESULT_FILE, {})
    (out / ".gitignore").write_text("*\n", encoding="utf-8")
    (out / _SHARED_CACHE).mkdir(exist_ok=True)


def _relocate(row: Row, data: Path) -> Row:
    return row.relocate(lambda path: str(data / path))


def _fold_settings(settings: Settings, plan: FoldPlan, number: int) -> Settings:
    overrides = {
        "data.path": "../data",
        "data.pattern": None,
        "split.by": plan.by,
        "tracking.name": f"{settings.tracking.name}-fold-{number}",
    }
    return override_settings(settings, overrides)


def _run_studies(by_folder: dict[Path, Settings], cache: Path, parent: Path) -> Sequence[Path]:
    """Make or update a whole study in each fold's folder, run it, and return their outputs."""
    # Networks may be modules in the folder of the `parent` study.
    module_folders = filter(None, [os.environ.get("PYTHONPATH"), str(parent.resolve())])
    environment = {"PYTHONPATH": os.pathsep.join(module_folders)}
    for number, (folder, settings) in enumerate(by_folder.items()):
        log.info("Fold %d, of 0 to %d.", number, len(by_folder) - 1)
        study = folder / "study"
        if (study / ".dvc").exists():
            # New people shift the folds, so everyone is dealt anew.
            (study / SPLITS_FILE).unlink(missing_ok=True)
            assign_splits(read_manifest(folder / "data"), settings.split, study / SPLITS_FILE)
            write_pipeline(study)
            write_params(study / PARAMS, settings)
        else:
            start_study(study, settings)
            (study / ".eegloom").mkdir(exist_ok=True)
            (study / ".eegloom/recordings").symlink_to(os.path.relpath(cache, study / ".eegloom"))
        with chdir(study):
            Dvc(_show_progress, environment)("repro")
    return [folder / "study/outputs" for folder in by_folder]


def _show_progress(line: str) -> None:
    if line.startswith(("Running stage", "Warning")) or line.endswith(" left"):
        log.info("  %s", line)
