"""Addresses of MLflow's pages."""

from collections.abc import Mapping
from urllib.parse import urlsplit

from eegloom.tracking.client import connected
from eegloom.tracking.settings import embedded_store, server_uri, tracking_uri

_DEFAULT_UI = "http://127.0.0.1:5000"


def runs_page(server: str, experiment: str, run: str = "") -> str:
    """An experiment's own address opens on an empty page for language models."""
    parts = urlsplit(server)
    public = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl().rstrip("/")
    return (
        f"{public}/#/experiments/{experiment}/runs{run and '/'}{run}?workflowType=machine_learning"
    )


def find_run_page(name: str, tags: Mapping[str, str]) -> str | None:
    """The page of the latest parent run that has the first of `tags`, else the next, and so on."""
    if not server_uri() and not embedded_store().exists():
        return None
    server = tracking_uri() if tracking_uri().startswith("http") else _DEFAULT_UI
    with connected() as client:
        if experiment := client.get_experiment_by_name(name):
            for tag, value in tags.items():
                query = f"tags.`{tag}` = '{value}' and tags.`eegloom.pipeline_run` LIKE '%'"
                for run in client.search_runs([experiment.experiment_id], query, max_results=1):
                    return runs_page(server, experiment.experiment_id, run.info.run_id)
    return None
