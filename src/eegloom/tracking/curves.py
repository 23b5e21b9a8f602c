"""The hook that sends a training run's curves to MLflow."""

from dataclasses import dataclass

from eegloom.tracking.record import mlflow_key
from eegloom.tracking.recorder import Recorder
from eegloom.training.task import Hook, Metrics, State, Task


@dataclass
class Curves(Hook):
    recorder: Recorder

    def after_log(self, task: Task, state: State, figures: Metrics) -> None:
        self._add(f"{task.prefix}training", state.step, figures)

    def after_validation(self, task: Task, state: State, figures: Metrics) -> None:
        self._add(f"{task.prefix}validation", state.step, figures)

    def _add(self, kind: str, step: int, figures: Metrics) -> None:
        self.recorder.add_point(
            step, {mlflow_key(f"{kind}/{k}"): v for k, v in figures.items() if k != "step"}
        )
