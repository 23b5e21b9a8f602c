"""What a stage is made from, as DVC and git see it."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
from dvc.dependency import Dependency, ParamsDependency
from dvc.repo import Repo

from eegloom.core.digest import hash_text
from eegloom.orchestration.repository.git import git
from eegloom.study.params import PARAMS

PIPELINE_RUN = "EEGLOOM_PIPELINE_RUN"


@dataclass(frozen=True)
class StageDefinition:
    """A stage's entry in dvc.yaml."""

    params: list[str]
    """The sections and dotted keys of params.yaml that the stage lists."""
    dependency_hashes: dict[str, str]
    """The present hash of each dependency, by path."""
    outputs: list[Path]


def read_stage_definition(name: str) -> StageDefinition:
    with Repo() as repo:
        stage = repo.stage.get_target(name)
        files = [dep for dep in stage.deps if not isinstance(dep, ParamsDependency)]
        return StageDefinition(
            params=[key for dep in stage.params if dep.def_path == PARAMS for key in dep.params],
            dependency_hashes={dep.def_path: dep.get_hash().value for dep in files},
            outputs=[Path(out.def_path) for out in stage.outs],
        )


def locked_input_hash(stage: str, path: str) -> str:
    """Return a dependency's hash from dvc.lock, since a worker may lack the dependency itself."""
    with Repo() as repo:
        for dep in repo.stage.get_target(stage).deps:
            if Path(dep.def_path) == Path(path):
                return dep.hash_info.value or ""
    return ""


def output_hashes(stage: str) -> dict[str, str]:
    with Repo() as repo:
        return {out.def_path: out.get_hash().value for out in repo.stage.get_target(stage).outs}


def content_hash(path: Path) -> str:
    """Return the hash that DVC would give a file or a folder in dvc.lock."""
    with Repo() as repo:
        return str(Dependency(None, str(path), repo=repo, hash_name="md5").get_hash().value)


def source_tags() -> dict[str, str]:
    """Return MLflow tags for the commit, the uncommitted files and the DVC experiment."""
    tags = {
        "mlflow.source.git.commit": git("rev-parse", "HEAD", check=False),
        "git.changed_files": git("diff", "--name-only", "HEAD", check=False)[:2000],
        "dvc.experiment": os.environ.get("DVC_EXP_NAME", ""),
    }
    return {name: value for name, value in tags.items() if value}


def pipeline_run() -> str:
    """Return an ID that all stages of one `dvc repro` share, derived from the DVC process."""
    if os.environ.get(PIPELINE_RUN):
        return os.environ[PIPELINE_RUN]
    ancestors = processes_up_to_dvc()
    process = ancestors[-1] if ancestors else psutil.Process()
    identity = f"{Path.cwd()}:{process.pid}:{process.create_time()}"
    return hash_text(identity, 32)


def processes_up_to_dvc() -> list[psutil.Process]:
    """Return this process's ancestors, ending with DVC. A script that is run by hand has none."""
    ancestors: list[psutil.Process] = []
    process = psutil.Process()
    with suppress(psutil.Error):  # Another user's process cannot be read, and ends the search.
        while "DVC_STAGE" in process.environ():
            process = process.parent()
            if process is None:
                break
            ancestors.append(process)
    return ancestors
