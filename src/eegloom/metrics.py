"""Scores, as pure functions of arrays."""

from dataclasses import dataclass

import numpy as np

from eegloom.core.arrays import Array


@dataclass(frozen=True)
class Trials:
    """Each probe against each enrolled person. Both arrays are (probe, person)."""

    scores: Array
    genuine: Array


def unit(vectors: Array) -> Array:
    length = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.maximum(length, 1e-12))


def cosine_trials(vectors: Array, people: Array, enrols: Array) -> Trials:
    """Enrol each person by their mean vector where `enrols`; every other vector is a probe."""
    vectors = unit(vectors)
    enrolled = np.unique(people[enrols])
    templates = np.stack([vectors[enrols & (people == person)].mean(0) for person in enrolled])
    return Trials(vectors[~enrols] @ unit(templates).T, people[~enrols, None] == enrolled)


def error_curve(trials: Trials) -> tuple[Array, Array]:
    """False accept and false reject rates, as the threshold falls through each distinct score."""
    order = np.argsort(-trials.scores, axis=None, kind="stable")
    scores, genuine = trials.scores.ravel()[order], trials.genuine.ravel()[order]
    last_of_ties = np.append(scores[1:] != scores[:-1], True)
    false_accepts = np.cumsum(~genuine)[last_of_ties] / np.sum(~genuine)
    true_accepts = np.cumsum(genuine)[last_of_ties] / np.sum(genuine)
    return np.append(0, false_accepts), np.append(1, 1 - true_accepts)


def equal_error_rate(trials: Trials) -> float:
    """Where the two error rates cross, interpolated between thresholds."""
    false_accepts, false_rejects = error_curve(trials)
    return float(np.interp(0, false_accepts - false_rejects, false_accepts))


def top1(trials: Trials) -> float:
    best = trials.scores.argmax(axis=1)
    return float(trials.genuine[np.arange(len(best)), best].mean())


def balanced_accuracy(true: Array, predicted: Array) -> float:
    return float(np.mean([np.mean(predicted[true == label] == label) for label in np.unique(true)]))


def perplexity(counts: Array) -> float:
    """The number of equally likely codes that would carry as much information."""
    shares = counts[counts > 0] / counts.sum()
    return float(np.exp(-np.sum(shares * np.log(shares))))
