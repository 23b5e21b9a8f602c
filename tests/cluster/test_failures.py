"""Kills, outages, full disks and several processes, under plain `dvc repro`."""

import json
import re
import resource
import shutil
import subprocess
import sys
from contextlib import ExitStack

import mlflow
import pytest

from eegloom.core.digest import digest
from eegloom.orchestration.cluster.network import free_port
from tests.cluster.servers import mlflow_server, started, training_under_way
from tests.support import environment, processes_with, run, set_params, wait_for

TRAINING = ["pretrain_tokenizer", "train_embedder"]


@pytest.fixture
def study(plain, tmp_path):
    """A copy with its corpus, in which training has to run again."""
    copy = shutil.copytree(
        plain, tmp_path / "lab", ignore=shutil.ignore_patterns("runs", "mlflow.db")
    )
    for name in ("tokenizer", "embedder"):
        shutil.rmtree(copy / "outputs" / name)
    (copy / "dvc.lock").write_text((copy / "dvc.lock").read_text().replace("seed: 0", "seed: 9"))
    return copy


def interrupt(study, stage, how, **variables):
    mark = str(study)
    with started(study, "dvc", "repro", stage, TEST_MARK=mark, **variables) as dvc:
        how(dvc, training_under_way(study, stage, mark))
        wait_for(lambda: not processes_with("TEST_MARK", mark), "every process to end")
        assert dvc.wait() != 0
    return (study.parent / f"{study.name}.log").read_text()


def kill_stage(dvc, stages):
    stages[0].kill()


def steps_of(uri, stage):
    client = mlflow.MlflowClient(uri, uri)
    experiment = client.get_experiment_by_name("lab").experiment_id
    (found,) = client.search_runs([experiment], f"run_name = '{stage}'")
    assert found.info.status == "FINISHED"
    return sorted(
        point.step for point in client.get_metric_history(found.info.run_id, "training/loss")
    )


def test_kill_9_in_each_training_stage_ends_with_the_same_bits_and_curves(study, plain):
    for stage in TRAINING:
        interrupt(study, stage, kill_stage)
        assert "Resuming from step" in run(study, "dvc", "repro", stage)
    for folder in ("tokenizer", "embedder", "plots"):
        assert digest(study / "outputs" / folder) == digest(plain / "outputs" / folder)
    uri = f"sqlite:///{study / 'mlflow.db'}"
    assert steps_of(uri, "pretrain_tokenizer") == list(range(4, 161, 4))
    assert steps_of(uri, "train_embedder") == list(range(2, 101, 2))


def test_killing_dvc_saves_and_ends_the_stage_and_other_settings_do_not_resume_it(study):
    assert "Saved step" in interrupt(study, TRAINING[0], lambda dvc, _: dvc.kill())
    assert not (study / "outputs/tokenizer").exists()
    set_params(study, "tokenizer.steps=20")
    assert "Resuming" not in run(study, "dvc", "repro", TRAINING[0])


def test_records_outlive_an_mlflow_server_that_goes_away(study, tmp_path):
    port, stage, mark = free_port(), TRAINING[0], str(study)
    uri = {"MLFLOW_TRACKING_URI": f"http://127.0.0.1:{port}"}
    with ExitStack() as stack:
        with mlflow_server(tmp_path / "mlflow", port) as address:
            dvc = stack.enter_context(started(study, "dvc", "repro", stage, TEST_MARK=mark, **uri))
            (process,) = training_under_way(study, stage, mark)
            wait_for(
                lambda: mlflow.MlflowClient(address).get_experiment_by_name("lab"), "a delivery"
            )
            process.suspend()  # Or it might finish while the server stops.
        process.resume()
        assert dvc.wait() == 0
    assert "MLflow did not take a record" in (tmp_path / "lab.log").read_text()
    assert "1 records still wait" in run(study, "eegloom", "sync", status=2, **uri)
    with mlflow_server(tmp_path / "mlflow", port) as address:
        run(study, "eegloom", "sync", **uri)
        assert steps_of(address, stage) == list(range(4, 161, 4))


