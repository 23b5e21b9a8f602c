"""Metrics with cluster bootstrap intervals over the units: overall, by group and as differences."""

from collections.abc import Callable, Mapping

import numpy as np

from eegloom.core.arrays import Array, bin_by_quantile, positions_by_number
from eegloom.corpus.label_types import infer_label_type, parse_number
from eegloom.corpus.splitting.label import MOST_NUMBERED_CLASSES
from eegloom.evaluation.results import Estimate, Estimates, GroupScores
from eegloom.evaluation.statistics.intervals import bootstrap_intervals, bound_unseen_share
from eegloom.evaluation.statistics.units import find_units
from eegloom.targets.commands.counts import CommandCounts
from eegloom.targets.outcome import Outcome

Measure = Callable[[Array], Mapping[str, float]]
"""Maps each window's weight to metrics by name."""

_NAMING_COLUMNS = ("subject", "session", "dataset", "recording", "event")
_RANGES = 3
_SHOWN_DIGIT = 0.001  # A narrower interval would be printed without any width.
_WITHOUT_INTERVAL = ("calibration_error",)  # Resampling inflates it, often past its value.


def estimate_metrics(outcome: Outcome | CommandCounts, resamples: int) -> Estimates:
    """Return every metric of an outcome. With 0 `resamples`, they have no intervals."""
    return _estimate(outcome.measure, outcome.limits, outcome, resamples)


def estimate_difference(
    first: Outcome, second: Outcome, metric: str, resamples: int
) -> Estimate | None:
    """Return one outcome's metric minus another's on the same windows, by a paired bootstrap."""

    def subtract(weights: Array) -> dict[str, float]:
        return {metric: first.measure(weights)[metric] - second.measure(weights)[metric]}

    def limits(name: str) -> tuple[float, float]:
        ours, theirs = first.limits(name), second.limits(name)
        return ours[0] - theirs[1], ours[1] - theirs[0]

    return _estimate(subtract, limits, first, resamples).get(metric)


def estimate_by_group(outcome: Outcome, column: str, resamples: int) -> dict[str, GroupScores]:
    """Score each value of a column by itself. Only a group of several people gets intervals."""
    (names, numbers), groups = outcome.windows.numbered(column), {}
    if column not in _NAMING_COLUMNS:
        names, numbers = _bin_numbers(names, numbers)
    for label, positions in zip(names.tolist(), positions_by_number(numbers), strict=True):
        group = outcome.group(positions)
        has_several_people = group.windows.numbered("subject")[1].any()
        estimates = estimate_metrics(group, resamples if has_several_people else 0)
        groups[label or "none"] = GroupScores(windows=len(group.windows), figures=estimates)
    return groups


def _bin_numbers(names: Array, numbers: Array) -> tuple[Array, Array]:
    """If a column holds many amounts, such as ages, merge them into ranges, in rising order."""
    if len(names) <= MOST_NUMBERED_CLASSES or infer_label_type(names.tolist()) == "text":
        return names, numbers
    values = np.array(list(map(parse_number, names)))[numbers]
    is_known, bins = np.isfinite(values), np.full(len(values), 2 * _RANGES)
    bins[is_known] = bin_by_quantile(values[is_known], _RANGES) // 2
    numbers = np.unique(bins, return_inverse=True)[1]
    ranges = [(values[rows].min(), values[rows].max()) for rows in positions_by_number(numbers)]
    return np.array([f"{a:g} to {b:g}" if np.isfinite(a) else "" for a, b in ranges]), numbers


def _estimate(
    measure: Measure,
    limits: Callable[[str], tuple[float, float]],
    outcome: Outcome | CommandCounts,
    resamples: int,
) -> Estimates:
    """Bootstrap the units, and widen the interval where the bootstrap understates the uncertainty.

    That is so if all units score alike, or if each has one class and so is just right or wrong.
    The interval then covers a population in which the share of units that the sample may have
    missed, by the Clopper-Pearson bound, scores at the metric's limits.
    """
    values = measure(np.ones(len(outcome.windows)))
    estimates = {
        name: Estimate(value=value) for name, value in values.items() if np.isfinite(value)
    }
    if not resamples:
        return estimates
    units = find_units(outcome.windows)
    cases = outcome.count_cases(units.numbers)
    unseen = bound_unseen_share(cases or units.total)
    intervals = bootstrap_intervals(
        lambda drawn: measure(drawn[units.numbers]), units.total, resamples
    )
    for name, estimate in estimates.items():
        if name in _WITHOUT_INTERVAL:
            continue
        value, (lowest, highest) = estimate.value, limits(name)
        low, high = np.clip(intervals.get(name, (value, value)), lowest, highest)
        if cases or high - low < _SHOWN_DIGIT * min(1, highest - lowest):
            low = min(low, value - unseen * (value - lowest))
            high = max(high, value + unseen * (highest - value))
        estimates[name] = Estimate(value=value, low=low, high=high)
    return estimates
