"""A lab: a Prefect server, an MLflow server, two remotes, and a worker in its own folder a pool.

The tests follow one another, as the lab's days do.
"""

import json
import re
import shutil
import subprocess
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from signal import SIGKILL, SIGSTOP

import httpx
import mlflow
import psutil
import pytest

from eegloom.core.digest import digest
from eegloom.core.processes import end_tree
from eegloom.datasets.simulator import simulate_cohort
from eegloom.orchestration.cluster.network import free_port
from eegloom.recordings.listing.manifest import read_manifest, write_manifest
from tests.cluster.servers import answers, mlflow_server, started, training_under_way
from tests.support import STAGES, commit_all, processes_with, run, stages_run, wait_for

POOLS = ["eegloom-flow", "eegloom-cpu", "eegloom-gpu"]
FINAL = ("COMPLETED", "FAILED", "CANCELLED", "CRASHED")


class Patient(httpx.HTTPTransport):
    """The server answers 503 while its SQLite store is locked. Prefect's own client retries too."""

    def handle_request(self, request):
        for _ in range(10):
            if (answer := super().handle_request(request)).status_code != 503:
                break
            answer.close()
            time.sleep(1)
        return answer


@dataclass
class Lab:
    folder: Path
    variables: dict
    api: httpx.Client
    start_server: Callable
    server: subprocess.Popen

    def run(self, *command, status=0):
        return run(self.folder / "lab", *command, status=status, **self.variables)

    def find(self, kind, **body):
        return self.api.post(f"/{kind}/filter", json=body).raise_for_status().json()

    def start(self, **parameters):
        deployment = self.api.get("/deployments/name/eegloom/lab").json()["id"]
        address = f"/deployments/{deployment}/create_flow_run"
        answer = self.api.post(address, json={"parameters": parameters})
        assert answer.is_success, answer.text
        return answer.json()["id"]

    def ended(self, flow_run, timeout_s=900):
        def final_state():
            state = self.api.get(f"/flow_runs/{flow_run}").json()["state"]
            return state["type"] in FINAL and state

        return wait_for(final_state, "the run's end", timeout_s, every_s=1)

    def children(self, flow_run):
        found = self.find("flow_runs", flow_runs={"parent_flow_run_id": {"any_": [flow_run]}})
        return sorted(found, key=lambda child: child["created"])

    def outcomes(self, flow_run):
        return [(c["name"], c["work_pool_name"], c["state_name"]) for c in self.children(flow_run)]

    def summary(self, flow_run):
        return self.find(
            "artifacts",
            artifacts={"flow_run_id": {"any_": [flow_run]}, "type": {"any_": ["markdown"]}},
        )[0]["data"]

    def logs(self, flow_run):
        return "\n".join(
            line["message"]
            for line in self.find("logs", logs={"flow_run_id": {"any_": [flow_run]}})
        )


def deploy_with_the_first_releases_limit(lab):
    limit = "    concurrency_limit: {limit: 1, collision_strategy: CANCEL_NEW}\n"
    file = lab.folder / "lab/prefect.yaml"
    file.write_text(file.read_text().replace("    schedules: []\n", "    schedules: []\n" + limit))
    flow = lab.api.post("/flows/", json={"name": "eegloom"}).json()["id"]
    deployment = {"name": "lab", "flow_id": flow, "concurrency_limit": 1}
    lab.api.post("/deployments/", json=deployment).raise_for_status()


