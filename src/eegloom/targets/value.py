"""Predicting a number, such as an age or a score."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from eegloom import metrics
from eegloom.core.arrays import Array, bin_by_quantile
from eegloom.core.errors import EegloomError
from eegloom.corpus.label_types import parse_number
from eegloom.corpus.store import Corpus
from eegloom.metrics import Comparisons
from eegloom.targets.base import WindowVectors
from eegloom.targets.decision import Answers, Decision, Rule, list_scores
from eegloom.targets.outcome import FoldAnswers, Pairing, Predicted, ScoredWindows, join
from eegloom.targets.predicted import PredictedTarget

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from eegloom.core.onnx_graph import OnnxGraph

_STRATA = 4
_PLOTTED_WINDOWS = 2000


@dataclass(frozen=True)
class Regressor(Rule):
    """The rule for vectors that start with a multiple of (z, 1), for the value's z-score."""

    mean: float
    deviation: float

    is_predictor = True

    @property
    def calibrated_values(self) -> Array:
        return np.array([self.mean / self.deviation])

    def predict(self, vectors: Array) -> Array:
        """Map (window, dimension) to (window,) values. The guess without signal is the mean."""
        z_scores = vectors[:, 0] / np.where(vectors.any(1), vectors[:, 1], 1)
        return np.asarray(self.mean + self.deviation * z_scores.astype(float))

    def answer(self, vectors: Array, follows: Array | None = None) -> Answers:
        """Give no answer where z is exactly 0, as it is if the model has learnt nothing."""
        answered = vectors[:, 0] != 0
        return Answers(answered, np.where(answered, self.predict(vectors), np.nan))

    def calibrate(self, vectors: Array, labels: Array | None) -> Self:
        """Remove the person's mean error."""
        values = np.array([parse_number(label) for label in np.asarray(labels)])
        is_known = np.isfinite(values)
        if len(np.unique(values[is_known])) < 2:
            raise EegloomError(
                "Calibration needs labelled windows of two values or more. A value that belongs to "
                "a person, such as an age, cannot be calibrated."
            )
        error = np.mean(self.predict(vectors[is_known]) - values[is_known])
        return replace(self, mean=self.mean - float(error))

    def summarise(self, predicted: Array) -> str:
        return f"mean {predicted.mean():.4g}" if len(predicted) else "no value"

    def describe_score(self, labels: Array, answers: Answers) -> str:
        true = np.array([parse_number(label) for label in labels])
        if not (is_known := np.isfinite(true)).any():
            return ""
        predicted = np.where(answers.answered, np.asarray(answers.predicted), self.mean)
        true, predicted = true[is_known], predicted[is_known]
        scores = {"mean_absolute_error": float(np.abs(predicted - true).mean())}
        if np.ptp(true):
            scores["r2"] = metrics.r_squared(true, predicted, np.ones(len(true)))
        return list_scores(scores, f"the labels' mean is {true.mean():.4g}")

    def add_to_onnx(self, graph: "OnnxGraph") -> dict[str, Any]:
        first, second = (graph.add("Gather", "embeddings", column, axis=1) for column in (0, 1))
        offsets = graph.add("Mul", graph.add("Div", first, second), self.deviation)
        values = graph.add("Add", offsets, self.mean)
        is_unanswered = graph.add("Or", graph.add("Equal", first, 0.0), graph.find_flat_windows())
        graph.add_output("predicted", graph.add("Where", is_unanswered, np.nan, values))
        return {}

    def save(self, folder: Path) -> dict[str, Any]:
        return {"value": {"mean": self.mean, "deviation": self.deviation}}

    @classmethod
    def load(cls, folder: Path, entries: dict[str, Any]) -> Self:
        return cls(float(entries["value"]["mean"]), float(entries["value"]["deviation"]))


