"""A classifier's answers for the scored windows, with their metrics and their confusion matrix."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from eegloom import metrics
from eegloom.core.arrays import Array, bin_by_quantile
from eegloom.metrics import Comparisons
from eegloom.targets.outcome import LabelScores, Pairing, Predicted

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_NAMED_CLASSES = 12
_CONFIDENCE_BINS = 3


@dataclass(frozen=True)
class Classification(LabelScores, Predicted):
    classes: Array
    true: Array
    """Each window's position in `classes`."""
    probabilities: Array
    """The (window, class) answers."""
    per_window = ("true", "probabilities")

    @cached_property
    def comparisons(self) -> Comparisons:
        return Comparisons(self.probabilities, self.true[:, None] == np.arange(len(self.classes)))

    @property
    def answered(self) -> Array:
        return np.asarray(self._votes.max(1) == 1)

    @property
    def errors(self) -> Array:
        """The probability that is given to the wrong classes."""
        return np.asarray(1 - self.probabilities[self.comparisons.genuine])

    @property
    def true_strata(self) -> Array:
        return self.true

    @property
    def answer_strata(self) -> Array:
        confidence = bin_by_quantile(self.probabilities.max(1), _CONFIDENCE_BINS)
        return np.asarray(confidence * len(self.classes) + self.probabilities.argmax(1))

    @property
    def class_count(self) -> int:
        return len(self.classes)

    def count_cases(self, units: Array) -> float | None:
        classes = np.zeros(units.max() + 1, int)
        classes[units] = self.true
        if (classes[units] != self.true).any():
            return None
        sizes = np.unique(classes, return_counts=True)[1]
        return float(len(sizes) ** 2 / (1 / sizes).sum())

    def measure(self, weights: Array) -> dict[str, float]:
        counts = metrics.count_votes(self.true, self._votes, weights)
        return {
            "balanced_accuracy": metrics.balanced_accuracy(counts),
            "kappa": metrics.kappa(counts),
            "auroc": metrics.mean_auroc(self._one_against_rest, weights),
            "calibration_error": metrics.calibration_error(self.probabilities, self.true, weights),
        }

    def measure_chance(self, weights: Array) -> dict[str, float]:
        return {"balanced_accuracy": 1 / len(self.classes), "auroc": 0.5}

    def measure_lead(self, metric: str) -> float:
        """A person who lacks some classes is compared with a guess among the classes present."""
        present = len(np.unique(self.true))
        if present < 2:
            return np.nan
        if metric == "auroc":
            return metrics.mean_auroc(self._one_against_rest) - 0.5
        return metrics.balanced_accuracy(self._count_confusions()) - 1 / present

    def pair(self, metric: str) -> Pairing:
        answers = self.probabilities if metric == "auroc" else self._votes
        return Pairing(self.comparisons.genuine, answers)

    def pool_by_person(self) -> Self:
        firsts, means = self._mean_by_person(self.probabilities)
        return replace(self.subset(firsts), probabilities=means)

    def answers(self) -> dict[str, Array]:
        predicted = np.where(self.answered, self.classes[self.probabilities.argmax(1)], "")
        by_class = {f"p_{name}": self.probabilities[:, n] for n, name in enumerate(self.classes)}
        return {"true": self.classes[self.true], "predicted": predicted} | by_class

    def pack(self, system: str) -> dict[str, Any]:
        return {"classes": self.classes, system: self.probabilities}

    def details(self) -> dict[str, Any]:
        counts = self._count_confusions().tolist()
        return {"confusion": {"classes": self.classes.tolist(), "counts": counts}}

    def draw_scores(self) -> "Figure":
        from eegloom.plots import escape_math, new_figure  # Matplotlib is slow to import.

        figure, axes = new_figure("Test windows by class", "Predicted", "True")
        counts = self._count_confusions()
        recalls = counts / counts.sum(1, keepdims=True).clip(min=1)
        axes.imshow(recalls, cmap="Blues", vmin=0, vmax=1)
        names = [escape_math(name) for name in self.classes]
        if len(names) <= _MAX_NAMED_CLASSES:
            axes.set_xticks(range(len(names)), names, rotation=45 if len(names) > 3 else 0)
            axes.set_yticks(range(len(names)), names)
            for (row, column), count in np.ndenumerate(counts):
                colour = "white" if recalls[row, column] > 0.6 else "black"
                axes.text(column, row, f"{count:.0f}", ha="center", va="center", color=colour)
        return figure

    def _count_confusions(self) -> Array:
        """Count windows by (true, predicted) class. Only guesses make fractions."""
        counts = metrics.count_votes(self.true, self._votes, np.ones(len(self.true)))
        return counts.astype(int) if self.answered.all() else counts

    @cached_property
    def _votes(self) -> Array:
        return metrics.share_votes(self.probabilities)

    @cached_property
    def _one_against_rest(self) -> list[Comparisons]:
        """Each class's comparisons, which are kept so that resamples reuse their ranking."""
        return self.comparisons.by_label()
