"""The hooks that come with the loop."""

import math
from dataclasses import dataclass

from eegloom.core.errors import EegloomError, suggest_spelling
from eegloom.training.task import Hook, Metrics, State, Task


@dataclass
class KeepBest(Hook):
    """Keep the weights that scored best, for the loop to restore at its end. NaN never wins."""

    metric: str
    higher_is_better: bool
    patience: int | None = None
    """Stop after this many validations with no better score."""

    def after_validation(self, task: Task, state: State, figures: Metrics) -> None:
        if self.metric not in figures:
            raise EegloomError(
                f"Validation has no metric '{self.metric}'. "
                f"{suggest_spelling(self.metric, figures)}"
            )
        scored = [row for row in state.validation if math.isfinite(row[self.metric])]
        if not scored:
            return
        choose = max if self.higher_is_better else min
        # Of equal scores the latest wins: a small validation set soon stops telling them apart.
        best = choose(reversed(scored), key=lambda row: row[self.metric])
        if best["step"] == state.step:
            state.best_step = state.step
            state.best_weights = {k: v.to("cpu", copy=True) for k, v in task.state_dict().items()}
        first = choose(scored, key=lambda row: row[self.metric])
        if (
            self.patience
            and sum(r["step"] > first["step"] for r in state.validation) >= self.patience
        ):
            state.stopped = True
