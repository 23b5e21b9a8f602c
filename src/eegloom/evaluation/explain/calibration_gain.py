"""What a test person would gain from `eegloom calibrate`, by the amount of calibration data.

The model is calibrated on a person's first usable windows, and scored on their remaining windows.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

import numpy as np

from eegloom.core.arrays import Array, positions_by_number
from eegloom.evaluation.results import CalibrationGain, Estimate
from eegloom.evaluation.settings import EvaluationSettings
from eegloom.evaluation.statistics.estimates import estimate_difference, estimate_metrics
from eegloom.evaluation.systems.scoring import score_vectors
from eegloom.targets.base import Target, WindowVectors
from eegloom.targets.classes.classification import Classification
from eegloom.targets.decision import Decision

_TRIALS_PER_CLASS = (2, 4, 8, 16, 32, 64)
_METRIC = "balanced_accuracy"  # A shift of the scores keeps a person's ranking, and so their AUROC.

_Choice = Callable[[Array], Array | None]
"""Maps one person's labels to the positions of their calibration windows, or None if too few."""


def measure_calibration(
    target: Target, test: WindowVectors, decision: Decision, settings: EvaluationSettings
) -> dict[str, Any]:
    """Return the fields of `Details` on calibration, or none if everyone has too few windows."""
    classes, curve = np.array(decision.rule.class_names), []

    def measure(choose: _Choice, *, labelled: bool) -> CalibrationGain | None:
        outcomes = _calibrate_each_person(target, test, decision, choose, labelled=labelled)
        return _estimate_gain(*outcomes, settings.resamples) if outcomes else None

    for count in _TRIALS_PER_CLASS:
        windows = count * len(classes)
        if gain := measure(_first_of_each_class(classes, count, spare=count), labelled=True):
            curve.append(gain.updated(labelled=True, windows=windows))
        if decision.rule.can_align and (gain := measure(_first(windows), labelled=False)):
            curve.append(gain.updated(labelled=False, windows=windows))
    # The curve stops where fewer than half of the people have enough trials left to score.
    curve = [point for point in curve if 2 * point.people >= curve[0].people]
    details: dict[str, Any] = {"calibration_curve": curve} if curve else {}
    trials = settings.calibration_trials
    if gain := measure(_first_of_each_class(classes, trials, spare=1), labelled=True):
        details["calibration"] = gain.updated(trials=trials)
    return details


def _first(count: int) -> _Choice:
    return lambda labels: np.arange(count) if len(labels) >= 2 * count else None


def _first_of_each_class(classes: Array, count: int, spare: int) -> _Choice:
    """Take `count` of each class, if `spare` more of each are left to score."""

    def choose(labels: Array) -> Array | None:
        by_class = [np.flatnonzero(labels == name) for name in classes]
        if min(map(len, by_class)) < count + spare:
            return None
        return np.concatenate([positions[:count] for positions in by_class])

    return choose


def _calibrate_each_person(
    target: Target, test: WindowVectors, decision: Decision, choose: _Choice, *, labelled: bool
) -> tuple[Classification, Classification] | None:
    """Return the answers for the remaining windows, before and after calibration."""

    def classify(rules: Decision, vectors: WindowVectors) -> Classification:
        return cast(Classification, score_vectors(vectors, target, rules))

    before = classify(decision, test)
    people, labels = test.windows.numbered("subject")[1], test.windows.labels(target.label)
    probabilities, is_scored = np.zeros_like(before.probabilities), np.zeros(len(people), bool)
    for positions in positions_by_number(people):
        usable = positions[test.vectors[positions].any(1)]
        if (chosen := choose(labels[usable])) is None:
            continue
        first = usable[chosen]
        calibrated = decision.calibrate(test.vectors[first], labels[first] if labelled else None)
        answers = classify(calibrated, test.subset(positions))
        columns = np.searchsorted(before.classes, answers.classes)
        probabilities[np.ix_(positions, columns)] = answers.probabilities
        is_scored[np.setdiff1d(positions, first)] = True
    if not is_scored.any():
        return None
    return before.subset(is_scored), replace(before, probabilities=probabilities).subset(is_scored)


def _estimate_gain(
    before: Classification, after: Classification, resamples: int
) -> CalibrationGain:
    return CalibrationGain(
        people=len(after.windows.numbered("subject")[0]),
        before=estimate_metrics(before, resamples)[_METRIC],
        after=estimate_metrics(after, resamples)[_METRIC],
        gain=cast(Estimate, estimate_difference(after, before, _METRIC, resamples)),
    )
