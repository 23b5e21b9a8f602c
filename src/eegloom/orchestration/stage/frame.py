"""The context in which every stage script runs: settings, checks, clean-up and records."""

import json
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from dvc.utils.fs import remove

from eegloom.core.console import user_console
from eegloom.core.digest import hash_text
from eegloom.core.findings import Findings
from eegloom.core.processes import exit_when_any_ends, sigterm_interrupts
from eegloom.core.storage import write_file
from eegloom.orchestration.stage.lineage import (
    locked_input_hash,
    output_hashes,
    pipeline_run,
    processes_up_to_dvc,
    read_stage_definition,
    source_tags,
)
from eegloom.orchestration.stage.sender import sending
from eegloom.study.listed_settings import is_listed, lift_restriction, restrict_settings
from eegloom.study.params import read_params
from eegloom.study.settings import Settings
from eegloom.tracking.record import Record, flatten_keys, mlflow_key
from eegloom.tracking.recorder import Recorder, now_ms, record_stage
from eegloom.tracking.settings import study_root

OUTPUTS = Path("outputs")
DATA_HASH = "Hash of the recordings"


@dataclass(frozen=True)
class Stage:
    """A running stage."""

    name: str
    settings: Settings
    """The settings that dvc.yaml lists for the stage, `runtime` and `tracking`. Others raise."""
    recorder: Recorder
    inputs: dict[str, str]
    """DVC's hash of each dependency, by path."""
    work: Path
    """A folder for checkpoints that outlives a crash. Other settings or inputs get another one."""

    @property
    def plots(self) -> Path:
        return OUTPUTS / "plots" / self.name

    @property
    def data_path(self) -> str:
        """Where the recordings are. It only describes the run, so any stage may read it."""
        return lift_restriction(self.settings).data.path

    @property
    def data_hash(self) -> str:
        return locked_input_hash("preprocess", self.data_path)

    def origin(self) -> dict[str, str]:
        """Describe the commit and the data that the stage ran on, as rows for the report."""
        tags = self.recorder.record.shared_tags
        rows = {
            "Commit": tags.get("mlflow.source.git.commit", "none"),
            "Changed since": ", ".join(tags.get("git.changed_files", "").splitlines()),
            DATA_HASH: self.data_hash,
        }
        for path, md5 in self.inputs.items():
            if path.startswith("outputs/corpus"):
                rows[f"Hash of {path}"] = md5
        return {name: value for name, value in rows.items() if value}

    def report(self, findings: Findings) -> None:
        """Write the stage's findings, and pass them on to MLflow."""
        findings.save(self.plots)
        findings.save_metrics(OUTPUTS / "metrics" / f"{self.name}.json")
        metrics = {
            mlflow_key(name): float(value)
            for name, value in flatten_keys(findings.metrics).items()
            if isinstance(value, int | float)
        }
        simulated = findings.provenance.simulated
        tags = self.recorder.record.shared_tags | {"simulated": str(simulated).lower()}
        self.recorder.update(metrics=metrics, shared_tags=tags)
        self.recorder.add_artifacts(self.plots)


@contextmanager
def run_stage(name: str) -> Iterator[Stage]:
    """Run the block as the stage `name` of dvc.yaml, in a single process."""
    with stage_process() as settings, open_stage(name, settings) as stage:
        yield stage


@contextmanager
def stage_process() -> Iterator[Settings]:
    """Set up messages and signals for a stage's process, and yield the study's settings."""
    with user_console(), sigterm_interrupts():
        # An orphaned process could overwrite a later run's outputs.
        exit_when_any_ends(processes_up_to_dvc())
        yield read_params()


@contextmanager
def open_stage(name: str, settings: Settings) -> Iterator[Stage]:
    """Record the block in MLflow, and remove its outputs if it fails."""
    definition = read_stage_definition(name)
    inputs = definition.dependency_hashes
    values = flatten_keys(settings.model_dump(mode="json"))
    params = {key: value for key, value in values.items() if is_listed(key, definition.params)}
    identity = json.dumps([params, inputs, version("torch")])
    work = study_root() / ".eegloom" / "work" / f"{name}-{hash_text(identity, 16)}"
    record = Record(
        id=_record_id(work),
        experiment=settings.tracking.name,
        pipeline_run=pipeline_run(),
        stage=name,
        started_ms=now_ms(),
        params=as_params(params),
        study_params=as_params(values),
        tags=_hash_tags("deps", inputs),
        shared_tags=source_tags() | {"eegloom.version": version("eegloom")},
    )
    listed_settings = restrict_settings(settings, definition.params, name)
    with record_stage(record, sending) as recorder, _remove_on_failure(definition.outputs):
        yield Stage(name, listed_settings, recorder, inputs, work)
        outputs = _hash_tags("outs", output_hashes(name))
        recorder.update(shared_tags=recorder.record.shared_tags | outputs)
    shutil.rmtree(work, ignore_errors=True)


@contextmanager
def _remove_on_failure(outputs: list[Path]) -> Iterator[None]:
    """Remove the outputs that a failed block made. Those of an earlier run stay."""
    new_outputs = [path for path in outputs if not path.exists()]
    try:
        yield
    except BaseException:
        for path in new_outputs:
            remove(path)
        raise


def _record_id(work: Path) -> str:
    """Return the id kept beside the checkpoints, so that a resumed stage continues its run."""
    path = work / "record-id"
    if not path.exists():
        write_file(path, uuid.uuid4().hex)
    return path.read_text()


def as_params(settings: Mapping[str, object]) -> dict[str, str]:
    return {mlflow_key(key): str(value)[:2000] for key, value in settings.items()}


def _hash_tags(kind: str, hashes: Mapping[str, str]) -> dict[str, str]:
    return {f"dvc.{kind}.{mlflow_key(path)}": md5 for path, md5 in hashes.items()}
