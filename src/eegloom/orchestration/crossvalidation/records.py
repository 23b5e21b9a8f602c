"""Keeping what a command finds outside the pipeline: in MLflow, and in DVC."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dvc.repo import Repo

from eegloom.orchestration.stage.frame import DATA_HASH, as_params
from eegloom.evaluation.results import CrossValidation
from eegloom.orchestration.repository.git import commit
from eegloom.orchestration.repository.graph import dvc_errors
from eegloom.orchestration.repository.locks import lock_study
from eegloom.orchestration.stage.lineage import source_tags
from eegloom.orchestration.stage.overview import make_overview
from eegloom.orchestration.stage.sender import sending
from eegloom.study.params import read_params
from eegloom.study.settings import Settings
from eegloom.tracking.record import Record, flatten_keys
from eegloom.tracking.recorder import Recorder, now_ms, record_stage


@contextmanager
def record_command(name: str, settings: Settings) -> Iterator[Recorder]:
    """Record the block in MLflow, as a run of its own."""
    record = Record(
        id=uuid.uuid4().hex,
        experiment=settings.tracking.name,
        pipeline_run=uuid.uuid4().hex,
        stage=name,
        started_ms=now_ms(),
        params=as_params(flatten_keys(settings.model_dump(mode="json"))),
        tags={},
        shared_tags=source_tags() | {"eegloom.command": name},
    )
    with record_stage(record, sending) as recorder:
        yield recorder


def keep_result(result: CrossValidation, folder: Path, name: str | None) -> None:
    """Record a cross-validation of the study in the current folder, and version a named one."""
    settings = read_params(folder / "settings.yaml")
    with record_command("crossvalidate", settings) as recorder:
        dataset = settings.tracking.name
        overview = make_overview(
            result.pooled, dataset, settings.data.path, result.origin[DATA_HASH]
        )
        title = f"{name or 'crossvalidate'}, {overview.name}"
        recorder.update(overview=overview.model_copy(update={"name": title}))
        for file in ("report.html", "people.csv", "crossvalidation.json"):
            recorder.add_artifact(folder / file)
    if name:
        with lock_study():
            with dvc_errors(), Repo() as repo:
                repo.add(str(folder))
            commit(f"Cross-validate {name}", f"{folder}.dvc")
