"""Real servers and workers, on loopback."""

import subprocess
import sys
import urllib.request
from contextlib import contextmanager, suppress

from eegloom.core.processes import process_tree
from tests.support import environment, processes_with, wait_for


@contextmanager
def started(folder, *command, **variables):
    """Run `python -m` in the background, with its output in `folder`/log."""
    folder.mkdir(parents=True, exist_ok=True)
    with (
        (folder.parent / f"{folder.name}.log").open("a") as log,
        process_tree(
            [sys.executable, "-m", *map(str, command)],
            cwd=folder,
            env=environment(**variables),
            stdout=log,
            stderr=subprocess.STDOUT,
        ) as process,
    ):
        yield process


def answers(address):
    with suppress(OSError), urllib.request.urlopen(address, timeout=5):
        return True
    return False


@contextmanager
def mlflow_server(folder, port):
    options = ["--host", "127.0.0.1", "--port", port, "--workers", 1]
    options += ["--backend-store-uri", f"sqlite:///{folder / 'mlflow.db'}"]
    with started(folder, "mlflow", "server", *options, MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false"):
        wait_for(lambda: answers(f"http://127.0.0.1:{port}/health"), "MLflow")
        yield f"http://127.0.0.1:{port}"


def training_under_way(folder, stage, mark):
    """Wait for the stage's first checkpoints, and return its processes, known by `mark`."""
    wait_for(lambda: list(folder.rglob(f"{stage}-*/step-*[1-9]?-*.pt")), f"a checkpoint of {stage}")
    script = f"stages/{stage}.py"
    return [p for p in processes_with("TEST_MARK", mark) if script in p.info["cmdline"]]
