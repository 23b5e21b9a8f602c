"""What one system answered for the scored windows, from which metrics and figures follow."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from eegloom.core.arrays import Array, positions_by_number
from eegloom.metrics import METRICS, Comparisons, Metric, equal_error_rate, error_curve

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FoldAnswers = Sequence[Mapping[str, Array]]
"""Each fold's answers.npz: the `true` labels, and what `Outcome.pack` gave for each system."""

_CURVE_POINTS = 5000


def join(folds: FoldAnswers, key: str) -> Array:
    return np.concatenate([fold[key] for fold in folds])


def join_by_class(folds: FoldAnswers, key: str, classes: Array) -> Array:
    """Join (window, class, ...) arrays. A fold that lacks one of `classes` gets zeros for it."""
    return np.concatenate(
        [np.einsum("wa...,ab->wb...", f[key], f["classes"][:, None] == classes) for f in folds]
    )


class ScoredWindows(Protocol):
    """What an outcome needs to know of its windows. A `Corpus` satisfies this protocol."""

    @property
    def table(self) -> Array: ...

    @property
    def clean(self) -> Array: ...

    @property
    def held_out(self) -> str: ...

    def __len__(self) -> int: ...

    def labels(self, column: str) -> Array: ...

    def numbered(self, column: str) -> tuple[Array, Array]: ...

    def subset(self, which: Array) -> Self: ...


class Pairing(NamedTuple):
    """Labels and answers as (window, column), whose summed product grows as they agree."""

    truth: Array
    answers: Array


@dataclass(frozen=True)
class Outcome(ABC):
    """A system's answer for each of some windows."""

    windows: ScoredWindows
    per_window: ClassVar[tuple[str, ...]] = ()
    """The names of the fields that have a row for each window."""

    @property
    @abstractmethod
    def answered(self) -> Array:
        """Whether each window got an answer. Every metric counts the others as guesses."""

    @abstractmethod
    def measure(self, weights: Array) -> dict[str, float]:
        """Compute the metrics, counting each window as often as its weight says."""

    @abstractmethod
    def measure_chance(self, weights: Array) -> dict[str, float]:
        """Return what guessing would reach, in each metric that can be a headline."""

    @abstractmethod
    def measure_lead(self, metric: str) -> float:
        """Return how far one person's windows are ahead of guessing, or NaN if they cannot be.

        The lead's expectation is 0 or less if the answers have nothing to do with the labels.
        """

    @abstractmethod
    def pair(self, metric: str) -> Pairing | None:
        """Return what a permutation test shuffles, or None if the scores are only a sample."""

    @abstractmethod
    def answers(self) -> dict[str, Array]:
        """Return the columns of predictions.csv, each with a value for each window."""

    @abstractmethod
    def pack(self, system: str) -> dict[str, Any]:
        """Return what `Target.pool` needs from answers.npz. One key is the name of the system."""

    @abstractmethod
    def draw_scores(self) -> "Figure":
        """Draw the figure that shows best where this kind of target goes wrong."""

    @classmethod
    @abstractmethod
    def draw_errors(cls, systems: Mapping[str, Self]) -> "Figure":
        """Draw a curve for each system, by its title. The first is the model."""

    @property
    def metrics(self) -> dict[str, float]:
        """The metrics, with each window counted once."""
        return self.measure(np.ones(len(self.windows)))

    @property
    def class_count(self) -> int | None:
        """How many classes a window may have, if they are the same for everyone."""
        return None

    def count_cases(self, units: Array) -> float | None:
        """If each unit has one class, return the effective sample size of balanced accuracy."""
        return None

    def limits(self, metric: str) -> tuple[float, float]:
        """Return the lowest and the highest value that a metric can take. Both are finite."""
        return METRICS.get(metric, Metric(metric)).limits

    def subset(self, which: Array) -> Self:
        """Keep some of the windows."""
        arrays = {name: getattr(self, name) for name in self.per_window}
        kept = {name: values[which] for name, values in arrays.items() if values is not None}
        return replace(self, windows=self.windows.subset(which), **kept)

    def group(self, which: Array) -> Self:
        """Keep the windows of one group, to be scored as a study of its own."""
        return self.subset(which)

    def pool_by_person(self) -> Self | None:
        """Return one answer for each person, who must have one label, where that applies."""
        return None

    def details(self) -> dict[str, Any]:
        """Return anything more that validation.json should hold."""
        return {}

    def _mean_by_person(self, values: Array) -> tuple[Array, Array]:
        """Return the position of each person's first window, and the mean of their `values`."""
        by_person = positions_by_number(self.windows.numbered("subject")[1])
        firsts = np.array([positions[0] for positions in by_person])
        return firsts, np.stack([values[positions].mean(0) for positions in by_person])


@dataclass(frozen=True)
class Predicted(Outcome):
    """An outcome in which each window is given a class or a value."""

    @property
    @abstractmethod
    def errors(self) -> Array:
        """How wrong each window's answer is, in a way that shows small changes too."""

    @property
    @abstractmethod
    def true_strata(self) -> Array:
        """A number for each window, which is equal where the true labels are alike."""

    @property
    @abstractmethod
    def answer_strata(self) -> Array:
        """A number for each window, which is equal where the answers are alike."""


@dataclass(frozen=True)
class LabelScores(Outcome):
    """An outcome in which each window has a score for each label."""

    @property
    @abstractmethod
    def comparisons(self) -> Comparisons: ...

    @classmethod
    def draw_errors(cls, systems: Mapping[str, Self]) -> "Figure":
        from eegloom.plots import plot_error_curves  # Matplotlib is slow to import.

        curves, worst_error = {}, 0.0
        for title, outcome in systems.items():
            curve = error_curve(outcome.comparisons)
            worst_error = max(worst_error, np.nan_to_num(equal_error_rate(curve)))
            step = math.ceil(len(curve.false_accepts) / _CURVE_POINTS)
            curves[title] = curve.false_accepts[::step], curve.false_rejects[::step]
        return plot_error_curves(curves, limit=min(1, max(0.1, 3 * worst_error)))