@dataclass(frozen=True)
class ValueTarget(PredictedTarget):
    """The readout is fitted on z-scores, over the training and validation windows together."""

    validation_metrics = ("mean_absolute_error", "r2")
    headline = "mean_absolute_error"
    readout = "value"
    rule = Regressor
    task = "Predicting '{}'"
    error_axis = "Rise in absolute error", 1

    def strata(self, windows: Corpus) -> Array:
        """Return each window's quartile. Ties share one, and at least two quartiles are used."""
        _, ids, counts = np.unique(
            windows.values(self.label), return_inverse=True, return_counts=True
        )
        middles = (counts.cumsum() - counts / 2) / counts.sum()
        return np.asarray((middles * _STRATA).astype(int)[ids])

    def name_strata(self, windows: Corpus) -> Array:
        strata, values = self.strata(windows), windows.values(self.label)
        spans = {name: values[strata == name] for name in np.unique(strata)}
        names = {name: f"Q{name + 1}: {v.min():g} to {v.max():g}" for name, v in spans.items()}
        return np.array([names[name] for name in strata])

    def encode(self, windows: Corpus, training: Corpus, validation: Corpus) -> Array:
        scale = self._fit_regressor(training, validation)
        return ((windows.values(self.label) - scale.mean) / scale.deviation).astype(np.float32)

    def count_outputs(self, training: Corpus) -> int:
        return 1

    def compare(self, scored: WindowVectors, training: WindowVectors) -> Comparisons:
        """Set the values above the training median against the others."""
        median = np.median(training.windows.values(self.label))
        queries, enrolled = (
            side.windows.values(self.label) > median for side in (scored, training)
        )
        return metrics.compare_by_cosine(scored.vectors, queries, training.vectors, enrolled)

    def fit_decision(self, training: WindowVectors, validation: WindowVectors) -> Decision:
        regressor = self._fit_regressor(training.windows, validation.windows)
        return replace(super().fit_decision(training, validation), rule=regressor)

    def score_validation(
        self, scored: WindowVectors, training: WindowVectors, decision: Decision
    ) -> tuple[dict[str, float], Array]:
        outcome = self.score_test(scored, training, decision)
        errors = (outcome.predicted - outcome.true) / outcome.scale.deviation
        return outcome.metrics, errors**2 / 2

    def score_test(
        self, scored: WindowVectors, training: WindowVectors, decision: Decision
    ) -> "Regression":
        regressor, true = decision.rule, scored.windows.values(self.label)
        assert isinstance(regressor, Regressor)
        is_guess = ~regressor.answer(scored.vectors).answered
        predicted = regressor.predict(scored.vectors)
        return Regression(scored.windows, true, predicted, regressor, is_guess)

    def constant_guesses(self) -> dict[str, Array]:
        return {"training_mean": np.array([0, 1], np.float32)}

    @staticmethod
    def pool(windows: ScoredWindows, folds: FoldAnswers, system: str) -> "Regression":
        true, predicted, means = (join(folds, key) for key in ("true", system, "training_mean"))
        scale = Regressor(float(means.mean()), float(true.std()))
        return Regression(windows, true, predicted, scale, is_guess=predicted == means)

    def _fit_regressor(self, training: Corpus, validation: Corpus) -> Regressor:
        values = np.append(training.values(self.label), validation.values(self.label))
        if values.min() == values.max():
            raise EegloomError(
                f"'{self.label}' (embedder.label) is {values[0]:g} in every training and "
                "validation recording, so there is nothing to predict. Choose another column."
            )
        return Regressor(float(values.mean()), float(values.std()))


@dataclass(frozen=True)
class Regression(Predicted):
    """The true and the predicted value of each window."""

    true: Array
    predicted: Array
    scale: Regressor
    """The mean and deviation of the labels. That mean is the guess of someone who sees no EEG."""
    is_guess: Array
    """Whether each window got no answer, so that its prediction is the training mean."""
    per_window = ("true", "predicted", "is_guess")

    @property
    def answered(self) -> Array:
        return ~self.is_guess

    @property
    def errors(self) -> Array:
        return np.asarray(np.abs(self.predicted - self.true))

    @property
    def true_strata(self) -> Array:
        return bin_by_quantile(self.true, 3)

    @property
    def answer_strata(self) -> Array:
        return bin_by_quantile(self.predicted, 5)

    def measure(self, weights: Array) -> dict[str, float]:
        return {
            "mean_absolute_error": metrics.weighted_mean(self.errors, weights),
            "r2": metrics.r_squared(self.true, self.predicted, weights),
        }

    def measure_chance(self, weights: Array) -> dict[str, float]:
        return replace(self, predicted=np.full(len(self.true), self.scale.mean)).measure(weights)

    def measure_lead(self, metric: str) -> float:
        """Return the correlation, since any constant near a person's own values has a low error."""
        if not np.ptp(self.true):
            return np.nan
        return float(np.corrcoef(self.true, self.predicted)[0, 1]) if np.ptp(self.predicted) else 0

    def pair(self, metric: str) -> Pairing:
        # Subtracting the first value makes a constant exactly 0, with no variance from rounding.
        return Pairing(*((side - side[0])[:, None] for side in (self.true, self.predicted)))

    def limits(self, metric: str) -> tuple[float, float]:
        """At worst, each answer is off by the whole range of the values."""
        usual = self.scale.mean + self.scale.deviation * np.array([-2, 2])
        span = np.ptp(np.concatenate([self.true, self.predicted, usual]))
        best, worst = (
            replace(self, predicted=self.true + error).metrics[metric] for error in (0, span)
        )
        return min(best, worst), max(best, worst)

    def pool_by_person(self) -> Self:
        firsts, means = self._mean_by_person(self.predicted)
        is_guess = self._mean_by_person(self.is_guess)[1] == 1
        return replace(self.subset(firsts), predicted=means, is_guess=is_guess)

    def answers(self) -> dict[str, Array]:
        predicted = np.where(self.answered, self.predicted.astype(object), "")
        return {"true": self.true, "predicted": predicted}

    def pack(self, system: str) -> dict[str, Any]:
        return {system: self.predicted}

    def draw_scores(self) -> "Figure":
        from eegloom.plots import new_figure  # Matplotlib is slow to import.

        figure, axes = new_figure("Test windows", "True", "Predicted")
        shown = slice(None, None, len(self.true) // _PLOTTED_WINDOWS + 1)
        axes.scatter(self.true[shown], self.predicted[shown], s=8, alpha=0.4)
        axes.axline((self.scale.mean, self.scale.mean), slope=1, color="grey", linestyle=":")
        return figure

    @classmethod
    def draw_errors(cls, systems: Mapping[str, Self]) -> "Figure":
        from eegloom.plots import plot_systems

        shares = np.linspace(0, 1, 201)
        curves = {
            title: (np.quantile(outcome.errors, shares), shares)
            for title, outcome in systems.items()
        }
        return plot_systems(curves, "Absolute error", "Share of windows within it")[0]
