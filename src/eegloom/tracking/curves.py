"""The hook that sends a training run's curves to MLflow."""

from dataclasses import dataclass

from eegloom.tracking.record import mlflow_key
from eegloom.tracking.recorder import Recorder
from eegloom.training.task import Hook, Metrics, State, Task


@dataclass
class Curves(Hook):
    """Records each logged metric as a point of a curve, such as `training/loss`."""

    recorder: Recorder

    def after_log(self, task: Task, state: State, metrics: Metrics) -> None:
        self._add_point(f"{task.prefix}training", state.step, metrics)

    def after_validation(self, task: Task, state: State, metrics: Metrics) -> None:
        self._add_point(f"{task.prefix}validation", state.step, metrics)

    def _add_point(self, group: str, step: int, metrics: Metrics) -> None:
        values = {
            mlflow_key(f"{group}/{name}"): value
            for name, value in metrics.items()
            if name != "step"
        }
        self.recorder.add_point(step, values)