def test_a_disk_that_takes_no_more_gives_a_clear_error_and_no_partial_output(study):
    set_params(study, "runtime.checkpoint_every_s=999", "tokenizer.steps=2", "tokenizer.width=512")
    limit = 4_000_000  # The weights are larger, and the stores of DVC and MLflow smaller.
    done = subprocess.run(
        [sys.executable, "-m", "dvc", "repro", TRAINING[0]],
        cwd=study,
        env=environment(),
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )
    assert "Error: The disk is full" in done.stderr
    assert "Traceback" not in done.stderr
    assert not (study / "outputs/tokenizer").exists()


def test_two_processes_train_both_stages_and_resume_after_a_kill(study):
    set_params(study, "runtime.processes=2", "tokenizer.steps=60", "embedder.steps=4")
    # The launcher is killed; its ranks notice, save and end.
    assert "Saved step" in interrupt(study, TRAINING[0], kill_stage)
    said = run(study, "dvc", "repro", TRAINING[1])
    assert len(re.findall("Training as 2 processes", said)) == 2
    assert len(re.findall("Resuming from step", said)) == 1
    assert steps_of(f"sqlite:///{study / 'mlflow.db'}", TRAINING[0]) == list(range(4, 61, 4))
    assert json.loads((study / "outputs/metrics/train_embedder.json").read_text())["steps"] == 4


@pytest.mark.usefixtures("offline")
def test_a_mistake_that_every_process_meets_is_told_once(study):
    set_params(study, "runtime.processes=2", "tokenizer.batch_size=7")
    said = run(study, "dvc", "repro", TRAINING[0], status=255)
    assert said.count("batch_size is 7, which 2 processes cannot share") == 1
    assert "exited with 2" in said


def test_a_rank_that_fails_ends_the_others_though_leaving_the_group_would_wait_for_them(study):
    """NCCL's `destroy_process_group` waits for all ranks, which is imitated here."""
    script = study / "stages/pretrain_tokenizer.py"
    sabotage = """import os, time, torch
torch.distributed.destroy_process_group = lambda: time.sleep(3600)
if os.environ.get("RANK") == "1":
    torch.Tensor.backward = lambda *_: 1 / 0
"""
    script.write_text(sabotage + script.read_text())
    set_params(study, "runtime.processes=2")
    with started(study, "dvc", "repro", TRAINING[0], TEST_MARK=str(study)) as dvc:
        wait_for(lambda: dvc.poll(), "the stage to fail")
    assert "ZeroDivisionError" in (study.parent / "lab.log").read_text()
    wait_for(lambda: not processes_with("TEST_MARK", str(study)), "every process to end")


@pytest.mark.parametrize("hosts", [1, 2])
@pytest.mark.usefixtures("offline")
def test_from_the_shell_of_salloc_srun_starts_a_launcher_on_each_host(
    study, plain, tmp_path, hosts
):
    """srun and scontrol are stand-ins here, which put all the job's hosts on this machine."""
    programs = {
        "srun": 'while [ "${1#--}" != "$1" ]; do shift; done\necho srun started\n'
        "export SLURM_STEP_NODELIST='node[1-2]' SLURMD_NODENAME=node\n"
        + ('SLURM_NODEID=1 "$@" & SLURM_NODEID=0 "$@" && wait $!' if hosts == 2 else '"$@"'),
        "scontrol": """[ "$*" = 'show hostnames node[1-2]' ] && echo 127.0.0.1 && echo second""",
    }
    for name, text in programs.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / name).chmod(0o755)
    set_params(study, f"runtime.hosts={hosts}", "tokenizer.steps=4")
    path = f"{tmp_path}:{environment()['PATH']}"
    said = run(study, "dvc", "repro", TRAINING[0], PATH=path, SLURM_JOB_ID="1")
    assert (said.count("srun started"), said.count("on each of 2 hosts")) == (1, 2 * (hosts == 2))
    first_losses = [
        float(
            (folder / "outputs/plots/pretrain_tokenizer/validation.csv")
            .read_text()
            .split()[1]
            .split(",")[1]
        )
        for folder in (study, plain)
    ]
    assert first_losses[0] == pytest.approx(first_losses[1], rel=1e-3)
