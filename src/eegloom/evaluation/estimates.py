"""Figures with intervals from resampling people: overall, by group, and as differences."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from eegloom import metrics
from eegloom.core.arrays import Array
from eegloom.corpus.store import Corpus
from eegloom.evaluation.outcomes import Outcome

Estimates = dict[str, dict[str, float]]
"""By name: `value` and, where there is an interval, `low` and `high`."""

_MAX_SCORES = 200_000  # Beyond it, intervals come from an even sample of the probes.
_FEWEST_PEOPLE = 3


def estimates(outcome: Outcome, resamples: int) -> Estimates:
    sample = _thinned(outcome)
    return _with_intervals(
        outcome.figures(_once(outcome)), sample.figures, sample.probes, resamples
    )


def difference(first: Outcome, second: Outcome, metric: str, resamples: int) -> dict[str, float]:
    """`first` minus `second`, which have the same probes. Both meet each resample."""

    def between(one: Outcome, other: Outcome) -> Callable[[Array], dict[str, float]]:
        return lambda weights: {
            metric: one.figures(weights)[metric] - other.figures(weights)[metric]
        }

    samples = _thinned(first), _thinned(second)
    value = between(first, second)(_once(first))
    return _with_intervals(value, between(*samples), samples[0].probes, resamples).get(metric, {})


def by_group(outcome: Outcome, column: str, resamples: int) -> dict[str, dict[str, Any]]:
    values, groups = outcome.probes.labels(column), {}
    for value in np.unique(values).tolist():
        own = outcome.subset(values == value, closed=True)
        figures = estimates(own, resamples if resampled(own.probes) == "people" else 0)
        groups[value or "none"] = {"windows": len(own.probes), "figures": figures}
    return groups


def resampled(probes: Corpus) -> str:
    """Windows are a last resort: they are not independent, so their intervals are too narrow."""
    return "people" if len(set(probes.labels("subject"))) >= _FEWEST_PEOPLE else "windows"


def _with_intervals(
    values: Mapping[str, float],
    figures: Callable[[Array], Mapping[str, float]],
    probes: Corpus,
    resamples: int,
) -> Estimates:
    units = probes.labels("subject") if resampled(probes) == "people" else np.arange(len(probes))
    names, numbers = np.unique(units, return_inverse=True)
    bounds = {}
    if resamples:
        bounds = metrics.intervals(lambda drawn: figures(drawn[numbers]), len(names), resamples)
    return {
        name: {"value": value} | dict(zip(("low", "high"), bounds.get(name, ()), strict=False))
        for name, value in values.items()
        if np.isfinite(value)
    }


def _thinned(outcome: Outcome) -> Outcome:
    every = -(-outcome.size // _MAX_SCORES)
    return outcome if every == 1 else outcome.subset(np.arange(len(outcome.probes)) % every == 0)


def _once(outcome: Outcome) -> Array:
    return np.ones(len(outcome.probes))
