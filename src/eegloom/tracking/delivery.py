"""Send a record from disk to MLflow. Sending it again, even after a failure, duplicates nothing."""

from pathlib import Path
from typing import NamedTuple

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag

from eegloom.tracking.client import connect, find_or_create_experiment
from eegloom.tracking.record import ARTIFACTS, MODEL, Record, read_points
from eegloom.tracking.registry import ChampionRule, register


class _RunIds(NamedTuple):
    """Each stage has an MLflow run, nested in a parent run for the whole pipeline."""

    parent: str
    stage: str


class Delivery:
    """Sends one record's folder, and remembers what has arrived so as to send only what is new."""

    def __init__(self, folder: Path, beats_champion: ChampionRule) -> None:
        self._folder = folder
        self._beats_champion = beats_champion
        self._runs: _RunIds | None = None
        self._last_steps: dict[str, int] = {}

    def send(self) -> None:
        """Send the new points of the curves and, if the stage has ended, everything else."""
        record = Record.load(self._folder)
        with connect() as client:
            if self._runs is None:
                self._runs = _open_runs(client, record)
            self._send_points(client, self._runs.stage)
            if record.status != "RUNNING":
                self._close_runs(client, record, self._runs)

    def _send_points(self, client: MlflowClient, run_id: str) -> None:
        # A call that fails may have delivered some points, so the next one must ask MLflow again.
        last_steps = self._last_steps
        self._last_steps = {}
        unsent = []
        for point in read_points(self._folder):
            for name, value in point.metrics.items():
                if name not in last_steps:
                    history = client.get_metric_history(run_id, name)
                    last_steps[name] = max((metric.step for metric in history), default=-1)
                if point.step > last_steps[name]:
                    last_steps[name] = point.step
                    unsent.append(Metric(name, value, point.time_ms, point.step))
        if unsent:
            client.log_batch(run_id, metrics=unsent)
        self._last_steps = last_steps

    def _close_runs(self, client: MlflowClient, record: Record, runs: _RunIds) -> None:
        client.log_batch(
            runs.stage,
            metrics=_final_metrics(record, prefix=""),
            tags=_run_tags(record.tags | record.shared_tags),
        )
        client.log_batch(
            runs.parent,
            metrics=_final_metrics(record, prefix=f"{record.stage}."),
            tags=_run_tags(record.shared_tags),
        )
        if (self._folder / ARTIFACTS).is_dir():
            client.log_artifacts(runs.stage, str(self._folder / ARTIFACTS))
        if record.candidate:
            register(client, runs.stage, self._folder / MODEL, record, self._beats_champion)
        for run_id in (runs.stage, runs.parent):
            client.set_terminated(run_id, record.status, record.ended_ms)


def _open_runs(client: MlflowClient, record: Record) -> _RunIds:
    """Find or create the record's two runs, give them its settings, and mark them as running."""
    experiment_id = find_or_create_experiment(client, record.experiment)

    def open_run(name: str, id_tag: str, id_value: str, tags: dict[str, str]) -> str:
        query = f"tags.`{id_tag}` = '{id_value}'"
        if matches := client.search_runs([experiment_id], query, max_results=1):
            run = matches[0]
        else:
            run = client.create_run(experiment_id, record.started_ms, {id_tag: id_value}, name)
        # MLflow refuses to change a param that a run already has.
        new_params = [
            Param(key, value) for key, value in record.params.items() if key not in run.data.params
        ]
        client.log_batch(run.info.run_id, params=new_params, tags=_run_tags(tags))
        client.update_run(run.info.run_id, "RUNNING")
        return str(run.info.run_id)

    parent_name = record.shared_tags.get("dvc.experiment", f"pipeline-{record.pipeline_run[-8:]}")
    parent = open_run(parent_name, "eegloom.pipeline_run", record.pipeline_run, record.shared_tags)
    stage_tags = record.tags | record.shared_tags | {"mlflow.parentRunId": parent}
    return _RunIds(parent, open_run(record.stage, "eegloom.record", record.id, stage_tags))


def _final_metrics(record: Record, prefix: str) -> list[Metric]:
    time_ms = record.ended_ms or record.started_ms
    return [Metric(prefix + name, value, time_ms, step=0) for name, value in record.metrics.items()]


def _run_tags(tags: dict[str, str]) -> list[RunTag]:
    return [RunTag(name, value) for name, value in tags.items()]
