"""Registering a study in Prefect. prefect.yaml is filled in first, and then deployed as it is."""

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
from prefect.exceptions import ObjectAlreadyExists
from prefect.settings import get_current_settings
from prefect.workers.process import ProcessWorker
from pydantic import ValidationError
from ruamel.yaml import YAML

from eegloom.core.console import log
from eegloom.core.errors import EegloomError
from eegloom.core.storage import atomic_write
from eegloom.orchestration.git import commit, git
from eegloom.orchestration.graph import dvc_errors, read_graph
from eegloom.orchestration.prefect.dispatch import STAGE_FLOW, stage_deployment
from eegloom.orchestration.prefect.server import reachable
from eegloom.study.params import read_params

Schedules = list[dict[str, Any]]

_HERE = Path()
_FILE = Path("prefect.yaml")
_SILENCE = timedelta(seconds=120)  # Four heartbeats.


def schedules(
    cron: str | None, interval_s: int | None, timezone: str | None, *, unschedule: bool
) -> Schedules | None:
    """The schedules that the options ask for. None keeps those in prefect.yaml."""
    if sum(map(bool, (cron, interval_s, unschedule))) > 1 or (
        timezone and not (cron or interval_s)
    ):
        raise EegloomError(
            "Give one of --cron, --interval and --unschedule; --timezone goes with the first two."
        )
    if not (cron or interval_s):
        return [] if unschedule else None
    schedule: dict[str, Any] = {"cron": cron} if cron else {"interval": interval_s}
    schedule["timezone"] = timezone or "UTC"
    try:
        construct_schedule(**schedule)
    except ValidationError as error:
        raise EegloomError(f"The schedule is not valid: {error.errors()[0]['msg']:.200}") from None
    return [schedule | {"slug": "eegloom"}]


def deploy_study(new_schedules: Schedules | None) -> None:
    name, source = read_params().tracking.name, _source()
    if not get_current_settings().api.url:
        raise EegloomError(
            "PREFECT_API_URL is not set. Point it at a server from `prefect server start`."
        )
    with reachable() as client:
        pools = _fill_in(name, source, new_schedules)
        for pool in pools:
            template = ProcessWorker.get_default_base_job_template()
            with suppress(ObjectAlreadyExists):
                client.create_work_pool(
                    WorkPoolCreate(name=pool, type="process", base_job_template=template)
                )
        command = [sys.executable, "-m", "prefect", "--no-prompt", "deploy", "--all"]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            raise EegloomError(f"`prefect deploy` failed:\n{(done.stdout + done.stderr)[-2000:]}")
        if new_schedules == []:  # `prefect deploy` takes an empty list for no change.
            deployed = client.read_deployment_by_name(f"eegloom/{name}")
            for schedule in deployed.schedules:
                client.delete_deployment_schedule(deployed.id, schedule.id)
        _detect_crashes(client, name, pools)
    commit(_HERE, "Deploy to Prefect", str(_FILE))
    log.info("Deployed eegloom/%s. Each pool needs a worker:", name)
    for pool in pools:
        log.info("  prefect worker start --pool %s", pool)
    log.info("Runs use what is pushed to %s. To start one now:", source["branch"])
    log.info("  prefect deployment run eegloom/%s", name)


def _source() -> dict[str, str]:
    """Where workers find the study."""
    url = git(_HERE, "remote", "get-url", "origin", check=False)
    branch = git(_HERE, "branch", "--show-current")
    if not url:
        raise EegloomError("Workers need a git remote. Run `git remote add origin URL`, and push.")
    if (parts := urlsplit(url)).password or (parts.scheme.startswith("http") and parts.username):
        raise EegloomError(
            "The git remote's URL holds credentials, which would be stored in prefect.yaml and "
            "on the server. Give workers an SSH key or a git credential helper instead."
        )
    if not git(_HERE, "ls-remote", "--heads", "origin", f"refs/heads/{branch}"):
        raise EegloomError(f"The git remote has no branch '{branch}'. Run `git push origin HEAD`.")
    with dvc_errors(), Repo() as repo:
        if not repo.config.read("repo").get("core", {}).get("remote"):
            raise EegloomError(
                "Workers need a DVC remote. Run `dvc remote add --default NAME URL`, "
                "`dvc push`, and then commit and push."
            )
    return {
        "repository": Path(url).resolve().as_uri() if Path(url).exists() else url,
        "branch": branch,
    }


def _fill_in(name: str, source: dict[str, str], new_schedules: Schedules | None) -> list[str]:
    """Keep the user's own edits, and return the pools."""
    yaml = YAML()
    yaml.indent(sequence=4, offset=2)
    content = yaml.load(_FILE)
    content["pull"][0]["prefect.deployments.steps.git_clone"].update(source)
    pipeline, *stages = content["deployments"]
    pipeline["name"] = name
    if new_schedules is not None:
        pipeline["schedules"] = new_schedules
    by_pool = {entry["work_pool"]["name"]: entry for entry in stages}
    for node in read_graph().values():
        if node.pool == pipeline["work_pool"]["name"]:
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
    with atomic_write(_FILE) as draft:
        yaml.dump(content, draft)
    return [pipeline["work_pool"]["name"], *by_pool]


def _detect_crashes(client: SyncPrefectClient, name: str, pools: list[str]) -> None:
    """A run whose host died would stay Running for ever, and hold the concurrency slot."""
    heartbeat = "prefect.flow-run.heartbeat"
    endings = ("Completed", "Cached", "Failed", "Refused", "Cancelled", "Crashed", "TimedOut")
    names = [f"eegloom/{name}", *(f"{STAGE_FLOW}/{stage_deployment(name, p)}" for p in pools[1:])]
    # A heartbeat has its deployment's id, and not its name.
    ids = [f"prefect.deployment.{client.read_deployment_by_name(own).id}" for own in names]
    trigger = EventTrigger.model_validate(
        {
            "posture": Posture.Proactive,
            "after": {heartbeat},
            "expect": {heartbeat, *(f"prefect.flow-run.{ending}" for ending in endings)},
            "within": _SILENCE,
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
