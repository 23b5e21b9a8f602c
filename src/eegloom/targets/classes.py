"""Telling classes apart: a classifier is fitted on training windows, and applied to others."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from scipy.special import softmax

from eegloom import metrics
from eegloom.core.arrays import Array
from eegloom.core.errors import EegloomError
from eegloom.corpus.store import Corpus
from eegloom.metrics import Comparisons
from eegloom.targets.base import Outcome, Target, WindowVectors
from eegloom.targets.baselines import Baseline, log_spectra, tangent_space
from eegloom.targets.decision import Classifier, Decision
from eegloom.targets.folds import Fold, hold_out_groups

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_NAMED_CLASSES = 12


@dataclass(frozen=True)
class ClassesTarget(Target):
    """The classes are known in training, and the same for everyone."""

    headline = "balanced_accuracy"
    validation_metrics = ("balanced_accuracy", "kappa", "auroc")
    baselines: ClassVar[dict[str, Baseline]] = {
        "baseline": log_spectra,
        "tangent_space": tangent_space,
    }
    readout = "class_scores"

    def split_training(self, training: Corpus) -> list[Fold]:
        """Hold out what the study's split does. A fold must leave every class to fit on."""
        labels, folds = training.labels(self.label), []
        for held_out in hold_out_groups(training.labels(training.held_out), labels):
            fitted = np.flatnonzero(~held_out)
            if set(labels[fitted]) == set(labels):
                folds.append(Fold(fitted, np.flatnonzero(held_out), enrolled=fitted))
        return folds

    def folds(self, training: Corpus, validation: Corpus) -> list[Fold]:
        if not set(training.labels(self.label)) & set(validation.labels(self.label)):
            raise EegloomError(
                f"No value of '{self.label}' (embedder.label) is in both training and validation, "
                "so there are no classes to tell. Choose another label or another split.by. To "
                "recognise values that training lacks, set embedder.target to identity."
            )
        return super().folds(training, validation)

    def compare(self, scored: WindowVectors, training: WindowVectors) -> Comparisons:
        return self._compare_sides(scored, training)

    def score_validation(
        self, scored: WindowVectors, training: WindowVectors
    ) -> tuple[dict[str, float], Array]:
        outcome = self.score_test(scored, training, decision=None)
        of_true_class = outcome.probabilities[outcome.comparisons.genuine]
        return outcome.measure(np.ones(len(outcome.true))), -np.log(of_true_class.clip(min=1e-6))

    def score_test(
        self, scored: WindowVectors, training: WindowVectors, decision: Decision | None
    ) -> "Classification":
        """Classify each window. A class that training lacked is never predicted."""
        saved = decision.classifier if decision else None
        classifier = saved or self.fit_classifier(training)
        labels = scored.windows.labels(self.label)
        classes = np.union1d(classifier.classes, labels)
        probabilities = np.zeros((len(labels), len(classes)))
        known = np.searchsorted(classes, classifier.classes)
        probabilities[:, known] = classifier.probabilities(scored.vectors)
        true = np.searchsorted(classes, labels)
        return Classification(scored.windows, classes, true, probabilities)

    def fit_classifier(self, training: WindowVectors) -> Classifier:
        return Classifier.fit(training.vectors, training.windows.labels(self.label))


@dataclass(frozen=True)
class Classification(Outcome):
    """A classifier's answers for some windows."""

    classes: Array
    true: Array
    """Each window's position in `classes`."""
    probabilities: Array
    """The (window, class) answers."""

    @cached_property
    def comparisons(self) -> Comparisons:
        return Comparisons(self.probabilities, self.true[:, None] == np.arange(len(self.classes)))

    @property
    def chance_level(self) -> float:
        return 1 / len(np.unique(self.true))

    def measure(self, weights: Array) -> dict[str, float]:
        counts = self._count_confusions(weights)
        return {
            "balanced_accuracy": metrics.balanced_accuracy(counts),
            "kappa": metrics.kappa(counts),
            "auroc": metrics.mean_auroc(self._one_against_rest, weights),
        }

    def subset(self, which: Array) -> Self:
        return replace(
            self,
            windows=self.windows.subset(which),
            true=self.true[which],
            probabilities=self.probabilities[which],
        )

    def answers(self) -> dict[str, Array]:
        predicted = self.classes[self.probabilities.argmax(1)]
        by_class = {f"p_{name}": self.probabilities[:, n] for n, name in enumerate(self.classes)}
        return {"true": self.classes[self.true], "predicted": predicted} | by_class

    def details(self) -> dict[str, Any]:
        counts = self._count_confusions().tolist()
        return {"confusion": {"classes": self.classes.tolist(), "counts": counts}}

    def calibrate(self, per_class: int) -> tuple[Self, Self] | None:
        """Return the later windows of each person who has every class, as they are and adapted.

        A person's first `per_class` windows of each class shift the classifier's scores, so that
        over those windows no class is favoured.
        """
        people = self.windows.labels("subject")
        known = np.flatnonzero(self.probabilities.any(0))
        logits = np.log(self.probabilities[:, known].clip(min=1e-30))
        later = np.zeros(len(people), bool)
        for person in np.unique(people):
            is_theirs = people == person
            by_class = [np.flatnonzero(is_theirs & (self.true == number)) for number in known]
            if min(map(len, by_class)) > per_class:
                first = np.concatenate([rows[:per_class] for rows in by_class])
                logits[is_theirs] -= logits[first].mean(0)
                later[np.concatenate([rows[per_class:] for rows in by_class])] = True
        if not later.any():
            return None
        shifted = np.zeros_like(self.probabilities)
        shifted[:, known] = softmax(logits, axis=1)
        return self.subset(later), replace(self, probabilities=shifted).subset(later)

    def draw_scores(self) -> "Figure":
        from eegloom.plots import escape_math, new_figure  # Matplotlib is slow to import.

        figure, axes = new_figure("Test windows by class", "Predicted", "True")
        counts = self._count_confusions()
        shares = counts / counts.sum(1, keepdims=True).clip(min=1)
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        names = [escape_math(name) for name in self.classes]
        if len(names) <= _MAX_NAMED_CLASSES:
            axes.set_xticks(range(len(names)), names, rotation=45 if len(names) > 3 else 0)
            axes.set_yticks(range(len(names)), names)
            for (row, column), count in np.ndenumerate(counts):
                colour = "white" if shares[row, column] > 0.6 else "black"
                axes.text(column, row, str(count), ha="center", va="center", color=colour)
        return figure

    def _count_confusions(self, weights: Array | None = None) -> Array:
        predicted = self.probabilities.argmax(1)
        return metrics.confusion(self.true, predicted, len(self.classes), weights)

    @cached_property
    def _one_against_rest(self) -> list[Comparisons]:
        """Each class's comparisons, which are kept so that resamples reuse their ranking."""
        scores, genuine = self.comparisons.scores, self.comparisons.genuine
        return [Comparisons(scores[:, [n]], genuine[:, [n]]) for n in range(len(self.classes))]
