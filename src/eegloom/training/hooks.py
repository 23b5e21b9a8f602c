"""The hooks that come with the training loop."""

import math
from dataclasses import dataclass
from operator import itemgetter

from eegloom.core.errors import EegloomError, suggest_spelling
from eegloom.training.task import Hook, Metrics, State, Task


@dataclass
class KeepBest(Hook):
    """Keep the weights that scored best, for the loop to restore at its end. NaN never wins."""

    metric: str
    higher_is_better: bool
    patience: int | None = None
    """Training stops after this many validations with no better score."""

    def after_validation(self, task: Task, state: State, metrics: Metrics) -> None:
        if self.metric not in metrics:
            raise EegloomError(
                f"Validation has no metric '{self.metric}'. "
                f"{suggest_spelling(self.metric, metrics)}"
            )
        finite_rows = [row for row in state.validation if math.isfinite(row[self.metric])]
        if not finite_rows:
            return
        best_of = max if self.higher_is_better else min
        earliest_best = best_of(finite_rows, key=itemgetter(self.metric))
        latest_best = best_of(reversed(finite_rows), key=itemgetter(self.metric))

        # Of equal scores the latest wins: a small validation set soon stops telling them apart.
        if latest_best["step"] == state.step:
            state.best_step = state.step
            state.best_weights = {
                name: tensor.to("cpu", copy=True) for name, tensor in task.state_dict().items()
            }
        since_improvement = [row for row in state.validation if row["step"] > earliest_best["step"]]
        if self.patience and len(since_improvement) >= self.patience:
            state.stopped = True
