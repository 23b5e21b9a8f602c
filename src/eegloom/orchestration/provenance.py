"""What a stage is made from, as DVC and git see it."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

import psutil
from dvc.dependency import ParamsDependency
from dvc.repo import Repo

from eegloom.orchestration.git import git

PIPELINE_RUN = "EEGLOOM_PIPELINE_RUN"


@dataclass(frozen=True)
class Declared:
    """A stage's entry in dvc.yaml."""

    sections: list[str]
    """Of params.yaml."""
    hashes: dict[str, str]
    """Of its dependencies as they are now, by path."""


def declared(stage: str) -> Declared:
    with Repo() as repo:
        deps = repo.stage.get_target(stage).deps
        params = [dep for dep in deps if isinstance(dep, ParamsDependency)]
        return Declared(
            sections=[name for dep in params for name in dep.params],
            hashes={dep.def_path: dep.get_hash().value for dep in deps if dep not in params},
        )


def output_hashes(stage: str) -> dict[str, str]:
    with Repo() as repo:
        return {out.def_path: out.get_hash().value for out in repo.stage.get_target(stage).outs}


def source_tags() -> dict[str, str]:
    tags = {
        "mlflow.source.git.commit": git(Path(), "rev-parse", "HEAD", check=False),
        "git.changed_files": git(Path(), "diff", "--name-only", "HEAD", check=False)[:2000],
        "dvc.experiment": os.environ.get("DVC_EXP_NAME", ""),
    }
    return {name: value for name, value in tags.items() if value}


def pipeline_run() -> str:
    """An id that all stages of one `dvc repro` share: that of the DVC process above them."""
    if given := os.environ.get(PIPELINE_RUN):
        return given
    process = psutil.Process()
    try:
        while "DVC_STAGE" in process.environ() and (parent := process.parent()):
            process = parent
    except psutil.Error:
        pass  # The first process that is not ours will do.
    identity = f"{Path.cwd()}:{process.pid}:{process.create_time()}"
    return hashlib.sha256(identity.encode()).hexdigest()[:32]
