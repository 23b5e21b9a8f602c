"""The pipeline's graph, read from dvc.yaml in the present folder."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import networkx
from dvc.exceptions import DvcException
from dvc.repo import Repo

from eegloom.core.errors import EegloomError
from eegloom.study.params import read_params


@dataclass(frozen=True)
class Node:
    """A stage, as Prefect needs to know it."""

    name: str
    pool: str
    """The Prefect work pool, from the stage's `meta`. An idle stage takes that of preprocess."""
    upstream: list[str]
    """The stages whose outputs it reads."""
    stored_inputs: list[str]
    """The dependencies that the DVC remote keeps, and not git."""
    stored_outputs: list[str]
    """The outputs that the DVC remote keeps."""
    metrics: list[str]
    """The paths of its metrics files."""


@contextmanager
def dvc_errors() -> Iterator[None]:
    """Quieten DVC, and report its errors without a traceback."""
    logging.getLogger("dvc").setLevel(logging.WARNING)
    try:
        yield
    except DvcException as error:
        raise EegloomError(f"DVC failed: {error}") from error


def read_graph() -> dict[str, Node]:
    """Return the stages by name, each after those that it depends on."""
    with dvc_errors(), Repo() as repo:
        in_order = reversed(list(networkx.topological_sort(repo.index.graph)))
        return {stage.name: _node(repo, stage) for stage in in_order if not stage.is_data_source}


def already_made(name: str) -> bool:
    """Return whether the stage is up to date and the remote has its outputs. It reads no data."""
    with dvc_errors(), Repo() as repo:
        stage = repo.stage.get_target(name)
        has_run = all(out.hash_info for out in stage.outs)
        if not has_run or stage.always_changed or stage.changed_stage():
            return False
        if any(_has_changed(repo, dep) for dep in stage.deps):
            return False
        remote = repo.cloud.get_remote_odb()
        # A folder's listing is pushed only after all of its files.
        return all(remote.exists(out.hash_info.value) for out in stage.outs)


def locked_hash(path: str) -> str | None:
    """Return the hash that dvc.lock has for an output, if it has been made."""
    with dvc_errors(), Repo() as repo:
        return next((out.hash_info.value for out in repo.index.outs if out.def_path == path), None)


def _node(repo: Repo, stage: Any) -> Node:
    meta, settings = stage.meta or {}, read_params()
    pool = meta.get("pool")
    if "pool_on_cuda" in meta and settings.runtime.evaluates_on_cuda:
        pool = meta["pool_on_cuda"]
    if settings.is_idle(stage.name):
        pool = (repo.stage.get_target("preprocess").meta or {}).get("pool", pool)
    if not pool:
        raise EegloomError(f"dvc.yaml gives {stage.name} no work pool. Add `meta: {{pool: NAME}}`.")
    earlier_stages = repo.index.graph.successors(stage)
    return Node(
        name=stage.name,
        pool=pool,
        upstream=[earlier.name for earlier in earlier_stages if not earlier.is_data_source],
        stored_inputs=[dep.def_path for dep in stage.deps if stored_output(repo, dep)],
        stored_outputs=[out.def_path for out in stage.outs if out.use_cache],
        metrics=[out.def_path for out in stage.outs if out.metric],
    )


def _has_changed(repo: Repo, dep: Any) -> bool:
    """Compare stored data by the hashes that DVC recorded, and other files by their content."""
    output = stored_output(repo, dep)
    if output is None:
        return bool(dep.status())
    return bool(not dep.hash_info or output.hash_info != dep.hash_info)


def stored_output(repo: Repo, dep: Any) -> Any:
    """Return the output in DVC's cache that a dependency names, or None for any other file."""
    output = repo.index.outs_trie.get(tuple(dep.fs.parts(dep.fs_path)))
    return output if output is not None and output.use_cache else None
