"""Metrics with intervals from resampling people: overall, by group, and as differences."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from eegloom.core.arrays import Array, positions_by_number
from eegloom.metrics import METRICS, Metric, bootstrap_intervals
from eegloom.targets.outcome import Outcome, ScoredWindows

Estimate = dict[str, float]
"""A metric's `value` and, where it has an interval, `low` and `high`."""

Measure = Callable[[Array], Mapping[str, float]]
"""From how often each window counts, to metrics by name."""

_FEWEST_PEOPLE = 3
_ROUNDING = 1e-9
_WITHOUT_INTERVAL = ("calibration_error",)  # Resampling inflates it, often past its value.


def estimate_metrics(outcome: Outcome, resamples: int) -> dict[str, Estimate]:
    """Return every metric of an outcome. With 0 `resamples`, they have no intervals."""
    estimates = _estimate(outcome.measure, outcome.windows, resamples)
    for name, estimate in estimates.items():
        lowest, highest = METRICS.get(name, Metric(name)).limits
        if "low" in estimate:
            estimate["low"] = float(max(estimate["low"], lowest))
            estimate["high"] = float(min(estimate["high"], highest))
    return estimates


def estimate_difference(first: Outcome, second: Outcome, metric: str, resamples: int) -> Estimate:
    """Return one outcome's metric minus another's on the same windows, resampled alike."""
    difference = _subtract(first.measure, second.measure, metric)
    return _estimate(difference, first.windows, resamples).get(metric, {})


def is_at_chance(outcome: Outcome, metric: str, resamples: int) -> bool:
    """Return whether the metric may be no better than guessing, going by its interval."""
    lead = _subtract(outcome.measure, outcome.measure_chance, metric)
    if not METRICS[metric].higher_is_better:
        lead = _subtract(outcome.measure_chance, outcome.measure, metric)
    return _estimate(lead, outcome.windows, resamples).get(metric, {}).get("low", 0) <= _ROUNDING


def estimate_by_group(outcome: Outcome, column: str, resamples: int) -> dict[str, dict[str, Any]]:
    """Score each value of a column by itself. Only a group of several people gets intervals."""
    (names, numbers), groups = outcome.windows.numbered(column), {}
    for label, positions in zip(names.tolist(), positions_by_number(numbers), strict=True):
        group = outcome.group(positions)
        has_enough_people = resampling_unit(group.windows) == "people"
        estimates = estimate_metrics(group, resamples if has_enough_people else 0)
        # The first release named this key, and programs read it.
        groups[label or "none"] = {"windows": len(group.windows), "figures": estimates}
    return groups


def resampling_unit(windows: ScoredWindows) -> str:
    """Return "people" or, if they are too few, "windows", whose intervals are too narrow."""
    people, _ = windows.numbered("subject")
    return "people" if len(people) >= _FEWEST_PEOPLE else "windows"


def _subtract(first: Measure, second: Measure, metric: str) -> Measure:
    return lambda weights: {metric: first(weights)[metric] - second(weights)[metric]}


def _estimate(measure: Measure, windows: ScoredWindows, resamples: int) -> dict[str, Estimate]:
    values = measure(np.ones(len(windows)))
    estimates = {name: {"value": value} for name, value in values.items() if np.isfinite(value)}
    if not resamples:
        return estimates
    by_person = resampling_unit(windows) == "people"
    units = windows.numbered("subject")[1] if by_person else np.arange(len(windows))
    intervals = bootstrap_intervals(lambda drawn: measure(drawn[units]), units.max() + 1, resamples)
    for name, (low, high) in intervals.items():
        if name in estimates and name not in _WITHOUT_INTERVAL:
            estimates[name] |= {"low": low, "high": high}
    return estimates
