"""What every stage script does around its own work."""

import hashlib
import json
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from eegloom.core.console import user_console
from eegloom.core.findings import Findings
from eegloom.core.processes import end_with, sigterm_interrupts
from eegloom.core.storage import atomic_write
from eegloom.orchestration.champion import beats_champion
from eegloom.orchestration.lineage import (
    declared,
    input_hash,
    output_hashes,
    pipeline_run,
    processes_up_to_dvc,
    source_tags,
)
from eegloom.study.params import read_params
from eegloom.study.pipeline import check_pins
from eegloom.study.settings import Settings
from eegloom.tracking.record import Record, flatten_keys, mlflow_key
from eegloom.tracking.recorder import Recorder, now_ms, record_stage
from eegloom.tracking.settings import study_root

OUTPUTS = Path("outputs")


@dataclass(frozen=True)
class Stage:
    name: str
    settings: Settings
    recorder: Recorder
    inputs: dict[str, str]
    """DVC's hash of each dependency."""
    work: Path
    """Outlives a crash, unlike outputs. Other settings, inputs or code get another folder."""

    @property
    def plots(self) -> Path:
        return OUTPUTS / "plots" / self.name

    def origin(self) -> dict[str, str]:
        """The commit and the data that it ran on, in words for a reader."""
        tags = self.recorder.record.shared_tags
        found = {
            "Commit": tags.get("mlflow.source.git.commit", "none"),
            "Changed since": ", ".join(tags.get("git.changed_files", "").splitlines()),
            "Hash of the recordings": input_hash("preprocess", self.settings.data.path),
        }
        hashes = {f"Hash of {p}": md5 for p, md5 in self.inputs.items() if "outputs/corpus" in p}
        return {name: value for name, value in found.items() if value} | hashes

    def report(self, findings: Findings) -> None:
        """Write the stage's findings, and pass them on to MLflow."""
        findings.save(self.plots)
        findings.save_metrics(OUTPUTS / "metrics" / f"{self.name}.json")
        numbers = {
            mlflow_key(k): float(v)
            for k, v in flatten_keys(findings.metrics).items()
            if isinstance(v, int | float)
        }
        simulated = findings.provenance.simulated
        shared = self.recorder.record.shared_tags | {"simulated": str(simulated).lower()}
        self.recorder.update(metrics=numbers, shared_tags=shared)
        self.recorder.add_artifacts(self.plots)


@contextmanager
def run_stage(name: str) -> Iterator[Stage]:
    with stage_process() as settings, recorded(name, settings) as stage:
        yield stage


@contextmanager
def stage_process() -> Iterator[Settings]:
    """A stage ends when DVC does: as an orphan, it could overwrite a later run's outputs."""
    with user_console(), sigterm_interrupts():
        end_with(processes_up_to_dvc())
        yield read_params()


@contextmanager
def recorded(name: str, settings: Settings) -> Iterator[Stage]:
    entry = declared(name)
    check_pins(entry.hashes)
    own = settings.model_dump(mode="json", by_alias=True, include=set(entry.sections))
    made_from = [own, entry.hashes, version("torch")]
    key = hashlib.sha256(json.dumps(made_from).encode()).hexdigest()[:16]
    work = study_root() / ".eegloom" / "work" / f"{name}-{key}"
    record = Record(
        id=_record_id(work),
        experiment=settings.tracking.name,
        pipeline_run=pipeline_run(),
        stage=name,
        started_ms=now_ms(),
        params={mlflow_key(key): str(value)[:2000] for key, value in flatten_keys(own).items()},
        tags=_hash_tags("deps", entry.hashes),
        shared_tags=source_tags() | {"eegloom.version": version("eegloom")},
    )
    with record_stage(record, beats_champion) as recorder, _removed_on_failure(entry.outputs):
        yield Stage(name, settings, recorder, entry.hashes, work)
        outputs = _hash_tags("outs", output_hashes(name))
        recorder.update(shared_tags=recorder.record.shared_tags | outputs)
    shutil.rmtree(work, ignore_errors=True)


@contextmanager
def _removed_on_failure(outputs: list[Path]) -> Iterator[None]:
    """Outputs that were there before stay, for a script that is run by hand."""
    new = [path for path in outputs if not path.exists()]
    try:
        yield
    except BaseException:
        for path in new:
            shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
        raise


def _record_id(work: Path) -> str:
    """Kept beside the checkpoints, so that a resumed stage continues its MLflow run."""
    path = work / "record-id"
    if not path.exists():
        with atomic_write(path) as draft:
            draft.write_text(uuid.uuid4().hex)
    return path.read_text()


def _hash_tags(kind: str, hashes: Mapping[str, str]) -> dict[str, str]:
    return {f"dvc.{kind}.{mlflow_key(path)}": md5 for path, md5 in hashes.items()}
