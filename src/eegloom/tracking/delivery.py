"""From a record on disk to MLflow. Delivering again, or after a failure, duplicates nothing."""

from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag

from eegloom.tracking.client import connected, experiment_id
from eegloom.tracking.record import ARTIFACTS, MODEL, Record, read_points
from eegloom.tracking.registry import ChampionRule, register


class Delivery:
    """Remembers what has arrived, so that repeated calls send only what is new."""

    def __init__(self, folder: Path, beats_champion: ChampionRule) -> None:
        self._folder = folder
        self._beats_champion = beats_champion
        self._runs: tuple[str, str] | None = None
        self._last_steps: dict[str, int] = {}

    def send(self) -> None:
        record = Record.load(self._folder)
        with connected() as client:
            parent, run = self._runs = self._runs or _open_runs(client, record)
            self._send_points(client, run)
            if record.status != "RUNNING":
                self._close(client, record, parent, run)

    def _send_points(self, client: MlflowClient, run: str) -> None:
        # Forgotten if the call fails, since some of the points may have arrived.
        last_steps, self._last_steps = self._last_steps, {}
        new = []
        for point in read_points(self._folder):
            for name, value in point.figures.items():
                if name not in last_steps:
                    history = client.get_metric_history(run, name)
                    last_steps[name] = max((metric.step for metric in history), default=-1)
                if point.step > last_steps[name]:
                    last_steps[name] = point.step
                    new.append(Metric(name, value, point.time_ms, point.step))
        if new:
            client.log_batch(run, metrics=new)
        self._last_steps = last_steps

    def _close(self, client: MlflowClient, record: Record, parent: str, run: str) -> None:
        for target, prefix, tags in (
            (run, "", record.tags | record.shared_tags),
            (parent, f"{record.stage}.", record.shared_tags),
        ):
            time_ms = record.ended_ms or record.started_ms
            metrics = [Metric(prefix + k, v, time_ms, 0) for k, v in record.metrics.items()]
            client.log_batch(target, metrics=metrics, tags=_tags(tags))
        if (self._folder / ARTIFACTS).is_dir():
            client.log_artifacts(run, str(self._folder / ARTIFACTS))
        if record.candidate:
            register(client, run, self._folder / MODEL, record, self._beats_champion)
        for target in (run, parent):
            client.set_terminated(target, record.status, record.ended_ms)


def _open_runs(client: MlflowClient, record: Record) -> tuple[str, str]:
    experiment = experiment_id(client, record.experiment)

    def opened(tag: str, value: str, name: str, tags: dict[str, str]) -> str:
        found = client.search_runs([experiment], f"tags.`{tag}` = '{value}'", max_results=1)
        run = (
            found[0]
            if found
            else client.create_run(experiment, record.started_ms, {tag: value}, name)
        )
        known = run.data.params
        params = [Param(k, v) for k, v in record.params.items() if k not in known]
        client.log_batch(run.info.run_id, params=params, tags=_tags(tags))
        client.update_run(run.info.run_id, "RUNNING")
        return str(run.info.run_id)

    name = record.shared_tags.get("dvc.experiment", f"pipeline-{record.pipeline_run[-8:]}")
    parent = opened("eegloom.pipeline_run", record.pipeline_run, name, record.shared_tags)
    tags = record.tags | record.shared_tags | {"mlflow.parentRunId": parent}
    return parent, opened("eegloom.record", record.id, record.stage, tags)


def _tags(tags: dict[str, str]) -> list[RunTag]:
    return [RunTag(name, value) for name, value in tags.items()]
