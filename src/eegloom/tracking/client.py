"""A connection to MLflow that gives up quickly, and that processes can share safely."""

import logging
import os
import uuid
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from mlflow import MlflowClient

from eegloom.tracking.settings import (
    embedded_store,
    server_uri,
    store_is_missing,
    study_lock,
    study_root,
    tracking_uri,
)

# By default, the first call to a server that is down takes four minutes to fail.
_CLIENT_ENVIRONMENT = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "10",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}

# An input example would be a piece of someone's EEG, and the signature says enough.
warnings.filterwarnings("ignore", ".*An input example was not provided", module="mlflow")


@contextmanager
def connect() -> Iterator[MlflowClient]:
    """Yield a client of the tracking server, or else of the study's embedded store."""
    for name, value in _CLIENT_ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    for library in ("mlflow", "alembic", "urllib3"):
        logging.getLogger(library).setLevel(logging.ERROR)
    # Two processes that both create the SQLite store can break it.
    with nullcontext() if server_uri() else study_lock("mlflow"):
        if store_is_missing():
            _create_store(embedded_store())
        yield MlflowClient(tracking_uri(), tracking_uri())


def _create_store(store: Path) -> None:
    """Create the store under a draft name and rename it, as a half-made store never recovers."""
    for abandoned in store.parent.glob(f"{store.name}.new-*"):
        abandoned.unlink()
    draft = store.with_name(f"{store.name}.new-{uuid.uuid4().hex}")
    MlflowClient(f"sqlite:///{draft}").search_experiments(max_results=1)
    draft.replace(store)


def find_or_create_experiment(client: MlflowClient, name: str) -> str:
    """Return the ID of the experiment called `name`."""
    if experiment := client.get_experiment_by_name(name):
        return str(experiment.experiment_id)
    artifacts = None if server_uri() else (study_root() / "mlruns").as_uri()
    return str(client.create_experiment(name, artifacts))
