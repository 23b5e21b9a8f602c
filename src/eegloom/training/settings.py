"""Settings that every trained model shares, and those of the machine that trains it."""

import math
from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from eegloom.core.section import Section

Device = Literal["auto", "cuda", "mps", "cpu"]
Precision = Literal["auto", "float32", "bfloat16", "float16"]
Optimizer = Literal["adamw", "adam", "sgd"]
Schedule = Literal["cosine", "constant", "epoch", "plateau"]


class PartSettings(Section):
    """Overrides for one part of a model."""

    rate_scale: PositiveFloat = 1.0
    """The part's learning rate, as a multiple of the model's."""
    weight_decay_scale: NonNegativeFloat = 1.0
    """The part's weight decay, as a multiple of the model's."""
    frozen: bool = False
    """Keep the part's weights and batch-norm statistics as they start."""
    optimizer: Optimizer | None = None
    """The part's own optimizer."""
    schedule: Schedule | None = None
    """The part's own schedule."""
    clip_norm: PositiveFloat | None = None
    """Clip the part's gradients to this norm, apart from the others."""


class TrainingSettings(Section):
    steps: int = Field(1000, ge=0)
    """Optimizer steps to train for."""
    epochs: PositiveInt | None = None
    """Epochs to train for, in place of steps."""
    steps_per_epoch: PositiveInt | None = None
    """Length of an epoch. Without it, an epoch is one pass over the training windows."""
    batch_size: int = Field(32, ge=2)
    """Windows in a batch, over all processes together."""
    windows_per_person: PositiveInt | None = None
    """Train on at most this many of a person's windows, evenly spread."""
    accumulate: PositiveInt = 1
    """Batches whose gradients make one step."""
    optimizer: Optimizer = "adamw"
    """adamw, adam, or sgd with a momentum of 0.9."""
    learning_rate: PositiveFloat = 2e-3
    """The peak rate."""
    schedule: Schedule = "cosine"
    """After warm-up: cosine by step, constant, or a cut after each epoch or on each plateau."""
    warmup_share: float = Field(0.05, ge=0, le=1)
    """Share of the steps over which the rate rises to its peak."""
    final_rate_share: float = Field(0.01, ge=0, le=1)
    """The cosine's last rate, and the lowest that cuts reach, as a share of the peak."""
    rate_cut: float = Field(0.5, gt=0, le=1)
    """A cut multiplies the rate by this."""
    plateau_validations: PositiveInt = 2
    """A plateau is this many validations with no new lowest loss."""
    weight_decay: NonNegativeFloat = 0.01
    """The optimizer's decay, applied to matrices only."""
    final_weight_decay: NonNegativeFloat | None = None
    """If set, the decay follows a cosine to this value."""
    clip_norm: PositiveFloat | None = 3.0
    """Gradients with a larger norm are scaled down to it."""
    parts: dict[str, PartSettings] = Field(default_factory=dict)
    """Overrides by the name of a part of the model."""
    freeze_batch_norm: bool = False
    """Keep every batch norm's statistics, gain and bias as they start."""
    precision: Precision = "auto"
    """auto is bfloat16 where the hardware has it, float16 on other CUDA cards, else float32."""
    log_every: PositiveInt = 20
    """Steps between logged points."""
    validate_every: PositiveInt = 200
    """Steps between validations. The first is before training, and the last after it."""
    validation_windows: PositiveInt = 2000
    """At most this many windows, evenly spread, are used for each validation."""
    validation_groups: tuple[str, ...] = ("dataset", "subject")
    """Columns of recordings.csv whose values each get a curve of the validation loss."""

    def epoch_steps(self, batches_per_pass: int) -> int:
        return self.steps_per_epoch or math.ceil(batches_per_pass / self.accumulate)

    def total_steps(self, batches_per_pass: int) -> int:
        return self.epochs * self.epoch_steps(batches_per_pass) if self.epochs else self.steps


class RuntimeSettings(Section):
    """No stage lists these, so a change to them reruns nothing."""

    device: Device = "auto"
    """For the two training stages. auto takes CUDA, else Apple's MPS, else the CPU."""
    evaluation_device: Device = "cpu"
    """For the audit and the final validation."""
    processes: PositiveInt | Literal["all"] = 1
    """Training processes on each host, with a GPU each. all takes every visible GPU."""
    hosts: PositiveInt = 1
    """Hosts that train together. In a SLURM job, srun starts them."""
    rendezvous: str | None = Field(None, pattern=r"^[\w.-]+:\d+$")
    """HOST:PORT of the first host, for several hosts outside SLURM."""
    prefetch: PositiveInt = 2
    """Batches that are read ahead of training, by half as many threads."""
    workers: PositiveInt | None = None
    """Threads that read recordings. Without it, one for each core, up to 8."""
    checkpoint_every_s: NonNegativeFloat = 60.0
    """Seconds of training between checkpoints."""
