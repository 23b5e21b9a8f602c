"""What every kind of target provides. A target sees vectors, and nothing of how they were made."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np

from eegloom import metrics
from eegloom.core.arrays import Array, Network, apply_to_batches
from eegloom.core.console import progress
from eegloom.corpus.store import EVENT, Corpus
from eegloom.metrics import Comparisons
from eegloom.preprocessing.settings import PreprocessSettings
from eegloom.targets.baselines import BandCovariances, Baseline, LogSpectra
from eegloom.targets.classes.classifier import Classifier
from eegloom.targets.decision import Decision, Rule
from eegloom.targets.events.run import WindowProbabilities
from eegloom.targets.events.settings import DetectionSettings
from eegloom.targets.folds import Fold
from eegloom.targets.outcome import FoldAnswers, Outcome, ScoredWindows

Effort = Literal["quick", "standard", "best"]

AnswerHeldOut = Callable[[Classifier, Callable[[Corpus], Corpus]], list[WindowProbabilities]]
"""Answers for each recording by a fit that has not seen it, given how to cut it from its trials."""

_LONGEST_TRIAL_S = 10
_COMPUTED_AT_ONCE = 1000
_BATCH_SIZE = 256
_READ_AT_ONCE = 64


class WindowVectors:
    """Some windows, and the (window, dimension) vectors that one system gives them.

    `vectors` may also be a function that computes them lazily, for any of the windows.
    """

    def __init__(self, windows: Corpus, vectors: Array | Callable[[Corpus], Array]) -> None:
        self.windows, self._vectors = windows, vectors

    @classmethod
    def compute(cls, network: Network, windows: Corpus, channels: Sequence[str]) -> Self:
        """Embed a few windows at once, and many lazily, so that they can be read in batches.

        A window with no signal gets a vector of zeros, and so no answer.
        """

        def embed(some: Corpus) -> Array:
            some = replace(some, cleaning=None)  # The network does its own.
            title, is_long = f"Embedding {len(some)} windows", len(some) > _COMPUTED_AT_ONCE
            with progress(title, math.ceil(len(some) / _READ_AT_ONCE), shown=is_long) as advance:

                def run(signals: Array) -> Array:
                    advance()
                    return np.where(signals.any((1, 2)).reshape(-1, 1), network(signals), 0)

                return apply_to_batches(run, some.batches(channels, _READ_AT_ONCE), len(some))

        return cls(windows, embed(windows) if len(windows) <= _COMPUTED_AT_ONCE else embed)

    @property
    def vectors(self) -> Array:
        if callable(self._vectors):
            self._vectors = self._vectors(self.windows)
        return self._vectors

    def subset(self, which: Array) -> Self:
        vectors = self._vectors if callable(self._vectors) else self._vectors[which]
        return type(self)(self.windows.subset(which), vectors)

    def batches(self) -> Iterator[tuple[Array, Array]]:
        """Yield the positions and the vectors of some windows at a time, and keep none."""
        starts = range(0, len(self.windows), _BATCH_SIZE)
        title = f"Embedding {len(self.windows)} windows"
        with progress(title, len(starts), shown=callable(self._vectors)) as advance:
            for start in starts:
                positions = np.arange(start, min(start + _BATCH_SIZE, len(self.windows)))
                yield positions, self.subset(positions).vectors
                advance()


@dataclass(frozen=True)
class Target(ABC):
    """What is to be read from a window, and how the answers are scored."""

    label: str
    """The column of recordings.csv that holds the truth, or event for trials."""
    enrol_by: str = "session"
    """The column that separates a person's enrolment from their queries."""
    rare_events: bool = False
    """Whether the trials have two classes, of which one is rare."""
    detection: DetectionSettings = field(default_factory=DetectionSettings)

    validation_metrics: ClassVar[tuple[str, ...]]
    """The metrics that `score_validation` returns."""
    best_by: ClassVar[str] = "loss"
    """The least noisy measure by which to choose a checkpoint."""
    readout: ClassVar[str]
    """The name of the embedder's readout that gives the vectors that this target scores."""
    rule: ClassVar[type[Rule]] = Rule
    """What turns those vectors into answers, and is saved with the embedder."""
    trunks: ClassVar[tuple[str, ...]]
    """The trunks that `auto` always stands for."""
    trains_on_labels: ClassVar[bool] = False
    """Whether networks learn to output the label itself. Otherwise they need a metric loss."""
    relies_on_threshold: ClassVar[bool] = True
    """Whether answers depend on the decision's threshold, which must then fit the last readout."""
    has_controls: ClassVar[bool] = False
    """Whether `validate` also predicts the label from possible confounds."""
    explanations: ClassVar[tuple[str, ...]] = ()
    """What the report shows beside the scores. See `evaluation/explain/`."""
    task: ClassVar[str] = "Telling '{}' apart"
    """How a report names the task, given the label."""
    command: ClassVar[str] = "embed"
    """The command that applies such a model to new recordings."""
    error_axis: ClassVar[tuple[str, float]] = "Rise in error", 1
    """The title of an axis that shows a rise in `Predicted.errors`, and the factor to its unit."""
    mirror_is_a_new_label: ClassVar[bool] = False
    """Whether a window with left and right swapped may be fitted on under a new label."""

    @property
    @abstractmethod
    def headline(self) -> str:
        """The metric that judges a model."""

    @property
    def by_window(self) -> "Target":
        """The target that scores any sample of the windows, as validation must."""
        return self

    def choose_trunks(self, effort: Effort, *, time_locked: bool) -> list[str]:
        """Return the trunks that `auto` stands for. Time-locked windows are trials."""
        return list(self.trunks)

    def choose_readout(self, training: Corpus, effort: Effort) -> str:
        """Return the name of the model's own readout. Baselines get `readout`."""
        return self.readout

    @abstractmethod
    def encode(self, windows: Corpus, training: Corpus, validation: Corpus) -> Array:
        """Return the labels of `windows` as the numbers that a readout of those splits takes."""

    @abstractmethod
    def split_training(self, training: Corpus) -> list[Fold]:
        """Return folds within the training windows. There are none if the groups are too few."""

    @abstractmethod
    def score_validation(
        self, scored: WindowVectors, training: WindowVectors, decision: Decision
    ) -> tuple[dict[str, float], Array]:
        """Return the metrics, and each window's loss."""

    @abstractmethod
    def score_test(
        self, scored: WindowVectors, training: WindowVectors, decision: Decision
    ) -> Outcome:
        """Answer for each window. `training` has the vectors of `reference_windows`."""

    @staticmethod
    @abstractmethod
    def pool(windows: ScoredWindows, folds: FoldAnswers, system: str) -> Outcome:
        """Join one system's answers in the folds of a cross-validation, as those of one test."""

    def strata(self, windows: Corpus) -> Array:
        """Return a number for each window, by which batches and folds are balanced."""
        return windows.numbered(self.label)[1]

    def name_strata(self, windows: Corpus) -> Array:
        """Return `strata` as a figure's legend names them."""
        return windows.labels(self.label)

    def groups(self, windows: Corpus) -> Array:
        """Return each window's group. The windows of one group are not independent evidence."""
        return windows.labels("subject")

    def count_outputs(self, training: Corpus) -> int:
        """Return how many scores a window needs."""
        return len(training.distinct(self.label))

    def count_network_outputs(self, training: Corpus) -> int:
        """Return how many numbers someone else's network is asked for."""
        return self.count_outputs(training)

    def limit_labels(self, windows: Corpus, count: int, beside: Corpus | None = None) -> Corpus:
        """Keep so few labels that a sample of `count` windows has enough of each.

        The labels of the corpus `beside` are kept too.
        """
        return windows

    def sample(self, windows: Corpus, count: int, *, keeps_labels: bool = True) -> Corpus:
        """Return about `count` windows to fit on, the same ones each time."""
        return windows.at_most(count, keeping=self.label if keeps_labels else None)

    def folds(self, training: Corpus, validation: Corpus) -> list[Fold]:
        """Return the readout's folds, as positions in the training and then validation windows.

        The last one fits on all training windows, and is scored on validation.
        """
        fitted = np.arange(len(training))
        held_out = len(training) + np.arange(len(validation))
        return [*self.split_training(training), Fold(fitted, held_out, enrolled=fitted)]

    def columns(self) -> dict[str, str]:
        """Return the columns that the target reads, by the setting that names each."""
        return {"embedder.label": self.label}

    def baselines(self, training: Corpus) -> dict[str, type[Baseline]]:
        """Return the classical methods that apply, by their key in the results."""
        return {"baseline": LogSpectra, "tangent_space": BandCovariances}

    def constant_guesses(self) -> dict[str, Array]:
        """Return the vector of each baseline that reads no EEG, by its key in the results."""
        return {}

    def reference_windows(self, training: Corpus, scored: Corpus) -> Corpus:
        """Return the training windows whose vectors it takes to score others."""
        return training.subset(np.arange(0))

    def describe(self, test: Corpus) -> dict[str, Any]:
        """Return facts about the test windows that a reader needs to judge the metrics."""
        return {}

    def measure_speed(self, test: Corpus, scores: Mapping[str, float]) -> dict[str, Any]:
        """Return how fast a model with these test metrics conveys a choice, where that applies."""
        return {}

    def fit_decision(self, training: WindowVectors, validation: WindowVectors) -> Decision:
        """Fit the rules that turn vectors into answers."""
        comparisons = self.compare(validation, training)
        error_rate = metrics.equal_error_rate(metrics.error_curve(comparisons))
        if np.isnan(error_rate):  # With no genuine comparison, nothing beyond chance is known.
            error_rate = 0.5
        return Decision(metrics.equal_error_threshold(comparisons), error_rate)

    def fit_on_runs(self, decision: Decision, training: Corpus, answer: AnswerHeldOut) -> Decision:
        """Add to the decision any rule that reads whole recordings, and not single windows."""
        return decision

    def compare(self, scored: WindowVectors, training: WindowVectors) -> Comparisons:
        """Score windows by their cosine with each label's template."""
        labels, enrolled_labels = (side.windows.labels(self.label) for side in (scored, training))
        return metrics.compare_by_cosine(scored.vectors, labels, training.vectors, enrolled_labels)


def belongs_to(windows: Corpus, label: str, column: str) -> bool:
    """Return whether each value of `column` has one label, as each subject has one diagnosis."""
    (owners, of_window), (_, labels) = windows.numbered(column), windows.numbered(label)
    one_label_each = np.zeros(len(owners), labels.dtype)
    one_label_each[of_window] = labels
    return bool((one_label_each[of_window] == labels).all())


def are_time_locked(label: str, settings: PreprocessSettings) -> bool:
    """Return whether the windows are trials that may hold a response to their event."""
    are_trials = label == EVENT and settings.event_windows != "sliding"
    return are_trials and settings.window_s <= _LONGEST_TRIAL_S
