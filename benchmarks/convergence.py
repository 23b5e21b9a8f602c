"""Time training until the amplitude error on validation people falls to 0.15.

python -m benchmarks.convergence CORPUS    (a study's outputs/corpus)

Time spent in validation is left out. The labram preset runs with batches of 16, since its 1024
would allow only a few steps on a CPU. It is stopped at 21 times the cpu preset's time. A further
run measures the share of training time that is spent outside the model.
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

STOP_ERROR = 0.15


@dataclass
class Clock(Hook):
    """This hook times training, and stops it at a time limit or at a low enough error."""

    limit_s: float
    stop_error: float
    training_s: float = 0
    """The time spent so far, without validation."""
    model_s: float = 0
    """The time spent inside optimizer steps."""
    error: float = 1
    """The lowest amplitude error so far."""
    _since: float = field(default_factory=time.perf_counter)

    def after_step(self, task: Task, state: State) -> None:
        self._add_elapsed_time()
        state.stopped = self.training_s > self.limit_s

    def after_log(self, task: Task, state: State, metrics: Metrics) -> None:
        self._add_elapsed_time()

    def after_validation(self, task: Task, state: State, metrics: Metrics) -> None:
        self.error = min(self.error, metrics["amplitude_error"])
        if self.error <= self.stop_error:
            state.stopped = True
        self._since = time.perf_counter()

    def _add_elapsed_time(self) -> None:
        now = time.perf_counter()
        self.training_s += now - self._since
        self._since = now


def time_training(
    folder: Path, name: str, assignments: list[str], limit_s: float, stop_error: float = STOP_ERROR
) -> Clock:
    """Pretrain a tokenizer with the named preset, and return the clock that timed it."""
    overrides = [f"tokenizer.{assignment}" for assignment in assignments]
    settings = apply_overrides(preset(name), overrides).tokenizer
    clock, step = Clock(limit_s, stop_error), Stepper.step

    def timed_step(*arguments: Any) -> None:
        started = time.perf_counter()
        step(*arguments)
        clock.model_s += time.perf_counter() - started

    # Curves are recorded as in a stage, since that is part of the time outside the model.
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
    ours = time_training(folder, "cpu", ["validate_every=50"], limit_s=600)
    print(f"{machine()}\ncpu preset: error {ours.error:.3f} after {ours.training_s:.1f} s")
    # This run is long enough to write a checkpoint.
    usual = time_training(folder, "cpu", [], limit_s=65, stop_error=0)
    print(f"Outside the model: {1 - usual.model_s / usual.training_s:.1%}")
    shorter = ["batch_size=16", "accumulate=1", "steps=2000", "validate_every=100"]
    theirs = time_training(folder, "labram", shorter, limit_s=21 * ours.training_s)
    print(f"labram preset: error {theirs.error:.3f} after {theirs.training_s:.0f} s")
    bound = "" if theirs.error <= STOP_ERROR else "more than "
    print(f"Sooner by {bound}{theirs.training_s / ours.training_s:.0f}x")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
