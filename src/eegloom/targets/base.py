"""What every kind of target provides. It sees vectors, and nothing of how they were made."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from eegloom import metrics
from eegloom.core.arrays import Array, Network, apply_to_batches
from eegloom.corpus.store import Corpus
from eegloom.metrics import Comparisons
from eegloom.targets.baselines import Baseline
from eegloom.targets.decision import Classifier, Decision
from eegloom.targets.folds import Fold

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class WindowVectors:
    """Some windows, and the (window, dimension) vectors that one system gave them."""

    windows: Corpus
    vectors: Array

    @classmethod
    def compute(cls, network: Network, windows: Corpus, channels: Sequence[str]) -> Self:
        return cls(windows, apply_to_batches(network, windows.batches(channels), len(windows)))

    def subset(self, which: Array) -> Self:
        return type(self)(self.windows.subset(which), self.vectors[which])


@dataclass(frozen=True)
class Outcome(ABC):
    """What one system answered for each scored window."""

    windows: Corpus

    @property
    @abstractmethod
    def comparisons(self) -> Comparisons:
        """Each window's score for each label."""

    @property
    @abstractmethod
    def chance_level(self) -> float:
        """The headline metric that guessing would reach."""

    @abstractmethod
    def measure(self, weights: Array) -> dict[str, float]:
        """Compute the metrics, counting each window as often as its weight says."""

    @abstractmethod
    def subset(self, which: Array) -> Self:
        """Keep some of the windows."""

    @abstractmethod
    def answers(self) -> dict[str, Array]:
        """Return the columns of predictions.csv, each with a value for each window."""

    @abstractmethod
    def draw_scores(self) -> "Figure":
        """Draw the figure that shows best where this kind of target goes wrong."""

    def group(self, which: Array) -> Self:
        """Keep the windows of one group, to be scored as a study of its own."""
        return self.subset(which)

    def details(self) -> dict[str, Any]:
        """Return anything more that validation.json should hold."""
        return {}

    def calibrate(self, per_class: int) -> tuple[Self, Self] | None:
        """Return the outcome without and with adapting to each person, where that applies."""
        return None


@dataclass(frozen=True)
class Target(ABC):
    """What is to be read from a window, and how the answers are scored."""

    label: str
    """The column of recordings.csv that holds the truth, or event for trials."""
    enrol_by: str = "session"
    """The column that parts a person's enrolment from their queries."""

    headline: ClassVar[str]
    """The metric that judges a model."""
    validation_metrics: ClassVar[tuple[str, ...]]
    """The metrics that `score_validation` returns."""
    baselines: ClassVar[Mapping[str, Baseline]]
    readout: ClassVar[str]
    """The name of the embedder's readout that gives the vectors that this target scores."""
    mirror_is_a_new_label: ClassVar[bool] = False
    """Whether a window with left and right swapped may be fitted on as one of a further label."""

    @abstractmethod
    def split_training(self, training: Corpus) -> list[Fold]:
        """Return folds within the training windows. There are none if the groups are too few."""

    @abstractmethod
    def compare(self, scored: WindowVectors, training: WindowVectors) -> Comparisons:
        """Score windows by their cosine with each label's template."""

    @abstractmethod
    def score_validation(
        self, scored: WindowVectors, training: WindowVectors
    ) -> tuple[dict[str, float], Array]:
        """Return the metrics, and each window's cross-entropy of its own label."""

    @abstractmethod
    def score_test(
        self, scored: WindowVectors, training: WindowVectors, decision: Decision | None
    ) -> Outcome:
        """Answer for each window, by a model's saved `decision` if there is one."""

    def folds(self, training: Corpus, validation: Corpus) -> list[Fold]:
        """Return the readout's folds, as positions in the training and then validation windows.

        The last one fits on all training windows, and is scored on validation.
        """
        fitted = np.arange(len(training))
        held_out = len(training) + np.arange(len(validation))
        return [*self.split_training(training), Fold(fitted, held_out, enrolled=fitted)]

    def columns(self) -> dict[str, str]:
        """Return the columns that it reads, by the setting that names each."""
        return {"embedder.label": self.label}

    def reference_windows(self, training: Corpus, scored: Corpus) -> Corpus:
        """Return the training windows whose vectors it takes to score others."""
        return training

    def fit_classifier(self, training: WindowVectors) -> Classifier | None:
        """Fit what answers without a gallery, if this kind of target has such a thing."""
        return None

    def describe(self, test: Corpus) -> dict[str, Any]:
        """Return facts about the test windows that a reader needs to judge the metrics."""
        return {}

    def fit_decision(self, training: WindowVectors, validation: WindowVectors) -> Decision:
        """Fit the rules that turn vectors into answers."""
        comparisons = self.compare(validation, training)
        error_rate = metrics.equal_error_rate(metrics.error_curve(comparisons))
        if np.isnan(error_rate):  # With no genuine comparison, nothing beyond chance is known.
            error_rate = 0.5
        threshold = metrics.equal_error_threshold(comparisons)
        return Decision(threshold, error_rate, self.fit_classifier(training))

    def _compare_sides(self, queries: WindowVectors, enrolled: WindowVectors) -> Comparisons:
        return metrics.compare_by_cosine(
            queries.vectors,
            queries.windows.labels(self.label),
            enrolled.vectors,
            enrolled.windows.labels(self.label),
        )
