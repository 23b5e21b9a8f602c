"""Handing a stage to its work pool, as a child flow run, and waiting for it."""

import json
import time
from pathlib import Path
from typing import cast
from uuid import UUID

from prefect import get_client, get_run_logger
from prefect.client.schemas.filters import (
    ArtifactFilter,
    ArtifactFilterFlowRunId,
    ArtifactFilterType,
)
from prefect.client.schemas.objects import FlowRun, State
from prefect.deployments import run_deployment
from prefect.exceptions import ObjectNotFound
from prefect.runtime import deployment, flow_run
from prefect.states import Cancelled, Cancelling

from eegloom.core.errors import EegloomError
from eegloom.orchestration.commands import CrashError
from eegloom.orchestration.git import git
from eegloom.orchestration.worker import apply_changes, current_changes

STAGE_FLOW = "eegloom-stage"
CACHED = "Cached"
REFUSED = "Refused"

_POLL_S = 1


def stage_deployment(study: str, pool: str) -> str:
    return f"{study}-on-{pool}"


def dispatch(stage: str, pool: str, start_timeout_s: float) -> bool:
    """Take the stage's changes into the present folder, and return whether it ran."""
    child = _start(stage, pool)
    get_run_logger().info("Sent to the work pool %s, whose run has the stage's logs.", pool)
    try:
        state = _wait(child, pool, start_timeout_s)
    except BaseException:
        _cancel(child)
        raise
    if state.is_cancelled():
        raise EegloomError(f"{stage} was cancelled.")
    if state.name == REFUSED:
        raise EegloomError(state.message)
    if not state.is_completed():
        raise CrashError(f"{stage} ended as {state.name}: {state.message}")
    with get_client(sync_client=True) as client:
        own = ArtifactFilter(
            flow_run_id=ArtifactFilterFlowRunId(any_=[child]),
            type=ArtifactFilterType(any_=["table"]),
        )
        table = json.loads(str(client.read_artifacts(artifact_filter=own)[0].data))
    apply_changes({row["file"]: row["content"] for row in table})
    return state.name != CACHED


def _start(stage: str, pool: str) -> UUID:
    parameters = {
        "name": stage,
        "repository": git(Path(), "remote", "get-url", "origin"),
        "commit": git(Path(), "rev-parse", "HEAD"),
        "changes": current_changes(),
        "pipeline_run": flow_run.id,
    }
    name = f"{STAGE_FLOW}/{stage_deployment(deployment.name, pool)}"
    try:
        # No timeout: Prefect's own wait would leave the child running when this run is cancelled.
        child = run_deployment(name, parameters=parameters, flow_run_name=stage, timeout=0)
    except ObjectNotFound:
        raise EegloomError(f"There is no deployment {name}. Run `eegloom deploy` again.") from None
    return cast(FlowRun, child).id


def _wait(child: UUID, pool: str, start_timeout_s: float) -> State:
    deadline = time.monotonic() + start_timeout_s
    with get_client(sync_client=True) as client:
        while not (state := cast(State, client.read_flow_run(child).state)).is_final():
            if (state.is_scheduled() or state.is_pending()) and time.monotonic() > deadline:
                raise EegloomError(
                    f"No worker took the stage within {start_timeout_s:g} s (start_timeout_s). "
                    f"Start one: prefect worker start --pool {pool}"
                )
            time.sleep(_POLL_S)
    return state


def _cancel(child: UUID) -> None:
    with get_client(sync_client=True) as client:
        state = cast(State, client.read_flow_run(child).state)
        if not state.is_final():
            client.set_flow_run_state(child, Cancelled() if state.is_scheduled() else Cancelling())
