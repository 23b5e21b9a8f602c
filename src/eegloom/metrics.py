"""Scores, as pure functions of arrays. `weights` say how often each case counts in a resample."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from eegloom.core.arrays import Array

Curve = tuple[Array, Array]
"""False accept and false reject rates, as the threshold falls through each distinct score."""


@dataclass(frozen=True)
class Trials:
    """Each probe against each enrolled label. Both arrays are (probe, label)."""

    scores: Array
    genuine: Array

    @cached_property
    def ranked(self) -> tuple[Array, Array]:
        """The flat positions from the highest score down, and which of them end a tie."""
        order = np.argsort(-self.scores, axis=None)
        scores = self.scores.ravel()[order]
        return order, np.append(scores[1:] != scores[:-1], True)


def normalise(vectors: Array) -> Array:
    length = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.maximum(length, 1e-12))


def templates(vectors: Array, labels: Array) -> tuple[Array, Array]:
    """The distinct labels, and the direction of the mean of each one's unit vectors."""
    names = np.unique(labels)
    return names, normalise(
        np.stack([normalise(vectors[labels == name]).mean(0) for name in names])
    )


def cosine_trials(probes: Array, owners: Array, enrolled: Array, labels: Array) -> Trials:
    names, directions = templates(enrolled, labels)
    lengths = np.sqrt(np.einsum("ij,ij->i", probes, probes)).clip(min=1e-12)
    return Trials(probes @ directions.T / lengths[:, None], owners[:, None] == names)


def error_curve(trials: Trials, weights: Array | None = None) -> Curve:
    """It is all NaN if there is no genuine trial or no impostor."""
    order, ends_tie = trials.ranked
    counts = np.ones(len(order)) if weights is None else weights.ravel()[order]
    genuine = trials.genuine.ravel()[order]
    false, true = (np.append(0, np.cumsum(counts * own)[ends_tie]) for own in (~genuine, genuine))
    if not (false[-1] and true[-1]):
        return false * np.nan, true * np.nan
    return false / false[-1], 1 - true / true[-1]


def equal_error_rate(curve: Curve) -> float:
    """Where the two error rates cross, interpolated between thresholds."""
    false_accepts, false_rejects = curve
    return float(np.interp(0, false_accepts - false_rejects, false_accepts))


def auroc(curve: Curve) -> float:
    return float(np.trapezoid(1 - curve[1], curve[0]))


def false_rejects_at(curve: Curve, false_accepts: float) -> float:
    """At the lowest threshold that keeps within `false_accepts`."""
    return float(curve[1][max(int(np.sum(curve[0] <= false_accepts)) - 1, 0)])


def equal_error_threshold(trials: Trials) -> float:
    """Midway between the two scores at which false accepts overtake false rejects."""
    (false_accepts, false_rejects), (order, ends_tie) = error_curve(trials), trials.ranked
    scores = trials.scores.ravel()[order][ends_tie]
    crossing = np.argmin(np.abs(false_accepts - false_rejects)[1:])
    return float(scores[crossing : crossing + 2].mean())


def top1_hits(trials: Trials) -> Array:
    return np.asarray(trials.genuine[np.arange(len(trials.scores)), trials.scores.argmax(axis=1)])


def precisions_at_r(probes: Array, owners: Array, enrolled: Array, labels: Array) -> Array:
    """Each probe's average precision among the R nearest, where R windows have its label.

    Their mean is MAP@R (Musgrave, Belongie and Lim, ECCV 2020).
    """
    enrolled, ranks, precisions = normalise(enrolled), np.arange(1, len(labels) + 1), []
    numbers = np.unique(np.concatenate([labels, owners]), return_inverse=True)[1]
    for start in range(0, len(probes), 256):
        nearest = np.argsort(-probes[start : start + 256] @ enrolled.T, axis=1)
        hits = numbers[nearest] == numbers[len(labels) + start :][:256, None]
        relevant = hits.sum(1, keepdims=True)
        counted = hits & (ranks <= relevant)
        precisions.append((counted * hits.cumsum(1) / ranks / relevant.clip(min=1)).sum(1))
    return np.concatenate(precisions)


def weighted_mean(values: Array, weights: Array) -> float:
    return float((values * weights).sum() / total) if (total := weights.sum()) else np.nan


def confusion(true: Array, predicted: Array, classes: int, weights: Array | None = None) -> Array:
    """(true, predicted), from the classes' numbers."""
    return np.bincount(true * classes + predicted, weights, classes**2).reshape(classes, classes)


def balanced_accuracy(counts: Array) -> float:
    """Of a confusion matrix, over the classes that occur."""
    totals = counts.sum(1)
    return weighted_mean(counts.diagonal() / np.where(totals, totals, 1), totals > 0)


def kappa(counts: Array) -> float:
    """Cohen's, of a confusion matrix."""
    total, by_chance = counts.sum(), counts.sum(0) @ counts.sum(1)
    if by_chance >= total**2:
        return np.nan
    return float((total * counts.trace() - by_chance) / (total**2 - by_chance))


def mean_auroc(columns: list[Trials], weights: Array | None = None) -> float:
    """Of each class against the rest, over the classes that occur."""
    areas = np.array([auroc(error_curve(column, weights)) for column in columns])
    return weighted_mean(np.nan_to_num(areas), np.isfinite(areas))


def intervals(
    figures: Callable[[Array], Mapping[str, float]], units: int, resamples: int
) -> dict[str, tuple[float, float]]:
    """95% bootstrap intervals. `figures` is given how often each of the units was drawn."""
    draws = np.random.default_rng(0).multinomial(units, np.full(units, 1 / units), resamples)
    rows, found = [figures(counts) for counts in draws], {}
    for name in rows[0]:
        if values := [row[name] for row in rows if np.isfinite(row[name])]:
            low, high = np.percentile(values, [2.5, 97.5])
            found[name] = float(low), float(high)
    return found


def perplexity(counts: Array) -> float:
    """The number of equally likely codes that would carry as much information."""
    shares = counts[counts > 0] / counts.sum()
    return float(np.exp(-np.sum(shares * np.log(shares))))
