"""Cross-validation over people. Each fold is a whole study, so no stage meets its test people."""

import math
from collections.abc import Sequence
from contextlib import chdir
from pathlib import Path
from statistics import fmean
from typing import Any

from eegloom.core.console import log
from eegloom.core.errors import EegloomError
from eegloom.core.storage import write_json
from eegloom.corpus.splits import SPLITS_FILE, assign_splits, natural_order
from eegloom.evaluation.summary import read_json
from eegloom.evaluation.wording import SYSTEMS, headline_metric
from eegloom.metrics import METRICS
from eegloom.orchestration.commands import Dvc
from eegloom.orchestration.lineage import read_stage_definition
from eegloom.orchestration.repository import start_study
from eegloom.orchestration.tokenizer_from import make_from_absolute
from eegloom.recordings.folders import list_recordings
from eegloom.recordings.manifest import Row, write_manifest
from eegloom.study.params import PARAMS, override_settings, read_params, write_params
from eegloom.study.pipeline import write_pipeline
from eegloom.study.settings import Settings

_RESULT_FILE = "crossvalidation.json"


def crossvalidate(study: Path, folds: int, out: Path) -> dict[str, Any]:
    """Run a study in `out` for each fold, and return the folds' test metrics and their means.

    People are sorted by dataset and number, and dealt into the folds in turn.
    """
    settings = make_from_absolute(read_params(study / PARAMS), study)
    if settings.split.by != "subject":
        raise EegloomError(f"Folds hold out people, but split.by is '{settings.split.by}'.")
    data = (study / settings.data.path).resolve()
    rows = [row for row in list_recordings(data, settings.data.pattern)[0] if not row.exclude]
    people = sorted({row.person for row in rows}, key=lambda p: (p[0], natural_order(p[1])))
    if len(people) < 2 * folds or len(people) - len(people[::folds]) < 4:
        raise EegloomError(
            f"{folds} folds need more people than {len(people)}. Each fold needs 2, and 4 others."
        )
    _prepare_folder(out)
    with chdir(study):
        data_hash = read_stage_definition("preprocess").dependency_hashes[settings.data.path]

    fold_metrics, intervals = [], []
    for fold in range(folds):
        log.info("Fold %d, of 0 to %d.", fold, folds - 1)
        folder = out.resolve() / f"fold-{fold}-of-{folds}"
        test_people = people[fold::folds]
        fold_rows = [_row_in_fold(row, data, is_test=row.person in test_people) for row in rows]
        write_manifest(folder / "data", fold_rows)
        # The files stay where they are, so only this tells DVC that one has changed.
        write_json(folder / "data/source.json", {"hash": data_hash})
        overrides = {
            "data.path": "../data",
            "data.pattern": None,
            "tracking.name": f"{settings.tracking.name}-fold-{fold}",
        }
        _run_fold(folder / "study", override_settings(settings, overrides), fold_rows)
        fold_metrics.append(read_json(folder / "study/outputs/metrics/validate.json"))
        systems = read_json(folder / "study/outputs/plots/validate/validation.json")["systems"]
        metric = headline_metric(fold_metrics[0])
        if fold_metrics[-1]["target"] != fold_metrics[0]["target"]:
            raise EegloomError(
                f"The folds take '{settings.embedder.label}' as different kinds of target. Set "
                "embedder.target to classes or to value."
            )
        intervals.append({system: estimates[metric] for system, estimates in systems.items()})
    mean = _average_folds(fold_metrics)
    margins = {name: _margin([fold[name] for fold in intervals]) for name in intervals[0]}
    lead = mean["model"][metric] - mean["chance_level"]
    mean["at_chance"] = (lead if METRICS[metric].higher_is_better else -lead) <= margins["model"]
    result = {
        "simulated": fold_metrics[0]["simulated"],
        "mean": mean,
        "folds": fold_metrics,
        "margins": margins,
    }
    write_json(out / _RESULT_FILE, result)
    return result


def _prepare_folder(out: Path) -> None:
    """Accept an empty folder or an earlier cross-validation's, and mark it as one."""
    if not (out / _RESULT_FILE).exists():
        if out.exists() and any(out.iterdir()):
            raise EegloomError(f"{out} is not empty, and holds no cross-validation. Name another.")
        write_json(out / _RESULT_FILE, {})
    (out / ".gitignore").write_text("*\n", encoding="utf-8")


def _row_in_fold(row: Row, data: Path, *, is_test: bool) -> Row:
    moved = row.relocate(lambda path: str(data / path))
    return moved.model_copy(update={"split": "test" if is_test else ""})


def _run_fold(study: Path, settings: Settings, rows: Sequence[Row]) -> None:
    """Make or update the study of one fold, and run it."""
    if (study / ".dvc").exists():
        # New people shift the folds, so everyone is dealt anew.
        (study / SPLITS_FILE).unlink(missing_ok=True)
        assign_splits(rows, settings.split, study / SPLITS_FILE)
        write_pipeline(study)
        write_params(study / PARAMS, settings)
    else:
        start_study(study, settings)
    with chdir(study):
        Dvc(_show_progress, {})("repro")


def _average_folds(folds: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Average each system's metrics over the folds, and sum the counts."""
    first = folds[0]
    average = {
        name: first[name] for name in ("simulated", "label", "target", "headline", "held_out")
    }
    average["chance_level"] = fmean(fold["chance_level"] for fold in folds)
    for name, value in first.items():
        if type(value) is int:
            average[name] = sum(fold[name] for fold in folds)
    if all("by_person" in fold for fold in folds):
        average["by_person"] = _average_systems([fold["by_person"] for fold in folds])
    return average | _average_systems(folds)


def _average_systems(folds: Sequence[dict[str, Any]]) -> dict[str, dict[str, float]]:
    return {
        system: {
            metric: fmean(fold[system][metric] for fold in folds)
            for metric in folds[0][system]
            if all(metric in fold[system] for fold in folds)
        }
        for system in SYSTEMS
        if system in folds[0]
    }


def _margin(intervals: Sequence[dict[str, float]]) -> float:
    """Return half the 95% interval of the folds' mean, taking the folds as independent."""
    half_widths = [(interval["high"] - interval["low"]) / 2 for interval in intervals]
    return math.hypot(*half_widths) / len(intervals)


def _show_progress(line: str) -> None:
    if line.startswith(("Running stage", "Warning")) or line.endswith(" left"):
        log.info("  %s", line)