@pytest.fixture(scope="module")
def lab(new_study, tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("lab"), free_port()
    study = shutil.copytree(new_study, folder / "lab")
    run(folder, "git", "init", "--quiet", "--bare", "--initial-branch=main", "git-remote")
    run(study, "git", "remote", "add", "origin", folder / "git-remote")
    run(study, "dvc", "remote", "add", "--default", "store", folder / "dvc-remote")
    commit_all(study)
    run(study, "dvc", "push", "data")
    run(study, "git", "push", "--quiet", "origin", "main")

    api = f"http://127.0.0.1:{port}/api"
    variables = {"PREFECT_API_URL": api, "PREFECT_HOME": str(folder / "prefect")}
    variables["PREFECT_CLIENT_MAX_RETRIES"] = "8"  # On a slow machine, SQLite is often locked.
    with ExitStack() as stack:
        quick = {
            "PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS": "2",
            "PREFECT_UI_ENABLED": "false",
        }
        server = ["prefect", "server", "start", "--host", "127.0.0.1", "--port", port]

        def start_server():
            return stack.enter_context(started(folder / "prefect", *server, **variables, **quick))

        process = start_server()
        variables["MLFLOW_TRACKING_URI"] = stack.enter_context(
            mlflow_server(folder / "mlflow", free_port())
        )
        wait_for(lambda: answers(f"{api}/health"), "Prefect")
        lab = Lab(
            folder,
            variables,
            stack.enter_context(httpx.Client(base_url=api, timeout=60, transport=Patient())),
            start_server,
            process,
        )
        deploy_with_the_first_releases_limit(lab)
        lab.run("eegloom", "deploy", "--cron", "0 2 1 1 *", "--timezone", "Asia/Tokyo")
        for pool in POOLS:
            own = {
                "EEGLOOM_WORKSPACE": str(folder / pool),
                "TEST_MARK": str(folder / pool),
                "PREFECT_WORKER_QUERY_SECONDS": "2",
            }
            own["PREFECT_HOME"] = str(folder / pool / "home")
            worker = ["prefect", "worker", "start", "--pool", pool]
            worker += [] if pool == "eegloom-flow" else ["--limit", 1]
            stack.enter_context(started(folder / pool, *worker, **variables | own))
        for pool in POOLS:
            wait_for(lambda pool=pool: lab.find(f"work_pools/{pool}/workers"), pool, every_s=1)
        yield lab


@pytest.fixture(scope="module")
def scheduled(lab):
    """The first run, which a schedule starts, and in which the tokenizer's stage is killed."""
    before = lab.api.get("/deployments/name/eegloom/lab").json()["schedules"]
    lab.run("eegloom", "deploy", "--interval", 10)
    running = {"state": {"type": {"any_": ["RUNNING"]}}}
    (first,) = wait_for(
        lambda: lab.find("flow_runs", flow_runs=running, work_pools={"name": {"any_": POOLS[:1]}}),
        "the schedule",
        every_s=1,
    )
    lab.run("eegloom", "deploy", "--unschedule")
    gpu = lab.folder / "eegloom-gpu"
    training_under_way(gpu, "pretrain_tokenizer", str(gpu))[0].kill()
    return first, lab.ended(first["id"]), before


def test_the_flow_runs_with_no_server_and_shows_cached_stages(plain, tmp_path):
    copy = shutil.copytree(plain, tmp_path / "lab", ignore=shutil.ignore_patterns("mlflow.db"))
    said = run(copy, "eegloom", "flow", "--set", "embedder.steps=4", PREFECT_HOME=str(tmp_path))
    states = re.findall(r"Task run '(\w+)' - Finished in state (\w+)", said)
    assert states == list(zip(STAGES, ["Cached"] * 4 + ["Completed"] * 2, strict=True))
    assert "Task run 'validate' - Running stage 'validate'" in said
    changes = run(copy, "git", "diff", "--unified=0", "params.yaml").splitlines()
    assert changes[5:] == ["-  steps: 100", "+  steps: 4"]


def test_deploying_three_times_registers_everything_once(lab, scheduled):
    (schedule,) = (entry["schedule"] for entry in scheduled[2])
    assert (schedule["cron"], schedule["timezone"]) == ("0 2 1 1 *", "Asia/Tokyo")
    assert sorted(pool["name"] for pool in lab.find("work_pools")) == sorted(POOLS)
    deployments = {entry["name"]: entry for entry in lab.find("deployments")}
    assert sorted(deployments) == ["lab", "lab-on-eegloom-cpu", "lab-on-eegloom-gpu"]
    assert deployments["lab"]["schedules"] == []
    assert deployments["lab"]["global_concurrency_limit"] is None, "a restart would lose its lease"
    assert [entry["actions"][0]["state"] for entry in lab.find("automations")] == ["CRASHED"]


def test_a_scheduled_run_completes_on_both_pools_and_a_killed_stage_resumes(lab, scheduled):
    first, state, _ = scheduled
    assert (first["auto_scheduled"], state["name"]) == (True, "Completed"), state["message"]
    assert lab.outcomes(first["id"]) == [
        ("preprocess", "eegloom-cpu", "Completed"),
        ("pretrain_tokenizer", "eegloom-gpu", "Failed"),
        ("pretrain_tokenizer", "eegloom-gpu", "Completed"),
        ("audit_codebook", "eegloom-cpu", "Completed"),
        ("pretrain_encoder", "eegloom-cpu", "Completed"),
        ("train_embedder", "eegloom-gpu", "Completed"),
        ("validate", "eegloom-cpu", "Completed"),
    ]
    assert "Resuming from step" in lab.logs(lab.children(first["id"])[2]["id"])
    assert not list((lab.folder / "eegloom-gpu").rglob("corpus/test")), "test people never reach it"


def test_the_summary_has_the_metrics_and_links_to_the_mlflow_run(lab, scheduled):
    summary, uri = lab.summary(scheduled[0]["id"]), lab.variables["MLFLOW_TRACKING_URI"]
    runs = mlflow.MlflowClient(uri).search_runs(["1"], "tags.`mlflow.parentRunId` LIKE '%'")
    (parent,) = {child.data.tags["mlflow.parentRunId"] for child in runs}
    assert len(runs) == 5
    assert f"({uri}/#/experiments/1/runs/{parent}" in summary
    assert "| model.equal_error_rate |" in summary
    assert "## validate (simulated data)" in summary


def test_a_fresh_clone_pulls_the_model_that_plain_dvc_repro_gives(lab, scheduled, plain, tmp_path):
    run(tmp_path, "git", "clone", lab.folder / "git-remote", "clone")
    assert "Equal error rate" in run(tmp_path / "clone", "eegloom", "results")
    assert digest(tmp_path / "clone/outputs/model") == digest(plain / "outputs/model")
    assert stages_run(run(tmp_path / "clone", "dvc", "repro")) == []


def test_a_run_with_nothing_new_sends_no_stage_to_a_worker(lab, scheduled):
    second = lab.start()
    assert lab.ended(second)["name"] == "Completed"
    assert lab.children(second) == []
    tasks = lab.find("task_runs", flow_runs={"id": {"any_": [second]}})
    assert {task["name"]: task["state_name"] for task in tasks} == dict.fromkeys(STAGES, "Cached")
    assert "/#/experiments/1/runs/" in lab.summary(second)
    assert len(lab.run("git", "ls-remote", "origin", "results/*").splitlines()) == 1


def test_a_run_after_new_recordings_are_pushed_uses_them(lab, scheduled, tmp_path):
    (local,) = (lab.folder / "eegloom-cpu").glob("*/stages/preprocess/.dvc/config.local")
    run(local.parents[1], "dvc", "remote", "modify", "--local", "store", "jobs", 3)
    simulate_cohort(tmp_path, people=2, seconds=12, seed=1)
    changes = {"dataset": "new", "split": "test"}
    write_manifest(tmp_path, [row.model_copy(update=changes) for row in read_manifest(tmp_path)])
    lab.run("eegloom", "add", tmp_path)
    lab.run("dvc", "push", "data")
    lab.run("git", "push", "origin", "main")
    third = lab.start()
    assert lab.ended(third)["name"] == "Completed"
    assert [child["name"] for child in lab.children(third)] == ["preprocess", "validate"]
    assert "jobs = 3" in local.read_text(), "a worker keeps its own settings for the remote"
    lab.run("eegloom", "results")
    assert json.loads((lab.folder / "lab/outputs/metrics/validate.json").read_text())["people"] == 4


def test_a_users_mistake_is_not_retried(lab, scheduled):
    state = lab.ended(wrong := lab.start(overrides={"embedder.label": "stat"}))
    assert state["type"] == "FAILED"
    assert "Did you mean 'state'?" in state["message"]
    assert lab.outcomes(wrong) == [("preprocess", "eegloom-cpu", "Refused")]
    assert "Did you mean 'state'?" in lab.summary(wrong)


@pytest.fixture(scope="module")
def endless(lab, scheduled):
    """A run that trains until it is cancelled. Its params.yaml is too large for a parameter."""
    with (lab.folder / "lab/params.yaml").open("a") as params:
        params.write(f"# {'A long note. ' * 50_000}\n")
    commit_all(lab.folder / "lab")
    lab.run("git", "push", "origin", "main")
    return lab.start(overrides={"tokenizer.steps": 10**7})


def test_training_outlasts_a_restart_of_the_server_and_a_second_run_gives_way(lab, endless):
    gpu = lab.folder / "eegloom-gpu"
    training = training_under_way(gpu, "pretrain_tokenizer", str(gpu))
    end_tree(lab.server.pid)
    time.sleep(20)  # With the start, so long that Prefect stops listening for a cancellation.
    lab.start_server()
    wait_for(lambda: answers(f"{lab.variables['PREFECT_API_URL']}/health"), "Prefect")
    second = lab.ended(lab.start())
    assert (second["type"], "earlier run" in second["message"]) == ("CANCELLED", True)
    assert lab.outcomes(endless) == [("pretrain_tokenizer", "eegloom-gpu", "Running")]
    assert training
    assert all(process.is_running() for process in training)


def test_cancelling_leaves_no_process_behind(lab, endless):
    gpu = lab.folder / "eegloom-gpu"
    training_under_way(gpu, "pretrain_tokenizer", str(gpu))
    lab.api.post(
        f"/flow_runs/{endless}/set_state", json={"state": {"type": "CANCELLING"}}
    ).raise_for_status()
    assert lab.ended(endless)["type"] == "CANCELLED"
    (child,) = lab.children(endless)
    assert lab.ended(child["id"])["type"] == "CANCELLED"
    for pool in POOLS:
        mark = str(lab.folder / pool)
        wait_for(
            lambda mark=mark: len(processes_with("TEST_MARK", mark)) == 1, "only the worker", 60
        )
    assert lab.outcomes(endless) == [("pretrain_tokenizer", "eegloom-gpu", "Cancelled")]
    assert lab.ended(endless)["type"] == "CANCELLED"


def test_a_stage_whose_whole_worker_dies_is_marked_crashed(lab, scheduled):
    endless, gpu = lab.start(overrides={"tokenizer.steps": 10**8}), lab.folder / "eegloom-gpu"
    wait_for(lambda: len(lab.children(endless)) == 1, "the stage", every_s=1)
    (child,) = lab.children(endless)
    wait_for(lambda: "Running stage" in lab.logs(child["id"]), "its start", every_s=1)
    tree = processes_with("TEST_MARK", str(gpu))
    for signal in (SIGSTOP, SIGKILL):  # As when its host dies, none may report another's end.
        for process in tree:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(signal)
    state = lab.ended(child["id"], timeout_s=240)
    assert (state["type"], state["message"]) == ("CRASHED", "Its heartbeat stopped.")
