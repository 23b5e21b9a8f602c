"""The one training loop.

Each step runs in this order: the optimizer, step hooks, then (when due) logging and its hooks,
validation and its hooks, and a checkpoint. Validation also runs before the first step.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import torch

from eegloom.core.console import log, progress
from eegloom.core.errors import EegloomError
from eegloom.nn.distributed import all_gather, any_rank, rank, world_size
from eegloom.training.checkpoints import checkpoints, load_checkpoint, save_checkpoint
from eegloom.training.curves import check_columns, group_means
from eegloom.training.feed import prefetched
from eegloom.training.hardware import choose_device
from eegloom.training.settings import RuntimeSettings, TrainingSettings
from eegloom.training.signals import deferred_interrupts
from eegloom.training.stepper import Stepper
from eegloom.training.task import Hook, State, Task
from eegloom.training.weights import save_tensors

_MAX_GROUPS = 50  # For hooks. The stored history has them all.


@dataclass(frozen=True)
class Job:
    """Where and how a model trains."""

    folder: Path
    """For checkpoints. Any found there are resumed, so other work needs another folder."""
    seed: int = 0
    runtime: RuntimeSettings = RuntimeSettings()  # noqa: RUF009 (immutable)
    hooks: Sequence[Hook] = ()


def train(
    task: Task,
    settings: TrainingSettings,
    job: Job,
    *,
    title: str = "Training",
    save_last: bool = False,
) -> State:
    """Train `task` in place. It ends in eval mode, with the best weights if a hook kept any.

    `save_last` is for training that more work follows, so that a crash there does not repeat it.
    """
    run = _Run(task, settings, job)
    if not run.restore():
        run.validate()
    state = run.state
    first_batch = state.step * settings.accumulate
    with (
        deferred_interrupts() as interrupt,
        prefetched(task.batch, first_batch, run.device, job.runtime.prefetch) as batches,
        progress(title, state.steps, state.step) as advance,
    ):
        while not state.finished:
            torch.manual_seed(_step_seed(job.seed, state.step, rank()))
            run.stepper.step(list(islice(batches, settings.accumulate)), state)
            state.step += 1
            advance(f"validation loss {state.validation[-1]['loss']:.3g}")
            for hook in job.hooks:
                hook.after_step(task, state)
            if state.due(settings.log_every):
                run.log()
            if state.due(settings.validate_every):
                run.validate()
            run.maybe_save(interrupted=interrupt.is_set(), due=save_last and state.finished)
    if state.best_weights:
        task.load_state_dict(state.best_weights)
    task.eval()
    return state


class _Run:
    def __init__(self, task: Task, settings: TrainingSettings, job: Job) -> None:
        self.task, self.settings, self.job = task, settings, job
        self.device = choose_device(job.runtime.device)
        self.stepper = Stepper(task.to(self.device).train(), settings, self.device)
        batches = task.batches_per_pass
        self.state = State(settings.total_steps(batches), settings.epoch_steps(batches))
        self.state.window_labels = task.validation_labels()
        if self.state.window_labels:
            check_columns(settings.validation_groups, self.state.window_labels, "validation_groups")
        self.saved_at = time.monotonic()
        self._last_log = (0, self.saved_at)

    def restore(self) -> bool:
        if (saved := load_checkpoint(self.job.folder)) is None:
            return False
        self.stepper.load_state_dict(saved["stepper"])
        self.state = State(**saved["state"] | {"window_labels": self.state.window_labels})
        self._last_log = (self.state.step, time.monotonic())
        log.info("Resuming from step %d of %d.", self.state.step, self.state.steps)
        return True

    def log(self) -> None:
        self._check_finite()
        state, (logged_step, logged_at) = self.state, self._last_log
        figures = {"step": state.step, "epoch": state.step / state.steps_per_epoch}
        figures |= self.stepper.metrics() | self.task.interval_metrics()
        # The history leaves the speed out, so that the same seed gives the same files.
        state.training.append(figures)
        self._last_log = (state.step, time.monotonic())
        windows = (state.step - logged_step) * self.settings.accumulate * self.settings.batch_size
        speed = {"windows_per_s": windows / max(self._last_log[1] - logged_at, 1e-9)}
        for hook in self.job.hooks:
            hook.after_log(self.task, state, figures | speed)

    def validate(self) -> None:
        self._check_finite()
        with torch.no_grad():
            figures, losses = self.task.eval().validate()
        self.task.train()
        state = self.state
        figures = {
            "step": state.step,
            "loss": losses.double().mean().item(),
            "windows": len(losses),
        } | figures
        state.validation.append(figures)
        state.window_losses.append(losses.cpu())
        groups: dict[str, float] = {}
        for column in self.settings.validation_groups if state.window_labels else ():
            means = group_means(losses.cpu().numpy(), state.window_labels[column])
            groups |= {
                f"{column}/{name}/loss": mean
                for name, (mean, _) in islice(means.items(), _MAX_GROUPS)
            }
        for hook in self.job.hooks:
            hook.after_validation(self.task, state, figures | groups)

    def maybe_save(self, *, interrupted: bool, due: bool) -> None:
        # Processes must agree on when to save, and they compare notes only when they log.
        if world_size() > 1 and not self.state.due(self.settings.log_every):
            return
        interrupted = any_rank(interrupted)
        due |= time.monotonic() - self.saved_at >= self.job.runtime.checkpoint_every_s
        if not interrupted and not any_rank(due):
            return
        self._check_finite()
        if rank() == 0:
            content = {
                "stepper": self.stepper.state_dict(),
                "state": vars(self.state) | {"window_labels": {}},
            }
            save_checkpoint(self.job.folder, self.state.step, content)
        self.saved_at = time.monotonic()
        if any_rank(interrupted):  # Again, so that no process leaves before the file is whole.
            log.info("Saved step %d. The next run resumes there.", self.state.step)
            raise KeyboardInterrupt

    def _check_finite(self) -> None:
        if (index := self.stepper.failed_batch()) is None:
            return
        step = index // self.settings.accumulate + 1
        diagnosis = self.job.folder / "diagnosis"
        shares = {name: all_gather(part[None]) for name, part in self.task.batch(index).items()}
        if rank() == 0:  # With several processes, the batch has a first axis for them.
            save_tensors(diagnosis / "model.safetensors", self.task.state_dict())
            save_tensors(
                diagnosis / "batch.safetensors", {k: v.squeeze(0) for k, v in shares.items()}
            )
        kept = "".join(
            f" The last good checkpoint is {p}." for p in checkpoints(self.job.folder)[:1]
        )
        raise EegloomError(
            f"The loss or its gradient was not finite at step {step}. "
            f"The model and the batch are in {diagnosis}.{kept} Lower learning_rate "
            f"({self.settings.learning_rate:g}), or set precision to float32."
        )


def _step_seed(*numbers: int) -> int:
    """Seeding each step afresh leaves no random state to store."""
    return int(np.random.SeedSequence(numbers).generate_state(1)[0])
