"""A stage as a Prefect task. A crash is retried; a user's mistake and a cancellation are not."""

from collections.abc import Mapping

from prefect import Task, get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State
from prefect.runtime import deployment, flow_run
from prefect.states import Cancelled, Completed, Failed

from eegloom.core.errors import EegloomError
from eegloom.orchestration.cluster.dvc_process import Dvc
from eegloom.orchestration.cluster.worker import run_on_worker
from eegloom.orchestration.prefect.cancelling import ending_if_cancelled, is_cancelled
from eegloom.orchestration.prefect.dispatch import CACHED, REFUSED, dispatch, download, upload
from eegloom.orchestration.repository.graph import already_made
from eegloom.orchestration.stage.lineage import PIPELINE_RUN
from eegloom.tracking.settings import server_uri

_RETRY_DELAYS_S = [2.0, 30.0, 120.0]


def stage_task(name: str) -> Task[[str, str, float], State]:
    """Return a task that takes the stage's name, its pool and its start timeout, and runs it."""
    # DVC knows what is cached, and Prefect's own cache could only disagree with it.
    return task(
        name=name,
        task_run_name=name,
        cache_policy=NO_CACHE,
        retry_condition_fn=lambda _task, _run, state: state.name != REFUSED,
        retries=len(_RETRY_DELAYS_S),
        retry_delay_seconds=_RETRY_DELAYS_S,
    )(_run_stage)


def _run_stage(name: str, pool: str, start_timeout_s: float) -> State:
    """Run the stage here if the flow is local, and else on a worker if it is out of date."""
    try:
        if not deployment.id:
            ran = logged_dvc(flow_run.id).reproduce(name)
        elif already_made(name):
            ran = False
        else:
            ran = dispatch(name, pool, start_timeout_s)
    except EegloomError as error:
        return refused(error)
    return _completed_state(ran=ran)


def work_on_stage(
    name: str, repository: str, commit: str, changes: Mapping[str, str], pipeline_run: str
) -> State:
    """Run a stage that `dispatch` sent to this worker, and publish the files that it changed.

    `changes` has the ID of an artifact for each file that differs from the commit's.
    """
    if not server_uri():
        get_run_logger().warning("MLFLOW_TRACKING_URI is not set, so runs stay on this worker.")
    try:
        texts = download(changes)
        with ending_if_cancelled():
            ran, changed = run_on_worker(name, repository, commit, texts, logged_dvc(pipeline_run))
    except EegloomError as error:
        return Cancelled() if is_cancelled(flow_run.id) else refused(error)
    upload(changed, "The files that this stage hands to the next")
    return _completed_state(ran=ran)


def logged_dvc(pipeline_run: str) -> Dvc:
    """Return a `Dvc` that prints to Prefect's log, and whose stages belong to `pipeline_run`."""
    return Dvc(get_run_logger().info, {PIPELINE_RUN: pipeline_run})


def refused(error: EegloomError) -> State:
    """Return the failed state for a user's mistake. Raising the error would print a traceback."""
    return Failed(name=REFUSED, message=str(error))


def _completed_state(*, ran: bool) -> State:
    return Completed() if ran else Completed(name=CACHED, message="DVC already has its outputs.")
