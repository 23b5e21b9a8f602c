"""One optimizer step. Nothing here waits for the device, except `metrics` and `failed_batch`."""

import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from eegloom.nn.distributed import all_gather, all_reduce_sum, world_size
from eegloom.training import schedule
from eegloom.training.hardware import choose_dtype
from eegloom.training.parts import plan_training
from eegloom.training.settings import TrainingSettings
from eegloom.training.task import Batch, Metrics, State, Trainable

_NO_FAILURE = 2**62


class Stepper:
    """After a non-finite loss no weight or buffer changes again, so the failure can be studied."""

    def __init__(self, task: Trainable, settings: TrainingSettings, device: torch.device) -> None:
        self.task, self.settings, self.device = task, settings, device
        self.dtype = choose_dtype(settings.precision, device)
        self.plan = plan_training(task, settings)
        self.scaler = torch.GradScaler(device.type, enabled=self.dtype == torch.float16)
        self._shared: nn.Module = task
        if world_size() > 1:
            # The newer name of this argument is one that torch 2.11 lacks.
            with warnings.catch_warnings(action="ignore", category=FutureWarning):
                self._shared = DistributedDataParallel(task, broadcast_buffers=False)
        self._good_buffers = [buffer.clone() for buffer in task.buffers()]
        self._failure = torch.full((), _NO_FAILURE, device=device)
        self._sums: dict[str, Tensor] = {}
        self._summed_steps = 0

    def step(self, batches: Sequence[Batch], state: State) -> None:
        decay = schedule.weight_decay(self.settings, state.step, state.steps)
        for group in self._groups():
            rate = schedule.learning_rate(self.settings, state, group["schedule"])
            group["lr"] = rate * group["rate_scale"]
            group["weight_decay"] = decay * group["decay_scale"]
        self.task.before_step(state)
        for batch_norm in self.plan.still:
            batch_norm.eval()

        first_index = state.step * len(batches)
        for index, batch in enumerate(batches, first_index):
            with self._exchanging_gradients(batch is batches[-1]):
                terms = self._forward(batch)
                self.scaler.scale(terms["loss"] / len(batches)).backward()
            self._note_failure(~terms["loss"].isfinite(), index)
            for name, term in terms.items():
                self._add(name, term / len(batches))

        for optimizer in self.plan.optimizers:
            self.scaler.unscale_(optimizer)
        norms = [nn.utils.clip_grad_norm_(weights, limit) for weights, limit in self.plan.clipped]
        norm = torch.stack([own.to(self.device) for own in norms]).norm()
        overflow = ~norm.isfinite()
        if not self.scaler.is_enabled():  # With a loss scaler, overflow only skips the step.
            self._note_failure(overflow, first_index)
        failed = self._failure != _NO_FAILURE
        for optimizer in self.plan.optimizers:
            # Fused optimizers read this flag on the device, and then change nothing.
            optimizer.found_inf = (failed | overflow).float()  # type: ignore[attr-defined]
            optimizer.step()
            optimizer.zero_grad()
        self.scaler.update()
        for good, buffer in zip(self._good_buffers, self.task.buffers(), strict=True):
            torch.where(failed, good, buffer, out=good)
        self._add("gradient_norm", norm.nan_to_num(0, 0))
        self._summed_steps += 1

    def metrics(self) -> Metrics:
        """Means since the last call, and the schedule's present values."""
        means = (
            all_reduce_sum(torch.stack(list(self._sums.values())))
            / self._summed_steps
            / world_size()
        ).tolist()
        figures = dict(zip(self._sums, means, strict=True))
        self._sums, self._summed_steps = {}, 0
        groups = self._groups()
        return figures | {
            "highest_rate": max(group["lr"] for group in groups),
            "lowest_rate": min(group["lr"] for group in groups),
            "weight_decay": max(group["weight_decay"] for group in groups),
            "loss_scale": self.scaler.get_scale(),
        }

    def failed_batch(self) -> int | None:
        """The index of the first batch that was not finite. The model is then as it met it."""
        if (index := int(all_gather(self._failure[None]).min())) == _NO_FAILURE:
            return None
        for good, buffer in zip(self._good_buffers, self.task.buffers(), strict=True):
            buffer.copy_(good)
        return index

    def state_dict(self) -> dict[str, Any]:
        return {
            "task": self.task.state_dict(),
            "optimizers": [optimizer.state_dict() for optimizer in self.plan.optimizers],
            "scaler": self.scaler.state_dict(),
            "sums": self._sums,
            "summed_steps": self._summed_steps,
        }

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.task.load_state_dict(saved["task"])
        for optimizer, own in zip(self.plan.optimizers, saved["optimizers"], strict=True):
            optimizer.load_state_dict(own)
        if saved["scaler"]:
            self.scaler.load_state_dict(saved["scaler"])
        self._good_buffers = [buffer.clone() for buffer in self.task.buffers()]
        self._sums = {name: total.to(self.device) for name, total in saved["sums"].items()}
        self._summed_steps = saved["summed_steps"]

    def _groups(self) -> list[dict[str, Any]]:
        return [group for optimizer in self.plan.optimizers for group in optimizer.param_groups]

    def _forward(self, batch: Batch) -> dict[str, Tensor]:
        batch = {name: value.to(self.device, non_blocking=True) for name, value in batch.items()}
        if self.dtype == torch.float32:
            return dict(self._shared(batch))
        with torch.autocast(self.device.type, self.dtype):
            return dict(self._shared(batch))

    def _exchanging_gradients(self, now: bool) -> AbstractContextManager[object]:
        if isinstance(self._shared, DistributedDataParallel) and not now:
            return self._shared.no_sync()
        return nullcontext()

    def _note_failure(self, failed: Tensor, index: int) -> None:
        self._failure = self._failure.masked_fill(failed & (self._failure == _NO_FAILURE), index)

    def _add(self, name: str, value: Tensor) -> None:
        self._sums[name] = self._sums.get(name, 0) + value.detach().float()
