"""Register a study in Prefect, by filling in prefect.yaml and deploying that file."""

import subprocess
import sys
from contextlib import suppress
from copy import deepcopy
from datetime import timedelta
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from dvc.repo import Repo
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.client.schemas.objects import StateType
from prefect.client.schemas.schedules import construct_schedule
from prefect.events.actions import ChangeFlowRunState
from prefect.events.schemas.automations import AutomationCore, EventTrigger, Posture
from prefect.exceptions import ObjectAlreadyExists, ObjectNotFound
from prefect.settings import get_current_settings
from prefect.types.names import BANNED_CHARACTERS
from prefect.workers.process import ProcessWorker
from pydantic import ValidationError

from eegloom.core.console import log
from eegloom.core.errors import EegloomError
from eegloom.core.storage import write_file
from eegloom.orchestration.prefect.dispatch import STAGE_FLOW, stage_deployment
from eegloom.orchestration.prefect.server import connect_to_prefect
from eegloom.orchestration.repository.git import commit, git
from eegloom.orchestration.repository.graph import dvc_errors, read_graph
from eegloom.orchestration.repository.locks import lock_study
from eegloom.study.params import read_params
from eegloom.study.params_writer import dump_yaml, load_yaml

Schedules = list[dict[str, Any]]

_PREFECT_FILE = Path("prefect.yaml")
# The flow prevents concurrent runs by itself, in a way that survives a restart of the server.
_LIMIT_OF_VERSION_1 = {"limit": 1, "collision_strategy": "CANCEL_NEW"}
_CRASHED_AFTER = timedelta(seconds=120)  # This is four missed heartbeats.


def schedules(
    cron: str | None, interval_s: int | None, timezone: str | None, *, unschedule: bool
) -> Schedules | None:
    """Return the schedules that the options ask for, or None to keep those in prefect.yaml."""
    chosen = [option for option in (cron, interval_s, unschedule) if option]
    scheduled = bool(cron or interval_s)
    if len(chosen) > 1 or (timezone and not scheduled):
        raise EegloomError(
            "Give one of --cron, --interval and --unschedule; --timezone goes with the first two."
        )
    if unschedule:
        return []
    if not scheduled:
        return None
    schedule: dict[str, Any] = {"cron": cron} if cron else {"interval": interval_s}
    schedule["timezone"] = timezone or "UTC"
    try:
        construct_schedule(**schedule)
    except ValidationError as error:
        raise EegloomError(f"The schedule is not valid: {error.errors()[0]['msg']:.200}") from None
    return [schedule | {"slug": "eegloom"}]


def deployment_name(study: str) -> str:
    """Return a study's name with a hyphen for each character that Prefect bans, such as &."""
    return "".join("-" if character in BANNED_CHARACTERS else character for character in study)


def deploy_study(new_schedules: Schedules | None) -> None:
    """Register the study's work pools, deployments and crash detection. It is safe to repeat."""
    name = deployment_name(read_params().tracking.name)
    source = _git_source()
    _require_dvc_remote()
    if not get_current_settings().api.url:
        raise EegloomError(
            "PREFECT_API_URL is not set. Point it at a server from `prefect server start`."
        )
    with lock_study(), connect_to_prefect() as client:
        flow_pool, stage_pools = _update_prefect_file(name, source, new_schedules)
        pools = [flow_pool, *stage_pools]
        for pool in pools:
            _create_pool(client, pool)
        # `prefect deploy` takes an empty list for no change, and would schedule new runs.
        if new_schedules == []:
            with suppress(ObjectNotFound):
                _delete_schedules(client, name)
        _run_prefect_deploy()
        _set_up_crash_detection(client, name, stage_pools)
        commit("Deploy to Prefect", str(_PREFECT_FILE))
    log.info("Deployed eegloom/%s. Each pool needs a worker:", name)
    for pool in pools:
        limit = "" if pool == flow_pool else " --limit 1"
        log.info("  prefect worker start --pool %s%s", pool, limit)
    log.info("Runs use what is pushed to %s. To start one now:", source["branch"])
    log.info("  prefect deployment run eegloom/%s", name)


def _git_source() -> dict[str, str]:
    """Return the repository and the branch from which workers clone the study."""
    url = git("remote", "get-url", "origin", check=False)
    branch = git("branch", "--show-current")
    if not url:
        raise EegloomError("Workers need a git remote. Run `git remote add origin URL`, and push.")
    address = urlsplit(url)
    if address.password or (address.scheme.startswith("http") and address.username):
        raise EegloomError(
            "The git remote's URL holds credentials, which would be stored in prefect.yaml and "
            "on the server. Give workers an SSH key or a git credential helper instead."
        )
    if not git("ls-remote", "--heads", "origin", f"refs/heads/{branch}"):
        raise EegloomError(f"The git remote has no branch '{branch}'. Run `git push origin HEAD`.")
    if Path(url).exists():
        url = Path(url).resolve().as_uri()
    return {"repository": url, "branch": branch}


