"""Hand a stage to its work pool as a child flow run, and wait for it."""

import json
import time
from collections.abc import Mapping
from typing import Any, cast
from uuid import UUID

from prefect import get_client, get_run_logger
from prefect.artifacts import create_table_artifact
from prefect.client.schemas.filters import ArtifactFilter
from prefect.client.schemas.objects import FlowRun, State
from prefect.deployments import run_deployment
from prefect.exceptions import ObjectNotFound
from prefect.runtime import deployment, flow_run
from prefect.states import Cancelled, Cancelling

from eegloom.core.errors import EegloomError
from eegloom.orchestration.cluster.dvc_process import CrashError
from eegloom.orchestration.cluster.worker import apply_changes, current_changes
from eegloom.orchestration.prefect.cancelling import ending_if_cancelled
from eegloom.orchestration.prefect.server import read_state
from eegloom.orchestration.repository.git import git

STAGE_FLOW = "eegloom-stage"
CACHED = "Cached"
"""The name of the completed state of a stage whose outputs DVC already had."""
REFUSED = "Refused"
"""The name of the failed state of a stage that met a user's mistake. It is not retried."""

_POLL_S = 1


def stage_deployment(study: str, pool: str) -> str:
    """Return the name of the deployment that runs a study's stages on `pool`."""
    return f"{study}-on-{pool}"


def dispatch(stage: str, pool: str, start_timeout_s: float) -> bool:
    """Send the stage to a worker of `pool`, and return whether it ran or was cached.

    The files that the worker changed, such as dvc.lock, are written to the current folder.
    """
    child = _start_child(stage, pool)
    get_run_logger().info("Sent to the work pool %s, whose run has the stage's logs.", pool)
    try:
        with ending_if_cancelled():
            state = _wait_for_child(child, pool, start_timeout_s)
    except BaseException:
        _cancel_child(child)
        raise
    if state.is_cancelled():
        raise EegloomError(f"{stage} was cancelled.")
    if state.name == REFUSED:
        raise EegloomError(state.message)
    if not state.is_completed():
        raise CrashError(f"{stage} ended as {state.name}: {state.message}")
    apply_changes(_read_files(flow_run_id={"any_": [child]}, type={"any_": ["table"]}))
    return state.name != CACHED


def download(artifacts: Mapping[str, str]) -> dict[str, str]:
    """Return the text of each file that `dispatch` sent, given its artifact's ID."""
    texts: dict[str, str] = {}
    for artifact in artifacts.values():
        texts |= _read_files(id={"any_": [artifact]})
    return texts


def upload(texts: Mapping[str, str], description: str) -> str:
    """Store some files' texts as one artifact, and return its ID."""
    rows: list[dict[str, Any]] = [{"file": file, "content": text} for file, text in texts.items()]
    return str(create_table_artifact(rows, description=description))


def _start_child(stage: str, pool: str) -> UUID:
    parameters = {
        "name": stage,
        "repository": git("remote", "get-url", "origin"),
        "commit": git("rev-parse", "HEAD"),
        # Parameters are limited to 512 KiB.
        "changes": {file: upload({file: text}, file) for file, text in current_changes().items()},
        "pipeline_run": flow_run.id,
    }
    name = f"{STAGE_FLOW}/{stage_deployment(deployment.name, pool)}"
    try:
        # No timeout: Prefect's own wait would leave the child running when this run is cancelled.
        child = run_deployment(name, parameters=parameters, flow_run_name=stage, timeout=0)
    except ObjectNotFound:
        raise EegloomError(f"There is no deployment {name}. Run `eegloom deploy` again.") from None
    return cast(FlowRun, child).id


def _wait_for_child(child: UUID, pool: str, start_timeout_s: float) -> State:
    deadline = time.monotonic() + start_timeout_s
    with get_client(sync_client=True) as client:
        while True:
            state = read_state(client, child)
            if state.is_final():
                return state
            waiting_for_worker = state.is_scheduled() or state.is_pending()
            if waiting_for_worker and time.monotonic() > deadline:
                raise EegloomError(
                    f"No worker took the stage within {start_timeout_s:g} s (start_timeout_s). "
                    f"Start one: prefect worker start --pool {pool}"
                )
            time.sleep(_POLL_S)


def _read_files(**filters: object) -> dict[str, str]:
    """Return the texts that `upload` stored in the artifact that matches the filters."""
    with get_client(sync_client=True) as client:
        table = client.read_artifacts(artifact_filter=ArtifactFilter.model_validate(filters))[0]
    return {row["file"]: row["content"] for row in json.loads(str(table.data))}


def _cancel_child(child: UUID) -> None:
    with get_client(sync_client=True) as client:
        state = cast(State, client.read_flow_run(child).state)
        if not state.is_final():
            client.set_flow_run_state(child, Cancelled() if state.is_scheduled() else Cancelling())
