"""The training loop that every model uses.

Each step runs in this order: the optimizer, step hooks, then (when due) logging and its hooks,
validation and its hooks, and a checkpoint. Validation also runs before the first step. A checkpoint
precedes a long validation, so that a job which is told to end need not wait for the result.
"""

import json
import math
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from eegloom.core.console import log, progress
from eegloom.core.errors import EegloomError, check_columns
from eegloom.nn.distributed import all_gather, any_rank, broadcast_bytes, rank, world_size
from eegloom.training.checkpoints import CheckpointWriter, list_checkpoints, load_checkpoint
from eegloom.training.curves import group_means
from eegloom.training.feed import prefetch_batches
from eegloom.training.hardware import choose_device
from eegloom.training.interrupts import Interrupt, defer_interrupts
from eegloom.training.settings import RuntimeSettings, TrainingSettings
from eegloom.training.stepper import Stepper
from eegloom.training.task import Hook, Metrics, State, Task
from eegloom.training.weights import save_tensors

_MAX_GROUPS_FOR_HOOKS = 50  # The stored history has every group.
_LONG_VALIDATION_S = 5  # Schedulers allow about half a minute after SIGTERM.


@dataclass(frozen=True)
class Job:
    """Where and how a model trains."""

    folder: Path | None = None
    """The folder for checkpoints. Training resumes from any there, so each job needs its own.
    Without one, nothing is written."""
    seed: int = 0
    runtime: RuntimeSettings = RuntimeSettings()  # noqa: RUF009 (immutable)
    hooks: Sequence[Hook] = ()

    def within(self, subfolder: str) -> "Job":
        """Return the same job with checkpoints of its own."""
        return replace(self, folder=self.folder and self.folder / subfolder)


def train(
    task: Task,
    settings: TrainingSettings,
    job: Job,
    *,
    title: str = "Training",
    save_last: bool = False,
) -> State:
    """Train `task` in place. It ends in eval mode, with the best weights if a hook kept any.

    `save_last` writes a checkpoint at the last step, so that a crash in later work does not repeat
    the training.
    """
    run = _Run(task, settings, job)
    run.resume()
    state = run.state
    was_validated = bool(state.validation) and state.validation[-1]["step"] == state.step
    if state.is_due(settings.validate_every) and not was_validated:
        run.validate()
    first_batch = state.step * settings.accumulate
    with (
        defer_interrupts() as interrupt,
        closing(run.checkpoints),
        prefetch_batches(task.batch, first_batch, run.device, job.runtime.prefetch) as batches,
        progress(title, state.steps, state.step, shown=state.steps > 0) as advance,
    ):
        while not state.finished:
            torch.manual_seed(_step_seed(job.seed, state.step))
            run.stepper.step(list(islice(batches, settings.accumulate)), state)
            state.step += 1
            advance(f"validation loss {state.validation[-1]['loss']:.3g}")
            for hook in job.hooks:
                hook.after_step(task, state)
            if state.is_due(settings.log_every):
                run.log()
            if state.is_due(settings.validate_every):
                run.validate_unless_interrupted(interrupt)
            run.save_if_due(interrupt, force=save_last and state.finished)
    if state.best_weights:
        task.load_state_dict(state.best_weights)
    task.eval()
    return state


