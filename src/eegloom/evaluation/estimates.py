"""Metrics with intervals from resampling people: overall, by group, and as differences."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from eegloom.core.arrays import Array
from eegloom.metrics import METRICS, bootstrap_intervals
from eegloom.targets.outcome import Outcome, ScoredWindows

Estimate = dict[str, float]
"""A metric's `value` and, where it has an interval, `low` and `high`."""

Measure = Callable[[Array], Mapping[str, float]]
"""From how often each window counts, to metrics by name."""

_MAX_SCORES = 200_000  # Beyond it, intervals come from an even sample of the windows.
_FEWEST_PEOPLE = 3
_ROUNDING = 1e-9
_WITHOUT_INTERVAL = ("calibration_error",)  # Resampling inflates it, often past its value.


def estimate_metrics(outcome: Outcome, resamples: int) -> dict[str, Estimate]:
    """Return every metric of an outcome. With 0 `resamples`, they have no intervals."""
    values, sample = outcome.measure(np.ones(len(outcome.windows))), _thin(outcome)
    return _add_intervals(values, sample.measure, sample.windows, resamples)


def estimate_difference(first: Outcome, second: Outcome, metric: str, resamples: int) -> Estimate:
    """Return one outcome's metric minus another's on the same windows, resampled alike."""

    def subtract(one: Outcome, other: Outcome) -> Measure:
        return lambda weights: {
            metric: one.measure(weights)[metric] - other.measure(weights)[metric]
        }

    values = subtract(first, second)(np.ones(len(first.windows)))
    samples = _thin(first), _thin(second)
    return _add_intervals(values, subtract(*samples), samples[0].windows, resamples).get(metric, {})


def is_at_chance(outcome: Outcome, metric: str, resamples: int) -> bool:
    """Return whether the metric may be no better than guessing, going by its interval."""
    sample, sign = _thin(outcome), 1 if METRICS[metric].higher_is_better else -1

    def lead(weights: Array) -> dict[str, float]:
        gap = sample.measure(weights)[metric] - sample.measure_chance(weights)[metric]
        return {metric: sign * gap}

    estimates = _add_intervals(lead(np.ones(len(sample.windows))), lead, sample.windows, resamples)
    return estimates.get(metric, {}).get("low", 0) <= _ROUNDING


def estimate_by_group(outcome: Outcome, column: str, resamples: int) -> dict[str, dict[str, Any]]:
    """Score each value of a column by itself. Only a group of several people gets intervals."""
    labels, groups = outcome.windows.labels(column), {}
    for label in np.unique(labels).tolist():
        group = outcome.group(labels == label)
        has_enough_people = resampling_unit(group.windows) == "people"
        estimates = estimate_metrics(group, resamples if has_enough_people else 0)
        # The first release named this key, and programs read it.
        groups[label or "none"] = {"windows": len(group.windows), "figures": estimates}
    return groups


def resampling_unit(windows: ScoredWindows) -> str:
    """Return "people" or, if they are too few, "windows", whose intervals are too narrow."""
    return "people" if len(set(windows.labels("subject"))) >= _FEWEST_PEOPLE else "windows"


def _add_intervals(
    values: Mapping[str, float], measure: Measure, windows: ScoredWindows, resamples: int
) -> dict[str, Estimate]:
    estimates = {name: {"value": value} for name, value in values.items() if np.isfinite(value)}
    if not resamples:
        return estimates
    by_person = resampling_unit(windows) == "people"
    labels = windows.labels("subject") if by_person else np.arange(len(windows))
    units, unit_ids = np.unique(labels, return_inverse=True)
    intervals = bootstrap_intervals(lambda drawn: measure(drawn[unit_ids]), len(units), resamples)
    for name, (low, high) in intervals.items():
        if name in estimates and name not in _WITHOUT_INTERVAL:
            estimates[name] |= {"low": low, "high": high}
    return estimates


def _thin(outcome: Outcome) -> Outcome:
    step = math.ceil(outcome.size / _MAX_SCORES)
    return outcome if step == 1 else outcome.subset(np.arange(0, len(outcome.windows), step))
