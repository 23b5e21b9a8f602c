"""Metrics, as pure functions of arrays. `weights` say how often each case counts in a resample."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from eegloom.core.arrays import Array, positions_by_number
from eegloom.core.errors import within_sentence

_CALIBRATION_BINS = 10


class Metric(NamedTuple):
    """How a metric is shown and compared."""

    title: str
    higher_is_better: bool = True
    is_percentage: bool = True
    has_unit: bool = False
    """Whether it is in the label's own unit, and so may be of any size."""
    limits: tuple[float, float] = (0, 1)
    digits: int = 4
    """The significant digits that are shown, if it has a unit."""

    @property
    def name(self) -> str:
        """The title as it stands within a sentence."""
        return within_sentence(self.title)

    def format(self, value: float) -> str:
        if self.has_unit:
            return f"{value:.{self.digits}g}"
        return f"{value:z.1%}" if self.is_percentage else f"{value:z.3f}"


def _amount(title: str) -> Metric:
    """Return a metric that has a unit, and is the better the smaller it is."""
    return Metric(title, higher_is_better=False, has_unit=True, limits=(0, np.inf))


METRICS = {
    "equal_error_rate": Metric("Equal error rate", higher_is_better=False),
    "balanced_accuracy": Metric("Balanced accuracy"),
    "kappa": Metric("Kappa", is_percentage=False, limits=(-1, 1)),
    "auroc": Metric("AUROC", is_percentage=False),
    "calibration_error": Metric("Calibration error", higher_is_better=False),
    "event_f1": Metric("Event F1", is_percentage=False),
    "sensitivity": Metric("Sensitivity"),
    "precision": Metric("Precision"),
    "false_alarms_per_hour": _amount("False alarms an hour"),
    "onset_delay_s": _amount("Onset delay (s)")._replace(limits=(-np.inf, np.inf)),
    "hits": Metric("Hits"),
    "wrong_commands": Metric("Wrong commands", higher_is_better=False),
    "false_commands_per_minute": _amount("False commands a minute")._replace(digits=2),
    "latency_s": _amount("Latency (s)")._replace(digits=3),
    "trial_s": _amount("Time a trial (s)"),
    "mean_absolute_error": _amount("Mean absolute error"),
    "r2": Metric("R²", is_percentage=False, limits=(-np.inf, 1)),
    "false_rejects_at_1_percent": Metric(
        "False rejects at 1% false accepts", higher_is_better=False
    ),
    "top1": Metric("Top-1"),
    "map_at_r": Metric("MAP@R", is_percentage=False),
}
"""The metrics that reports tabulate, in the order of their columns."""


class ErrorCurve(NamedTuple):
    """Both error rates, as the threshold falls through each distinct score."""

    false_accepts: Array
    false_rejects: Array


@dataclass(frozen=True)
class Comparisons:
    """Each query scored against each label. Both arrays are (query, label)."""

    scores: Array
    genuine: Array
    """True where the label is the query's own. The others are impostor comparisons."""

    @cached_property
    def ranking(self) -> tuple[Array, Array]:
        """Return the flat positions from the highest score down, and which of them end a tie."""
        order = np.argsort(-self.scores, axis=None)
        scores = self.scores.ravel()[order]
        return order, np.append(scores[1:] != scores[:-1], True)

    def by_label(self) -> list["Comparisons"]:
        """Return each label's own comparisons, which set it against the rest."""
        labels = range(self.scores.shape[1])
        return [Comparisons(self.scores[:, [n]], self.genuine[:, [n]]) for n in labels]


def normalise(vectors: Array) -> Array:
    """Scale each vector along the last axis to unit length."""
    length = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.maximum(length, 1e-12))


