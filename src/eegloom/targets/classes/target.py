"""Telling classes apart: each window gets a probability for each class of training."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from eegloom import metrics
from eegloom.core.arrays import Array
from eegloom.core.errors import EegloomError
from eegloom.corpus.store import EVENT, Corpus
from eegloom.targets.base import Effort, WindowVectors, are_time_locked, belongs_to
from eegloom.targets.baselines import Baseline, CanonicalScan, EvokedCovariances
from eegloom.targets.classes.classification import Classification
from eegloom.targets.classes.classifier import Classifier
from eegloom.targets.classes.neighbours import count_transitions, find_followers
from eegloom.targets.decision import Decision
from eegloom.targets.outcome import FoldAnswers, ScoredWindows, join, join_by_class
from eegloom.targets.predicted import PredictedTarget

_MAX_EVOKED_CLASSES = 12  # ERP covariances have features by the square of the classes.
_RARE_SHARE = 1 / 3


@dataclass(frozen=True)
class ClassesTarget(PredictedTarget):
    """The classes are known in training, and the same for everyone."""

    validation_metrics = ("balanced_accuracy", "kappa", "auroc", "calibration_error")
    readout = "probabilities"
    rule = Classifier
    explanations = (*PredictedTarget.explanations, "calibration")
    error_axis = "Fall in the true class's probability (points)", 100

    @property
    def headline(self) -> str:
        return "auroc" if self.rare_events else "balanced_accuracy"

    def choose_readout(self, training: Corpus, effort: Effort) -> str:
        """Alignment would remove a label that belongs to the person."""
        if effort == "quick" or belongs_to(training, self.label, "subject"):
            return self.readout
        return "aligned_probabilities"

    def encode(self, windows: Corpus, training: Corpus, validation: Corpus) -> Array:
        """Number the classes in order. One that training lacks gets -1."""
        classes, (names, numbers) = training.distinct(self.label), windows.numbered(self.label)
        return np.where(np.isin(names, classes), np.searchsorted(classes, names), -1)[numbers]

    def baselines(self, training: Corpus) -> dict[str, type[Baseline]]:
        baselines = super().baselines(training)
        if are_time_locked(self.label, training.settings):
            if self.count_outputs(training) <= _MAX_EVOKED_CLASSES:
                baselines["erp_covariances"] = EvokedCovariances
            baselines["cca"] = CanonicalScan
        return baselines

    def fit_decision(self, training: WindowVectors, validation: WindowVectors) -> Decision:
        classes, counts = np.unique(training.windows.labels(self.label), return_counts=True)
        varies = not belongs_to(training.windows, self.label, "recording")
        classifier = Classifier(classes, priors=counts / counts.sum() if varies else None)
        return replace(super().fit_decision(training, validation), rule=classifier)

    def score_validation(
        self, scored: WindowVectors, training: WindowVectors, decision: Decision
    ) -> tuple[dict[str, float], Array]:
        outcome = self.score_test(scored, training, decision)
        of_true_class = outcome.probabilities[outcome.comparisons.genuine]
        return outcome.metrics, -np.log(of_true_class.clip(min=1e-6))

    def score_test(
        self, scored: WindowVectors, training: WindowVectors, decision: Decision
    ) -> Classification:
        """Classify each window. A class that training lacked is never predicted."""
        classifier, (names, numbers) = decision.rule, scored.windows.numbered(self.label)
        classes = np.union1d(classifier.class_names, names)
        probabilities = np.zeros((len(numbers), len(classes)))
        known = np.searchsorted(classes, classifier.class_names)
        table, window_s = scored.windows.table, scored.windows.settings.window_s
        follows = find_followers(table["start_s"], window_s, table["entry"])
        probabilities[:, known] = classifier.answer(scored.vectors, follows).probabilities
        true = np.searchsorted(classes, names)[numbers]
        return Classification(scored.windows, classes, true, probabilities)

    @staticmethod
    def pool(windows: ScoredWindows, folds: FoldAnswers, system: str) -> Classification:
        classes = np.unique(join(folds, "classes"))
        true = np.searchsorted(classes, join(folds, "true"))
        return Classification(windows, classes, true, join_by_class(folds, system, classes))

    def measure_speed(self, test: Corpus, scores: Mapping[str, float]) -> dict[str, Any]:
        """Give Wolpaw's information transfer rate, at the median interval of the test's trials."""
        if not are_time_locked(self.label, test.settings) or test.settings.trial_s:
            return {}
        steps_s = np.diff(test.table["start_s"])[np.diff(test.table["entry"]) == 0]
        if not steps_s.any():
            return {}
        bits = metrics.bits_per_trial(scores["balanced_accuracy"], self.count_outputs(test))
        interval_s = float(np.median(steps_s[steps_s > 0]))
        rate = {
            "bits_per_trial": bits,
            "trial_every_s": interval_s,
            "bits_per_minute": 60 * bits / interval_s,
        }
        return {"information_transfer": rate}

    def _can_fit(self, training: Corpus, fitted: Array) -> bool:
        labels = training.labels(self.label)
        return set(labels[fitted]) == set(labels)

    def _can_score(self, training: Corpus, validation: Corpus) -> Array:
        is_known = np.isin(validation.labels(self.label), training.labels(self.label))
        if not is_known.any():
            raise EegloomError(
                f"No value of '{self.label}' (embedder.label) is in both training and validation, "
                "so there are no classes to tell. Choose another label or another split.by. To "
                "recognise values that training lacks, set embedder.target to identity, and to "
                "predict a number, to value."
            )
        return is_known


def has_rare_events(training: Corpus, label: str) -> bool:
    """Return whether trials have two classes, and one is rare, as the target of an oddball is."""
    counts = np.bincount(training.numbered(label)[1])
    return label == EVENT and len(counts) == 2 and bool(counts.min() < _RARE_SHARE * counts.sum())


def link_neighbours(decision: Decision, training: Corpus, label: str) -> Decision:
    """Give a classifier the transitions between classes that all the `training` windows show.

    A change of class counts even across unlabelled time, which a new file's windows will cover.
    """
    assert isinstance(decision.rule, Classifier)
    classes = decision.rule.classes
    names, numbers = training.numbered(label)
    is_known = np.isin(names, classes)[numbers]
    known = np.searchsorted(classes, names)[numbers[is_known]]
    follows = np.diff(training.table["entry"][is_known], prepend=-1) == 0
    transitions = count_transitions(known, follows, len(classes))
    return replace(decision, rule=replace(decision.rule, transitions=transitions))
