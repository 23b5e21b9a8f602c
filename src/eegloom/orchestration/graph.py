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


@dataclass(frozen=True)
class Node:
    name: str
    pool: str
    """The Prefect work pool, from the stage's `meta`."""
    upstream: list[str]
    stored_inputs: list[str]
    """The dependencies that DVC keeps, and not git."""
    metrics: list[str]


@contextmanager
def dvc_errors() -> Iterator[None]:
    logging.getLogger("dvc").setLevel(logging.WARNING)
    try:
        yield
    except DvcException as error:
        raise EegloomError(f"DVC failed: {error}") from error


def read_graph() -> dict[str, Node]:
    """Each stage comes after those that it depends on."""
    with dvc_errors(), Repo() as repo:
        graph, nodes = repo.index.graph, {}
        for stage in reversed(list(networkx.topological_sort(graph))):
            if stage.is_data_source:
                continue
            if not (pool := (stage.meta or {}).get("pool")):
                raise EegloomError(
                    f"dvc.yaml gives {stage.name} no work pool. Add `meta: {{pool: NAME}}`."
                )
            stored = repo.index.outs_trie
            nodes[stage.name] = Node(
                name=stage.name,
                pool=pool,
                upstream=[s.name for s in graph.successors(stage) if not s.is_data_source],
                stored_inputs=[d.def_path for d in stage.deps if _parts(d) in stored],
                metrics=[out.def_path for out in stage.outs if out.metric],
            )
        return nodes


def already_made(name: str) -> bool:
    """Does dvc.lock hold the stage as it now stands, and the remote its outputs? Needs no data."""
    with dvc_errors(), Repo() as repo:
        stage, stored = repo.stage.get_target(name), repo.index.outs_trie
        if (
            stage.changed_stage()
            or stage.always_changed
            or not all(o.hash_info for o in stage.outs)
        ):
            return False
        for dep in stage.deps:
            if (source := stored.get(_parts(dep))) is None:
                if dep.status():
                    return False
            elif not dep.hash_info or source.hash_info != dep.hash_info:
                return False
        remote = repo.cloud.get_remote_odb()
        # A folder's listing is pushed only after all of its files.
        return all(remote.exists(out.hash_info.value) for out in stage.outs)


def locked_hash(path: str) -> str | None:
    with dvc_errors(), Repo() as repo:
        return next((o.hash_info.value for o in repo.index.outs if o.def_path == path), None)


def _parts(dep: Any) -> tuple[str, ...]:
    return tuple(dep.fs.parts(dep.fs_path))