class _Run:
    """The work between optimizer steps: logging, validation and checkpoints."""

    def __init__(self, task: Task, settings: TrainingSettings, job: Job) -> None:
        self.task, self.settings, self.job = task, settings, job
        self.device = choose_device(job.runtime.device)
        task.to(self.device).train()
        self.stepper = Stepper(task, settings, self.device, compiled=job.runtime.compile)
        self.checkpoints = CheckpointWriter()
        self.state = State(
            steps=settings.total_steps(task.batches_per_pass),
            steps_per_epoch=settings.epoch_steps(task.batches_per_pass),
            window_labels=task.validation_labels(),
        )
        check_columns("validation_groups", settings.validation_groups, self.state.window_labels)
        self._saved_at = self._logged_at = time.monotonic()
        self._logged_step = 0
        self._validation_s = math.inf

    def resume(self) -> None:
        """Load the latest checkpoint, if there is one."""
        saved = self.job.folder and load_checkpoint(self.job.folder)
        if not saved:
            return
        self.stepper.load_state_dict(saved["stepper"])
        self.state = State(**saved["state"] | {"window_labels": self.state.window_labels})
        self._logged_step, self._logged_at = self.state.step, time.monotonic()
        log.info("Resuming from step %d of %d.", self.state.step, self.state.steps)

    def log(self) -> None:
        self._check_finite()
        state, settings = self.state, self.settings
        metrics = {"step": state.step, "epoch": state.step / state.steps_per_epoch}
        metrics |= self.stepper.metrics() | self.task.interval_metrics()
        # The history leaves the speed out, so that the same seed gives the same files.
        state.training.append(metrics)

        now = time.monotonic()
        windows = (state.step - self._logged_step) * settings.accumulate * settings.batch_size
        speed = {"windows_per_s": windows / max(now - self._logged_at, 1e-9)}
        self._logged_step, self._logged_at = state.step, now
        for hook in self.job.hooks:
            hook.after_log(self.task, state, metrics | speed)

    def validate(self) -> None:
        self._check_finite()
        started_at = time.monotonic()
        with torch.no_grad():
            task_metrics, losses = self.task.eval().validate()
        self.task.train()
        metrics = {
            "step": self.state.step,
            "loss": losses.double().mean().item(),
            "windows": len(losses),
            **task_metrics,
        }
        # Hooks and schedules decide by the metrics, and two GPUs need not round alike.
        metrics = json.loads(broadcast_bytes(json.dumps(metrics, default=float).encode()))
        self.state.validation.append(metrics)
        self.state.window_losses.append(losses.cpu())
        group_losses = self._group_losses(losses)
        for hook in self.job.hooks:
            hook.after_validation(self.task, self.state, metrics | group_losses)
        self._validation_s = time.monotonic() - started_at

    def validate_unless_interrupted(self, interrupt: Interrupt) -> None:
        """Save before a long validation, so that an interrupt can end it at once."""
        if any_rank(self._validation_s > _LONG_VALIDATION_S):
            self.save_if_due(interrupt, force=True)
            with interrupt.at_once():
                self.validate()
        else:
            self.validate()

    def save_if_due(self, interrupt: Interrupt, *, force: bool) -> None:
        """Write a checkpoint if it is time for one. After an interrupt, write one and stop."""
        if self.job.folder is None:
            if interrupt.is_set():
                raise KeyboardInterrupt
            return
        # Processes must agree on when to save. Agreeing makes them wait, so they do it as they log.
        if world_size() > 1 and not force and not self.state.is_due(self.settings.log_every):
            return
        interrupted = any_rank(interrupt.is_set())
        due = force or time.monotonic() - self._saved_at >= self.job.runtime.checkpoint_every_s
        if not interrupted and not any_rank(due):
            return
        self._check_finite()
        if rank() == 0:
            content = {
                "stepper": self.stepper.state_dict(),
                "state": vars(self.state) | {"window_labels": {}},
            }
            self.checkpoints.save(self.job.folder, self.state.step, content)
        self._saved_at = time.monotonic()
        if interrupted:
            self.checkpoints.wait()
            any_rank(interrupted)  # Asking again keeps every process here until the file is whole.
            log.info("Saved step %d. The next run resumes there.", self.state.step)
            raise KeyboardInterrupt

    def _group_losses(self, losses: Tensor) -> Metrics:
        """Return the mean of the (window,) losses in each group, as `column/group/loss`."""
        metrics = {}
        for column in self.settings.validation_groups:
            means = group_means(losses.cpu().numpy(), self.state.window_labels[column])
            for group, (mean, _) in islice(means.items(), _MAX_GROUPS_FOR_HOOKS):
                metrics[f"{column}/{group}/loss"] = mean
        return metrics

    def _check_finite(self) -> None:
        """If a loss or gradient was not finite, save the model and the batch at fault, and stop."""
        index = self.stepper.failed_batch()
        if index is None:
            return
        saved = self._save_diagnosis(self.job.folder, index) if self.job.folder else ""
        raise EegloomError(
            f"The loss or its gradient was not finite at step "
            f"{index // self.settings.accumulate + 1}. {saved}Lower learning_rate "
            f"({self.settings.learning_rate:g}), or set precision to float32."
        )

    def _save_diagnosis(self, folder: Path, index: int) -> str:
        """Save the model and the batch at fault, and say where they are."""
        # With several processes, the saved batch has a first axis for them.
        batch = {
            name: all_gather(tensor[None]).squeeze(0)
            for name, tensor in self.task.batch(index).items()
        }
        if rank() == 0:
            save_tensors(folder / "diagnosis/model.safetensors", self.task.state_dict())
            save_tensors(folder / "diagnosis/batch.safetensors", batch)
        self.checkpoints.wait()
        checkpoints = list_checkpoints(folder)
        last_good = f"The last good checkpoint is {checkpoints[0]}. " if checkpoints else ""
        return f"The model and the batch are in {folder / 'diagnosis'}. {last_good}"


def _step_seed(seed: int, step: int) -> int:
    """Return this process's seed for one step, so that a checkpoint needs no random state."""
    return int(np.random.SeedSequence((seed, step, rank())).generate_state(1)[0])
