"""Cross-validation over people. Each fold is a whole study, so no stage meets its test people."""

import json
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
from eegloom.evaluation.wording import SYSTEMS, headline
from eegloom.orchestration.commands import Dvc
from eegloom.orchestration.lineage import declared
from eegloom.orchestration.repository import start_study
from eegloom.recordings.folders import list_recordings
from eegloom.recordings.manifest import Row, write_manifest
from eegloom.study.params import PARAMS, apply_overrides, read_params, write_params
from eegloom.study.pipeline import write_pipeline

_MARK = "crossvalidation.json"


def crossvalidate(study: Path, folds: int, out: Path) -> dict[str, Any]:
    """People are sorted by dataset and number, and dealt into the folds in turn."""
    settings = read_params(study / PARAMS)
    if settings.split.by != "subject":
        raise EegloomError(f"Folds hold out people, but split.by is '{settings.split.by}'.")
    data = (study / settings.data.path).resolve()
    rows = [row for row in list_recordings(data, settings.data.pattern)[0] if not row.exclude]
    people = sorted({row.person for row in rows}, key=lambda p: (p[0], natural_order(p[1])))
    if len(people) < 2 * folds or len(people) - len(people[::folds]) < 4:
        raise EegloomError(
            f"{folds} folds need more people than {len(people)}. Each fold needs 2, and 4 others."
        )
    if out.exists() and any(out.iterdir()) and not (out / _MARK).exists():
        raise EegloomError(f"{out} is not empty, and holds no cross-validation. Name another.")
    if not (out / _MARK).exists():
        write_json(out / _MARK, {})
    (out / ".gitignore").write_text("*\n", encoding="utf-8")
    with chdir(study):
        hashes = declared("preprocess").hashes

    tests, estimates = [], []
    for fold in range(folds):
        log.info("Fold %d, of 0 to %d.", fold, folds - 1)
        folder = out.resolve() / f"fold-{fold}-of-{folds}"
        listed = [_listed(row, data, tested=row.person in people[fold::folds]) for row in rows]
        write_manifest(folder / "data", listed)
        # The files stay where they are, so only this tells DVC that one has changed.
        write_json(folder / "data/source.json", {"hash": hashes[settings.data.path]})
        name = json.dumps(f"{settings.tracking.name}-fold-{fold}")
        own = apply_overrides(
            settings, ["data.path=../data", "data.pattern=null", f"tracking.name={name}"]
        )
        if (folder / "study/.dvc").exists():
            # New people shift the folds, so everyone is dealt anew.
            (folder / "study" / SPLITS_FILE).unlink(missing_ok=True)
            assign_splits(listed, own.split, folder / "study" / SPLITS_FILE)
            write_pipeline(folder / "study")
            write_params(folder / "study" / PARAMS, own)
        else:
            start_study(folder / "study", own)
        with chdir(folder / "study"):
            Dvc(_progress_only, {})("repro")
        tests.append(read_json(folder / "study/outputs/metrics/validate.json"))
        details = read_json(folder / "study/outputs/plots/validate/validation.json")
        estimates.append(
            {name: own[headline(tests[0])] for name, own in details["systems"].items()}
        )
    result = {"simulated": tests[0]["simulated"], "mean": _mean(tests), "folds": tests}
    result["margins"] = {name: _margin([fold[name] for fold in estimates]) for name in estimates[0]}
    write_json(out / _MARK, result)
    return result


def _listed(row: Row, data: Path, *, tested: bool) -> Row:
    moved = row.moved(lambda path: str(data / path))
    return moved.model_copy(update={"split": "test" if tested else ""})


def _mean(tests: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Of each system's figures. Counts are summed."""
    first = tests[0]
    figures = {
        system: {
            m: fmean(t[system][m] for t in tests)
            for m in first[system]
            if all(m in t[system] for t in tests)
        }
        for system in SYSTEMS
        if system in first
    }
    counts = {
        name: sum(t[name] for t in tests) for name, value in first.items() if type(value) is int
    }
    return {name: first[name] for name in ("simulated", "label", "held_out")} | counts | figures


def _margin(estimates: Sequence[dict[str, float]]) -> float:
    """About half the 95% interval of the folds' mean, as their people are different ones."""
    return math.hypot(*((own["high"] - own["low"]) / 2 for own in estimates)) / len(estimates)


def _progress_only(line: str) -> None:
    if line.startswith(("Running stage", "Warning")) or line.endswith(" left"):
        log.info("  %s", line)
