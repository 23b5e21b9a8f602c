"""Settings that every trained model shares, and those of the machine that trains it."""

import math
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from eegloom.core.section import Section

Device = Literal["auto", "cuda", "mps", "cpu"]
Precision = Literal["auto", "float32", "tf32", "bfloat16", "float16"]
Optimizer = Literal["adamw", "adam", "sgd", "muon"]
Schedule = Literal["cosine", "trapezoid", "constant", "epoch", "plateau"]

MAX_BATCH_SIZE = 16_384
Size = Annotated[int, Field(ge=1, le=4096)]
"""A count by which memory grows. The limit turns a slip of the finger into a quick error."""


class PartSettings(Section):
    """These settings make one part of a model train differently from the rest."""

    rate_scale: PositiveFloat = 1.0
    """The part's learning rate is the model's multiplied by this."""
    weight_decay_scale: NonNegativeFloat = 1.0
    """The part's weight decay is the model's multiplied by this."""
    frozen: bool = False
    """With true, the part's weights and batch-norm statistics do not change in training."""
    optimizer: Optimizer | None = None
    """The part uses this optimizer. With null, it uses the model's."""
    schedule: Schedule | None = None
    """The part's learning rate follows this schedule. With null, it follows the model's."""
    clip_norm: PositiveFloat | None = None
    """The part's gradients are clipped to this norm. With null, they are clipped together with the
    rest of the model's."""


class TrainingSettings(Section):
    steps: int = Field(1000, ge=0)
    """Training takes this many optimizer steps, unless epochs is set."""
    epochs: PositiveInt | None = None
    """If this is set, training lasts this many epochs and steps is ignored."""
    steps_per_epoch: PositiveInt | None = None
    """An epoch lasts this many steps. With null, it is one pass over the training windows."""
    batch_size: int = Field(32, ge=2, le=MAX_BATCH_SIZE)
    """A batch holds this many windows. Several processes share one batch between them."""
    windows_per_person: PositiveInt | None = None
    """Training uses at most this many windows of each person, evenly spread. With null, it uses
    them all."""
    accumulate: Size = 1
    """Each step averages the gradients of this many batches, which makes a larger batch without
    using more memory."""
    optimizer: Optimizer = "adamw"
    """The optimizer is adamw, adam, sgd (with a momentum of 0.9) or muon. That one trains the
    linear layers' matrices, and leaves all other weights to adamw."""
    learning_rate: PositiveFloat = 2e-3
    """The learning rate reaches this peak at the end of the warm-up."""
    schedule: Schedule = "cosine"
    """After the warm-up, the learning rate falls smoothly (cosine), falls in a straight line
    over the last 60% of the steps (trapezoid), stays as it is (constant), or is cut after each
    epoch (epoch) or when the validation loss stalls (plateau)."""
    warmup_share: float = Field(0.05, ge=0, le=1)
    """The learning rate rises to its peak over this share of the steps."""
    final_rate_share: float = Field(0.01, ge=0, le=1)
    """The learning rate never decays below this share of its peak. The cosine schedule ends
    there."""
    rate_cut: float = Field(0.5, gt=0, le=1)
    """The epoch and plateau schedules multiply the learning rate by this at each cut."""
    plateau_validations: PositiveInt = 2
    """The plateau schedule cuts the learning rate after this many validations with no new lowest
    loss."""
    weight_decay: NonNegativeFloat = 0.01
    """The optimizer decays the weights with this strength. Biases and normalisation gains are not
    decayed."""
    final_weight_decay: NonNegativeFloat | None = None
    """If this is set, the weight decay moves to this value along a cosine during training."""
    clip_norm: PositiveFloat | None = 3.0
    """Gradients with a larger norm than this are scaled down to it. With null, they are not
    clipped."""
    parts: dict[str, PartSettings] = Field(default_factory=dict)
    """This freezes named parts of the model or trains them differently, such as {encoder: {frozen:
    true}} or {encoder: {rate_scale: 0.1}}."""
    freeze_batch_norm: bool = False
    """With true, no batch norm's statistics, gain or bias change in training."""
    precision: Precision = "auto"
    """Training computes in float32, bfloat16 or float16. With auto, it is bfloat16 where the
    hardware has it, float16 on other CUDA cards, and float32 elsewhere. tf32 is float32 with
    quicker and coarser matrix products, on the CUDA cards that have them."""
    log_every: PositiveInt = 20
    """The training curves get a point every so many steps."""
    validate_every: PositiveInt = 200
    """The model is validated every so many steps, and also before and after training."""
    validation_windows: PositiveInt = 2000
    """Each validation uses at most this many windows, evenly spread."""
    validation_groups: tuple[str, ...] = ("dataset", "subject")
    """The validation loss gets a curve for each value in these columns of recordings.csv."""

    @property
    def is_trained(self) -> bool:
        return bool(self.steps or self.epochs)

    def epoch_steps(self, batches_per_pass: int) -> int:
        """Return how many optimizer steps make an epoch."""
        return self.steps_per_epoch or math.ceil(batches_per_pass / self.accumulate)

    def total_steps(self, batches_per_pass: int) -> int:
        """Return how many optimizer steps training takes."""
        return self.epochs * self.epoch_steps(batches_per_pass) if self.epochs else self.steps


class RuntimeSettings(Section):
    """These settings describe the machine. Changing them reruns no stage."""

    device: Device = "auto"
    """Training runs on this device: cuda, mps (Apple's GPU) or cpu. With auto, it is the first of
    those that the machine has."""
    evaluation_device: Device = "cpu"
    """The codebook's audit and the final validation run on this device."""
    processes: Size | Literal["all"] = 1
    """Each host runs this many training processes, with one GPU each. With all, it runs one for
    every visible GPU."""
    hosts: Size = 1
    """This many hosts train together. In a SLURM job, srun starts them."""
    rendezvous: str | None = Field(None, pattern=r"^[\w.-]+:\d+$")
    """Outside SLURM, several hosts meet at this address of the first one, such as node1:29500."""
    compile: bool = False
    """If true, torch.compile speeds up the transformers' training steps. That takes about a
    minute at first, and a C++ compiler."""
    prefetch: Size = 2
    """This many batches are read ahead of training, by half as many threads."""
    workers: Size | None = None
    """This many threads read recordings. With null, there is one for each core, up to 8."""
    checkpoint_every_s: NonNegativeFloat = 60.0
    """Training saves a checkpoint to resume from every so many seconds."""

    @property
    def evaluates_on_cuda(self) -> bool:
        """Whether the audit and the validation want a card. With auto, they follow training."""
        return (
            self.device if self.evaluation_device == "auto" else self.evaluation_device
        ) == "cuda"

    @model_validator(mode="after")
    def _check_mps(self) -> Self:
        if self.device == "mps" and (self.processes not in (1, "all") or self.hosts > 1):
            raise ValueError("mps trains in one process. Set processes and hosts to 1, or use cpu")
        return self