class Templates:
    """Each label's template (centroid), the direction of its mean unit vector, built in batches."""

    def __init__(self) -> None:
        self._sums: dict[str | int, Array] = {}

    def add(self, vectors: Array, labels: Array) -> None:
        """Count (window, dimension) vectors towards the templates of their labels."""
        names, numbers = np.unique(labels, return_inverse=True)
        for name, rows in zip(names.tolist(), positions_by_number(numbers), strict=True):
            self._sums[name] = self._sums.get(name, 0) + normalise(vectors[rows]).sum(0)

    def stack(self) -> tuple[Array, Array]:
        """Return the labels in sorted order, and their (label, dimension) templates."""
        names = sorted(self._sums)
        return np.array(names), normalise(np.stack([self._sums[name] for name in names]))


def compare_by_cosine(
    queries: Array, query_labels: Array, enrolled: Array, enrolled_labels: Array
) -> Comparisons:
    """Score each (query, dimension) vector against the template of each enrolled label."""
    templates = Templates()
    templates.add(enrolled, enrolled_labels)
    names, directions = templates.stack()
    lengths = np.sqrt(np.einsum("ij,ij->i", queries, queries)).clip(min=1e-12)
    return Comparisons(queries @ directions.T / lengths[:, None], query_labels[:, None] == names)


def error_curve(comparisons: Comparisons, weights: Array | None = None) -> ErrorCurve:
    """Return the error rates at each threshold: NaN without both kinds of comparison."""
    order, ends_tie = comparisons.ranking
    counts = np.ones(len(order)) if weights is None else weights.ravel()[order]
    genuine = comparisons.genuine.ravel()[order]
    false_accepts = np.append(0, np.cumsum(counts * ~genuine)[ends_tie])
    true_accepts = np.append(0, np.cumsum(counts * genuine)[ends_tie])
    if not (false_accepts[-1] and true_accepts[-1]):
        return ErrorCurve(false_accepts * np.nan, true_accepts * np.nan)
    return ErrorCurve(false_accepts / false_accepts[-1], 1 - true_accepts / true_accepts[-1])


def equal_error_rate(curve: ErrorCurve) -> float:
    """Return the rate at which the two errors cross, interpolated between thresholds."""
    return float(np.interp(0, curve.false_accepts - curve.false_rejects, curve.false_accepts))


def auroc(curve: ErrorCurve) -> float:
    return float(np.trapezoid(1 - curve.false_rejects, curve.false_accepts))


def false_rejects_at(curve: ErrorCurve, false_accepts: float) -> float:
    """Return the false reject rate at the lowest threshold that keeps within `false_accepts`."""
    thresholds_within = int(np.sum(curve.false_accepts <= false_accepts))
    return float(curve.false_rejects[max(thresholds_within - 1, 0)])


def equal_error_threshold(comparisons: Comparisons) -> float:
    """Return the midpoint of the two scores at which false accepts overtake false rejects."""
    curve = error_curve(comparisons)
    order, ends_tie = comparisons.ranking
    scores = comparisons.scores.ravel()[order][ends_tie]
    crossing = np.argmin(np.abs(curve.false_accepts - curve.false_rejects)[1:])
    return float(scores[crossing : crossing + 2].mean())


def share_votes(scores: Array) -> Array:
    """Give each row of (query, label) one vote for its highest score, split evenly in a tie."""
    is_highest = scores == scores.max(1, keepdims=True)
    return np.asarray(is_highest / is_highest.sum(1, keepdims=True))


def top1_hits(comparisons: Comparisons) -> Array:
    """Return the share of each query's vote that goes to its own label."""
    return np.asarray((share_votes(comparisons.scores) * comparisons.genuine).sum(1))


def precisions_at_r(
    queries: Array, query_labels: Array, enrolled: Array, enrolled_labels: Array
) -> Array:
    """Return each query's average precision among its R nearest, where R windows share its label.

    Their mean is MAP@R (Musgrave, Belongie and Lim, ECCV 2020). A vector of zeros has no nearest,
    and gets about what a random order would.
    """
    lengths = np.sqrt(np.einsum("ij,ij->i", enrolled, enrolled)).clip(min=1e-12)
    nearest = np.argsort(-queries @ enrolled.T / lengths, axis=1)
    hits = enrolled_labels[nearest] == query_labels[:, None]
    relevant = hits.sum(1)
    hits = hits[:, : relevant.max()]
    ranks = np.arange(1, hits.shape[1] + 1)
    counted = hits & (ranks <= relevant[:, None])
    precisions = (counted * hits.cumsum(1) / ranks).sum(1) / relevant.clip(min=1)
    return np.asarray(np.where(queries.any(1), precisions, (relevant / len(enrolled)) ** 2))


