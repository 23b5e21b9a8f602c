"""Addresses of MLflow's pages."""

from collections.abc import Mapping
from urllib.parse import urlsplit

from eegloom.tracking.client import connect
from eegloom.tracking.settings import store_is_missing, tracking_uri

_DEFAULT_UI = "http://127.0.0.1:5000"


def runs_page(server: str, experiment_id: str, run_id: str = "") -> str:
    """Return the address of an experiment's list of runs, or of one run, without credentials."""
    url = urlsplit(server)
    host = url.netloc.rpartition("@")[2]
    root = url._replace(netloc=host).geturl().rstrip("/")
    page = f"{root}/#/experiments/{experiment_id}/runs"
    if run_id:
        page += f"/{run_id}"
    # Without a workflow type, MLflow opens an empty page for language models.
    return f"{page}?workflowType=machine_learning"


def find_run_page(experiment_name: str, tags: Mapping[str, str]) -> str | None:
    """Return the address of the latest parent run with one of `tags`, which are tried in order."""
    if store_is_missing():
        return None
    server = tracking_uri() if tracking_uri().startswith("http") else _DEFAULT_UI
    with connect() as client:
        experiment = client.get_experiment_by_name(experiment_name)
        if experiment is None or experiment.lifecycle_stage != "active":
            return None
        for tag, value in tags.items():
            query = f"tags.`{tag}` = '{value}' and tags.`eegloom.pipeline_run` LIKE '%'"
            if runs := client.search_runs([experiment.experiment_id], query, max_results=1):
                return runs_page(server, experiment.experiment_id, runs[0].info.run_id)
    return None
