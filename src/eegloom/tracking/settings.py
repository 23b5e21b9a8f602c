"""Where runs are tracked."""

import os
from pathlib import Path

from filelock import FileLock
from pydantic import Field

from eegloom.core.section import Section

_STORE = "mlflow.db"


class TrackingSettings(Section):
    """How the study appears in MLflow. A change here reruns no stage."""

    name: str = Field("eegloom", pattern=r"^[^/:@%\s]+$")
    """The MLflow experiment and the registered model get this name, as in models:/NAME@champion."""


def study_root() -> Path:
    """Return the study's folder, even while DVC runs an experiment in a temporary copy of it."""
    here = Path(os.environ.get("DVC_ROOT", ".")).resolve()
    for folder in (here, *here.parents):
        if (folder / ".dvc").is_dir():
            return folder
    return here


def server_uri() -> str | None:
    return os.environ.get("MLFLOW_TRACKING_URI") or None


def embedded_store() -> Path:
    """Return the path of the SQLite file that holds the runs when no server is named."""
    return study_root() / _STORE


def store_is_missing() -> bool:
    """Return whether no server is named and the study has no embedded store yet."""
    return not server_uri() and not embedded_store().exists()


def tracking_uri() -> str:
    return server_uri() or f"sqlite:///{embedded_store().as_posix()}"


def study_store() -> Path | None:
    """Return the store in use if it is a study's own, which MLFLOW_TRACKING_URI may name too."""
    if not server_uri():
        return embedded_store()
    store = Path(tracking_uri().removeprefix("sqlite:///"))
    is_in_study = store.name == _STORE and store.is_file() and store.with_name(".dvc").is_dir()
    return store.resolve() if is_in_study else None


def study_lock(name: str) -> FileLock:
    """Return a lock that all of this study's processes share."""
    return FileLock(study_root() / ".eegloom" / "locks" / name)