def _require_dvc_remote() -> None:
    with dvc_errors(), Repo() as repo:
        if not repo.config.read("repo").get("core", {}).get("remote"):
            raise EegloomError(
                "Workers need a DVC remote. Run `dvc remote add --default NAME URL`, "
                "`dvc push`, and then commit and push."
            )


def _update_prefect_file(
    name: str, source: dict[str, str], new_schedules: Schedules | None
) -> tuple[str, list[str]]:
    """Fill in prefect.yaml, and return the flow's pool and the stages' pools.

    Each pool in dvc.yaml gets a deployment. The user's other edits to the file stay.
    """
    content = load_yaml(_PREFECT_FILE.read_text(encoding="utf-8"))
    content["pull"][0]["prefect.deployments.steps.git_clone"].update(source)
    pipeline, *stages = content["deployments"]
    pipeline["name"] = name
    if pipeline.get("concurrency_limit") == _LIMIT_OF_VERSION_1:
        pipeline["concurrency_limit"] = None
    if new_schedules is not None:
        pipeline["schedules"] = new_schedules
    flow_pool = pipeline["work_pool"]["name"]
    by_pool = {entry["work_pool"]["name"]: entry for entry in stages}
    for node in read_graph().values():
        if node.pool == flow_pool:
            raise EegloomError(
                f"dvc.yaml sends {node.name} to {node.pool}, where it could wait for ever behind "
                "the run that started it. Name another pool."
            )
        if node.pool not in by_pool:
            by_pool[node.pool] = deepcopy(stages[0])
            by_pool[node.pool]["work_pool"]["name"] = node.pool
            content["deployments"].append(by_pool[node.pool])
    for pool, entry in by_pool.items():
        entry["name"] = stage_deployment(name, pool)
    write_file(_PREFECT_FILE, dump_yaml(content))
    return flow_pool, list(by_pool)


def _create_pool(client: SyncPrefectClient, pool: str) -> None:
    template = ProcessWorker.get_default_base_job_template()
    with suppress(ObjectAlreadyExists):
        client.create_work_pool(
            WorkPoolCreate(name=pool, type="process", base_job_template=template)
        )


def _run_prefect_deploy() -> None:
    command = [sys.executable, "-m", "prefect", "--no-prompt", "deploy", "--all"]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        raise EegloomError(f"`prefect deploy` failed:\n{(result.stdout + result.stderr)[-2000:]}")


def _delete_schedules(client: SyncPrefectClient, name: str) -> None:
    deployment = client.read_deployment_by_name(f"eegloom/{name}")
    for schedule in deployment.schedules:
        client.delete_deployment_schedule(deployment.id, schedule.id)


def _set_up_crash_detection(client: SyncPrefectClient, name: str, stage_pools: list[str]) -> None:
    """Make Prefect mark a run as Crashed when its heartbeat stops.

    Otherwise a run whose host died would stay Running for ever, and keep later runs from starting.
    """
    heartbeat = "prefect.flow-run.heartbeat"
    endings = ("Completed", "Cached", "Failed", "Refused", "Cancelled", "Crashed", "TimedOut")
    deployments = [f"eegloom/{name}"]
    deployments += [f"{STAGE_FLOW}/{stage_deployment(name, pool)}" for pool in stage_pools]
    # A heartbeat carries its deployment's ID, and not its name.
    ids = [
        f"prefect.deployment.{client.read_deployment_by_name(deployment).id}"
        for deployment in deployments
    ]
    trigger = EventTrigger.model_validate(
        {
            "posture": Posture.Proactive,
            "after": {heartbeat},
            "expect": {heartbeat, *(f"prefect.flow-run.{ending}" for ending in endings)},
            "within": _CRASHED_AFTER,
            "threshold": 1,
            "for_each": {"prefect.resource.id"},
            "match": {"prefect.resource.id": "prefect.flow-run.*"},
            "match_related": {"prefect.resource.role": "deployment", "prefect.resource.id": ids},
        }
    )
    action = ChangeFlowRunState(state=StateType.CRASHED, message="Its heartbeat stopped.")
    automation = AutomationCore(
        name=f"eegloom: crashed runs of {name}", trigger=trigger, actions=[action]
    )
    if existing := client.read_automations_by_name(automation.name):
        client.update_automation(existing[0].id, automation)
    else:
        client.create_automation(automation)
