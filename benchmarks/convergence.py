"""Training time until the amplitude error on validation people is 0.15, and where the time goes.

python -m benchmarks.convergence CORPUS    (a study's outputs/corpus)

Time spent in validation is left out for both presets. The labram preset runs with batches of 16, as
its own 1024 would allow only a few steps here, and it is stopped at 21 times the cpu preset's time.
"""

import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest.mock import patch

from benchmarks.timing import machine
from eegloom.corpus.store import Corpus
from eegloom.study.params import apply_overrides
from eegloom.study.presets import preset
from eegloom.tokenizer.pretrain import pretrain_tokenizer
from eegloom.tracking.curves import Curves
from eegloom.tracking.record import Record
from eegloom.tracking.recorder import Recorder
from eegloom.training.loop import Job
from eegloom.training.stepper import Stepper
from eegloom.training.task import Hook, Metrics, State, Task

GOAL = 0.15


@dataclass
class Clock(Hook):
    limit_s: float
    goal: float
    training_s: float = 0
    model_s: float = 0
    error: float = 1
    _since: float = field(default_factory=time.perf_counter)

    def after_step(self, task: Task, state: State) -> None:
        self._count()
        state.stopped = self.training_s > self.limit_s

    def after_log(self, task: Task, state: State, figures: Metrics) -> None:
        self._count()

    def after_validation(self, task: Task, state: State, figures: Metrics) -> None:
        self.error, self._since = min(self.error, figures["amplitude_error"]), time.perf_counter()
        state.stopped |= self.error <= self.goal

    def _count(self) -> None:
        now = time.perf_counter()
        self.training_s, self._since = self.training_s + now - self._since, now


def race(
    folder: Path, name: str, assignments: list[str], limit_s: float, goal: float = GOAL
) -> Clock:
    settings = apply_overrides(preset(name), [f"tokenizer.{own}" for own in assignments]).tokenizer
    clock, step = Clock(limit_s, goal), Stepper.step

    def timed_step(*arguments: Any) -> None:
        started = time.perf_counter()
        step(*arguments)
        clock.model_s += time.perf_counter() - started

    names = dict.fromkeys(("id", "experiment", "pipeline_run", "stage"), name)
    record = Record.model_validate(
        names | {"started_ms": 0, "params": {}, "tags": {}, "shared_tags": {}}
    )
    with tempfile.TemporaryDirectory() as scratch, patch.object(Stepper, "step", timed_step):
        hooks = [Curves(Recorder(Path(scratch), record)), clock]
        job = Job(Path(scratch), hooks=hooks)
        pretrain_tokenizer(
            Corpus.open(folder / "train"), Corpus.open(folder / "validation"), settings, job
        )
    return clock


def main(folder: Path) -> None:
    ours = race(folder, "cpu", ["validate_every=50"], limit_s=600)
    print(f"{machine()}\ncpu preset: error {ours.error:.3f} after {ours.training_s:.1f} s")
    usual = race(folder, "cpu", [], limit_s=65, goal=0)  # Long enough to write a checkpoint.
    print(f"Outside the model: {1 - usual.model_s / usual.training_s:.1%} (target under 5%)")
    shorter = ["batch_size=16", "accumulate=1", "steps=2000", "validate_every=100"]
    theirs = race(folder, "labram", shorter, limit_s=21 * ours.training_s)
    print(f"labram preset: error {theirs.error:.3f} after {theirs.training_s:.0f} s")
    bound = "" if theirs.error <= GOAL else "more than "
    print(f"Sooner by {bound}{theirs.training_s / ours.training_s:.0f}x (target 20x)")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
