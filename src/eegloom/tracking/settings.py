"""Where runs are tracked."""

import os
from pathlib import Path

from filelock import FileLock
from pydantic import Field

from eegloom.core.section import Section

_STORE = "mlflow.db"


class TrackingSettings(Section):
    """No stage lists these, so a change to them reruns nothing."""

    name: str = Field("eegloom", pattern=r"^[^/:@%\s]+$")
    """Of the MLflow experiment and of the registered model."""


def study_root() -> Path:
    """The study's own folder, also while DVC runs an experiment in a temporary copy."""
    here = Path(os.environ.get("DVC_ROOT", ".")).resolve()
    return next((folder for folder in (here, *here.parents) if (folder / ".dvc").is_dir()), here)


def server_uri() -> str | None:
    return os.environ.get("MLFLOW_TRACKING_URI") or None


def embedded_store() -> Path:
    return study_root() / _STORE


def tracking_uri() -> str:
    return server_uri() or f"sqlite:///{embedded_store().as_posix()}"


def lock(name: str) -> FileLock:
    return FileLock(study_root() / ".eegloom" / "locks" / name)