def divide(part: float | Array, whole: float | Array) -> float:
    """Return a share or a rate, which is NaN if there is nothing to divide by."""
    return float(part / whole) if whole else np.nan


def weighted_mean(values: Array, weights: Array) -> float:
    """Return the weighted mean, or NaN if nothing has any weight."""
    return divide((values * weights).sum(), weights.sum())


def finite_mean(values: Sequence[float]) -> float:
    """Return the mean of the finite values, or NaN if there are none."""
    return weighted_mean(np.nan_to_num(values), np.isfinite(values))


def confusion(true: Array, predicted: Array, classes: int, weights: Array | None = None) -> Array:
    """Count windows by (true, predicted) class number."""
    return np.bincount(true * classes + predicted, weights, classes**2).reshape(classes, classes)


def count_votes(true: Array, votes: Array, weights: Array) -> Array:
    """Return the confusion matrix of the (window, class) votes from `share_votes`."""
    rows, predicted = np.nonzero(votes)
    return confusion(true[rows], predicted, votes.shape[1], weights[rows] * votes[rows, predicted])


def balanced_accuracy(counts: Array) -> float:
    """Return the mean recall of the classes that occur in a confusion matrix."""
    totals = counts.sum(1)
    return weighted_mean(counts.diagonal() / np.where(totals, totals, 1), totals > 0)


def bits_per_trial(accuracy: float, classes: int) -> float:
    """Return the information transfer rate, for equally likely classes and evenly spread errors.

    Wolpaw et al. (2002), Clinical Neurophysiology 113:767.
    """
    if accuracy <= 1 / classes:
        return 0.0
    outcomes = np.append(accuracy, np.full(classes - 1, (1 - accuracy) / (classes - 1)))
    return float(np.log2(classes / perplexity(outcomes)))


def kappa(counts: Array) -> float:
    """Return Cohen's kappa of a confusion matrix."""
    total, by_chance = counts.sum(), counts.sum(0) @ counts.sum(1)
    if by_chance >= total**2:
        return np.nan
    return float((total * counts.trace() - by_chance) / (total**2 - by_chance))


def mean_auroc(one_against_rest: list[Comparisons], weights: Array | None = None) -> float:
    """Return the mean AUROC of the classes that occur, each against the rest."""
    return finite_mean([auroc(error_curve(column, weights)) for column in one_against_rest])


def calibration_error(probabilities: Array, true: Array, weights: Array) -> float:
    """Return the expected calibration error (ECE), over ten equal-width bins of confidence.

    Each class counts alike, as it does in the (window, class) probabilities.
    """
    weights = weights / np.bincount(true, weights).clip(min=1e-12)[true]
    confidence = probabilities.max(1)
    hits = share_votes(probabilities)[np.arange(len(true)), true]
    bins = (confidence * _CALIBRATION_BINS).astype(int).clip(max=_CALIBRATION_BINS - 1)
    gaps = np.abs(np.bincount(bins, weights * (confidence - hits)))
    return divide(gaps.sum(), weights.sum())


def r_squared(true: Array, predicted: Array, weights: Array) -> float:
    """Return the share of the true values' variance that is explained: NaN if they have none."""
    if len(np.unique(true[weights > 0])) < 2:
        return np.nan
    variance = weighted_mean((true - weighted_mean(true, weights)) ** 2, weights)
    return 1 - weighted_mean((true - predicted) ** 2, weights) / variance


def perplexity(counts: Array) -> float:
    """Return the number of equally likely codes that would carry as much information."""
    frequencies = counts[counts > 0] / counts.sum()
    return float(np.exp(-np.sum(frequencies * np.log(frequencies))))
