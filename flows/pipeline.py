"""The pipeline on Prefect: a task for each stage of dvc.yaml."""

from typing import Any

from prefect import flow
from prefect.client.schemas.objects import State
from prefect.states import Cancelled

from eegloom import EegloomError
from eegloom.orchestration.prefect.dispatch import STAGE_FLOW
from eegloom.orchestration.prefect.run import earlier_run_is_under_way, end_run, start_run
from eegloom.orchestration.prefect.tasks import refused, stage_task, work_on_stage


@flow(name="eegloom")
def pipeline(overrides: dict[str, Any] | None = None, start_timeout_s: float = 43200) -> State:
    """Bring the study up to date.

    Args:
        overrides: Settings for this run, such as {"embedder.steps": 800}.
        start_timeout_s: How many seconds a stage may wait for a worker.
    """
    if earlier_run_is_under_way():
        return Cancelled(message="An earlier run of this study is still under way.")
    try:
        graph = start_run(overrides or {})
        states: dict[str, State] = {}
        for name, node in graph.items():
            upstream = [states[earlier] for earlier in node.upstream]
            run_stage = stage_task(name)
            states[name] = run_stage(
                name, node.pool, start_timeout_s, wait_for=upstream, return_state=True
            )
            if not states[name].is_completed():
                break
        return end_run(graph, states)
    except EegloomError as error:
        return refused(error)


@flow(name=STAGE_FLOW)
def stage(
    name: str, repository: str, commit: str, changes: dict[str, str], pipeline_run: str
) -> State:
    """Run one stage on this worker. The pipeline's flow starts these."""
    return work_on_stage(name, repository, commit, changes, pipeline_run)
