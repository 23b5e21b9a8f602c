"""Recognition over the folds of a cross-validation.

Each fold enrols its own people with its own model, so their cosines cannot be set against each
other. A metric is the mean of the folds' metrics instead.
"""

from dataclasses import dataclass, replace
from statistics import fmean
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from eegloom.core.arrays import Array
from eegloom.metrics import Comparisons, finite_mean
from eegloom.targets.identity.recognition import Recognition, draw_cosines
from eegloom.targets.outcome import FoldAnswers, LabelScores, ScoredWindows, join

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class MeanOfFolds(LabelScores):
    folds: list[Recognition]
    """Their windows follow each other in `windows`."""

    @classmethod
    def pool(cls, windows: ScoredWindows, folds: FoldAnswers, system: str) -> Self:
        numbers = np.repeat(np.arange(len(folds)), [len(fold["true"]) for fold in folds])
        outcomes = [
            Recognition(
                windows.subset(numbers == number),
                fold["people"],
                fold["true"],
                fold[system],
                fold[f"{system}.precisions"],
                float(fold[f"{system}.threshold"]),
                fold.get(f"{system}.compared"),
            )
            for number, fold in enumerate(folds)
        ]
        return cls(windows, outcomes)

    @property
    def comparisons(self) -> Comparisons:
        scores = np.concatenate([fold.comparisons.scores.ravel() for fold in self.folds])
        genuine = np.concatenate([fold.comparisons.genuine.ravel() for fold in self.folds])
        return Comparisons(scores[:, None], genuine[:, None])

    @property
    def answered(self) -> Array:
        return np.concatenate([fold.answered for fold in self.folds])

    def measure(self, weights: Array) -> dict[str, float]:
        """A resample may leave a fold without genuine or impostor comparisons, and so with NaN."""
        by_fold = [fold.measure(part) for fold, part in self._split(weights)]
        return {name: finite_mean([row[name] for row in by_fold]) for name in by_fold[0]}

    def measure_chance(self, weights: Array) -> dict[str, float]:
        return self.folds[0].measure_chance(weights)

    def measure_lead(self, metric: str) -> float:
        return finite_mean([fold.measure_lead(metric) for fold in self.folds])

    def pair(self, metric: str) -> None:
        return None

    def subset(self, which: Array) -> Self:
        is_kept = np.zeros(len(self.windows), bool)
        is_kept[which] = True
        folds = [fold.subset(mask) for fold, mask in self._split(is_kept) if mask.any()]
        return replace(self, windows=self.windows.subset(is_kept), folds=folds)

    def answers(self) -> dict[str, Array]:
        by_fold = [fold.answers() for fold in self.folds]
        return {column: join(by_fold, column) for column in by_fold[0]}

    def pack(self, system: str) -> dict[str, Any]:
        raise TypeError("Only the answers of single folds are stored.")

    def draw_scores(self) -> "Figure":
        return draw_cosines(self.comparisons, fmean(fold.threshold for fold in self.folds))

    def _split(self, values: Array) -> list[tuple[Recognition, Array]]:
        stops = np.cumsum([len(fold.windows) for fold in self.folds])
        return list(zip(self.folds, np.split(values, stops[:-1]), strict=True))
