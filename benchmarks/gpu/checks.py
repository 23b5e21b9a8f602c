"""Whether a device trains as the CPU does, and resumes from a checkpoint."""

import math
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from benchmarks.gpu.models import Training
from eegloom.training.checkpoints import list_checkpoints
from eegloom.training.task import Hook, State, Task

_STEPS, _BATCH_SIZE, _WINDOWS, _PEOPLE = 3, 8, 64, 4


class Check(NamedTuple):
    title: str
    found: float
    expected: float
    tolerance: float

    @property
    def passed(self) -> bool:
        return math.isclose(self.found, self.expected, rel_tol=self.tolerance, abs_tol=1e-3)


class _StepCounter(Hook):
    steps = 0

    def after_step(self, task: Task, state: State) -> None:
        self.steps += 1


def check(training: Training) -> list[Check]:
    """Take a few small steps on the device and on the CPU, and then the last of them again."""
    sample, held_out = (
        corpus.at_most_labels("subject", _PEOPLE).at_most(_WINDOWS)
        for corpus in (training.training, training.validation)
    )
    short = replace(training, training=sample, validation=held_out).change(
        {"checkpoint_every_s": 0}, steps=_STEPS, batch_size=_BATCH_SIZE, log_every=1
    )
    on_cpu = short.change({"device": "cpu", "compile": False}, precision="float32")
    with tempfile.TemporaryDirectory() as scratch:
        expected = on_cpu.run(Path(scratch, "cpu"))
        whole = short.run(folder := Path(scratch, "device"))
        list_checkpoints(folder)[0].unlink()
        resumed = short.run(folder, counter := _StepCounter())

    def compare(title: str, runs: tuple[State, State], row: int, tolerance: float) -> Check:
        found, wanted = (run.validation[row]["loss"] for run in runs)
        return Check(f"validation loss {title}", found, wanted, tolerance)

    last_step = resumed.training[-1]["loss"], whole.training[-1]["loss"]
    return [
        compare("before training, beside the CPU's", (whole, expected), 0, 0.02),
        # Lower precision and other random numbers part the two devices' steps.
        compare("after training, beside the CPU's", (whole, expected), -1, 0.1),
        Check("steps taken after resuming", counter.steps, 1, 0),
        Check("that step's loss, beside the first run's", *last_step, 0.01),
        compare("after resuming, beside the first run's", (resumed, whole), -1, 0.02),
    ]
