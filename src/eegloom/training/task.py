"""What the loop needs from a model, and what it offers to hooks."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

from torch import Tensor, nn

from eegloom.core.arrays import Array

Batch = dict[str, Tensor]
Metrics = dict[str, float]


class Trainable(nn.Module, ABC):
    """A model with its objective."""

    @abstractmethod
    def forward(self, batch: Batch) -> dict[str, Tensor]:
        """Return scalars: `loss`, which is minimised, and any of its terms, which are logged."""

    @abstractmethod
    def parts(self) -> dict[str, nn.Module]:
        """The modules that settings may name, by name."""

    def before_step(self, state: "State") -> None:
        """For whatever follows a schedule of its own."""

    def interval_metrics(self) -> Metrics:
        """Anything else to log about the steps since the last call."""
        return {}


class Task(Trainable):
    """A model with its objective and its data."""

    batches_per_pass: int
    prefix = ""
    """Tells its curves from those of another task of the same stage."""

    @abstractmethod
    def batch(self, index: int) -> Batch:
        """The same index must give the same batch, so that a run can resume and be diagnosed."""

    @abstractmethod
    def validate(self) -> tuple[Metrics, Tensor]:
        """Return figures, and each validation window's own loss, in the same order each time.

        It is called in eval mode and without gradients, and must not change the model.
        """

    def validation_labels(self) -> dict[str, Array]:
        """Columns that describe the validation windows, to group their losses by."""
        return {}


@dataclass
class State:
    """All that a run knows besides its weights. It is saved with each checkpoint."""

    steps: int
    steps_per_epoch: int
    step: int = 0
    """Steps done so far."""
    stopped: bool = False
    """A hook sets this to end training. The model is still validated once more."""
    training: list[Metrics] = field(default_factory=list)
    validation: list[Metrics] = field(default_factory=list)
    window_losses: list[Tensor] = field(default_factory=list, repr=False)
    """One for each row of `validation`."""
    window_labels: dict[str, Array] = field(default_factory=dict, repr=False)
    """The task gives these anew on resuming."""
    best_step: int | None = None
    best_weights: dict[str, Tensor] = field(default_factory=dict, repr=False)

    @property
    def finished(self) -> bool:
        return self.stopped or self.step >= self.steps

    @property
    def progress(self) -> float:
        return self.step / max(self.steps, 1)

    def due(self, every: int) -> bool:
        return self.finished or self.step % every == 0


class Hook:
    """Override any of these. A step calls them in this order, and hooks in the order given."""

    def after_step(self, task: Task, state: State) -> None:
        """After each optimizer step."""

    def after_log(self, task: Task, state: State, figures: Metrics) -> None:
        """With the means over the steps since the last log."""

    def after_validation(self, task: Task, state: State, figures: Metrics) -> None:
        """Before any checkpoint of that step is written."""
