"""What the training loop needs from a model, and what it offers to hooks."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import NamedTuple

from torch import Tensor, nn

from eegloom.core.arrays import Array

Batch = dict[str, Tensor]
Metrics = dict[str, float]


class RateScale(NamedTuple):
    """A factor for one weight's learning rate, on top of the settings of its part."""

    rate_scale: float = 1.0
    start_share: float = 0.0
    """The weight stays as it is for this share of the steps."""


class Trainable(nn.Module, ABC):
    """A model with its objective, which is all that an optimizer step needs."""

    @abstractmethod
    def forward(self, batch: Batch) -> dict[str, Tensor]:
        """Return scalars: `loss`, which is minimised, and any of its terms, which are logged."""

    @abstractmethod
    def parts(self) -> dict[str, nn.Module]:
        """Return the modules that the `parts` setting may name."""

    def rate_scales(self) -> dict[Tensor, RateScale]:
        """Return the learning-rate scale of each weight that differs from its part."""
        return {}

    def before_step(self, state: "State") -> None:
        """Update anything in the model that follows a schedule."""

    def interval_metrics(self) -> Metrics:
        """Return additional metrics to log about the steps since the last call."""
        return {}


class Task(Trainable):
    """A model with its objective and its data, which is all that the loop needs."""

    batches_per_pass: int
    """The number of batches in one pass over the training windows."""
    prefix = ""
    """The start of its curves' names, where one stage trains several tasks."""

    @abstractmethod
    def batch(self, index: int) -> Batch:
        """Return the training batch with this index.

        An index must always give the same batch, so that a run can resume and be diagnosed.
        """

    @abstractmethod
    def validate(self) -> tuple[Metrics, Tensor]:
        """Return metrics, and each validation window's loss as (window,), always in one order.

        It is called in eval mode and without gradients, and must not change the model.
        """

    @abstractmethod
    def validation_labels(self) -> dict[str, Array]:
        """Return the (window,) columns by which the validation losses can be grouped."""


@dataclass
class State:
    """A run's progress and history, which are saved with each checkpoint."""

    steps: int
    """The number of steps that the run is to take."""
    steps_per_epoch: int
    step: int = 0
    """The number of steps taken so far."""
    stopped: bool = False
    """A hook sets this to end training. The model is still validated once more."""
    training: list[Metrics] = field(default_factory=list)
    """A row of metrics for each logged step."""
    validation: list[Metrics] = field(default_factory=list)
    """A row of metrics for each validation."""
    window_losses: list[Tensor] = field(default_factory=list, repr=False)
    """The (window,) losses of each validation."""
    window_labels: dict[str, Array] = field(default_factory=dict, repr=False)
    """The validation windows' columns. Checkpoints leave them out, since the task has them."""
    best_step: int | None = None
    """The step at which a hook kept `best_weights`."""
    best_weights: dict[str, Tensor] = field(default_factory=dict, repr=False)
    """The weights that the loop restores at its end, if a hook kept any."""

    @property
    def finished(self) -> bool:
        return self.stopped or self.step >= self.steps

    @property
    def progress(self) -> float:
        """Return the share of the steps that have been taken, from 0 to 1."""
        return self.step / max(self.steps, 1)

    def is_due(self, every: int) -> bool:
        """Return whether this step is a multiple of `every`, or the last."""
        return self.finished or self.step % every == 0


class Hook:
    """A hook watches or steers training. Override any of its methods.

    A step calls the methods in the order below, and the job's hooks in the order of its list.
    """

    def after_step(self, task: Task, state: State) -> None:
        """Act after each optimizer step."""

    def after_log(self, task: Task, state: State, metrics: Metrics) -> None:
        """Act on the metrics of training, which are means over the steps since the last log."""

    def after_validation(self, task: Task, state: State, metrics: Metrics) -> None:
        """Act on the metrics of a validation. If a run ends just after one, the next repeats it."""
