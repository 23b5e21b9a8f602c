"""What a stage is made from, as DVC and git see it."""

import hashlib
import os
from contextlib import suppress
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
    outputs: list[Path]


def declared(stage: str) -> Declared:
    with Repo() as repo:
        entry = repo.stage.get_target(stage)
        deps = entry.deps
        params = [dep for dep in deps if isinstance(dep, ParamsDependency)]
        return Declared(
            sections=[name for dep in params for name in dep.params],
            hashes={dep.def_path: dep.get_hash().value for dep in deps if dep not in params},
            outputs=[Path(out.def_path) for out in entry.outs],
        )


def input_hash(stage: str, path: str) -> str:
    """As dvc.lock has it, since a worker may not have the input itself."""
    with Repo() as repo:
        deps = repo.stage.get_target(stage).deps
        return next((d.hash_info.value or "" for d in deps if Path(d.def_path) == Path(path)), "")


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
    process = [psutil.Process(), *processes_up_to_dvc()][-1]
    identity = f"{Path.cwd()}:{process.pid}:{process.create_time()}"
    return hashlib.sha256(identity.encode()).hexdigest()[:32]


def processes_up_to_dvc() -> list[psutil.Process]:
    """This process's ancestors that run the stage, and then the one that started it."""
    chain = [psutil.Process()]
    with suppress(psutil.Error):  # The first process that is not ours ends the chain.
        while "DVC_STAGE" in chain[-1].environ() and (parent := chain[-1].parent()):
            chain.append(parent)
    return chain[1:]
