"""The one rule from a run of probabilities to events and commands, and the search that fits it."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from eegloom.core.arrays import Array
from eegloom.core.section import Section
from eegloom.targets.events.run import Run

Objective = tuple[float, ...]
"""How good a criterion is. Tuples compare by their first value, and later ones break ties."""

_THRESHOLDS = 32
_ROUNDS = 2


class Bouts(NamedTuple):
    """Where a criterion holds, as positions of windows."""

    firsts: Array
    lasts: Array
    confirming: Array
    """The window at which each bout has lasted long enough. That depends on no later window."""


class Criterion(Section):
    """Evidence must stay above a threshold, with only brief dips. Lengths count windows."""

    threshold: float = 0
    """In log odds."""
    smoothing: int = 1
    """Evidence is the mean over so many windows."""
    background: int = 0
    """Evidence is measured from its mean over so many earlier windows, as people differ in that."""
    max_dip: int = 0
    """A dip of up to so many windows does not end a bout."""
    min_windows: int = 1
    """A shorter bout is dropped."""
    padding: float = 0
    """An event reaches so many strides beyond its bout on either side. It may be negative."""

    def measure_evidence(self, run: Run, name: str) -> Array:
        """Return each window's evidence for a class."""
        return run.evidence(name, self.smoothing, self.background)

    def find_bouts(self, run: Run, name: str) -> Bouts:
        above = np.flatnonzero(self.measure_evidence(run, name) > self.threshold)
        is_first = np.diff(above, prepend=-np.inf) > self.max_dip + 1
        is_first |= np.diff(run.segment_starts[above], prepend=-1) > 0
        firsts, lasts = above[is_first], above[np.roll(is_first, -1)]
        is_long = lasts - firsts + 1 >= self.min_windows
        confirming = above[np.searchsorted(above, firsts[is_long] + self.min_windows - 1)]
        return Bouts(firsts[is_long], lasts[is_long], confirming)

    def find_spans(self, run: Run, name: str) -> Array:
        """Return the (event, 2) start and stop times, which never overlap."""
        firsts, lasts, _ = self.find_bouts(run, name)
        lag_s = (self.smoothing - 1) / 2 * run.stride_s
        middles_s = (run.centre_s[firsts] + run.centre_s[lasts]) / 2 - lag_s
        reach_s = np.maximum(lasts - firsts + 1 + 2 * self.padding, 1) * run.stride_s / 2
        starts_s = np.maximum(middles_s - reach_s, run.start_s[run.segment_starts[firsts]])
        stops_s = np.minimum(middles_s + reach_s, run.end_s[lasts])
        starts_s[1:] = np.maximum(starts_s[1:], stops_s[:-1])
        return np.column_stack([starts_s, stops_s]).compress(stops_s > starts_s, axis=0)


def search_criterion(
    choices: Mapping[str, Sequence[float]],
    score: Callable[[Criterion], Objective],
    runs: Sequence[Run],
    names: Sequence[str],
    highest_share: float,
) -> Criterion:
    """Change one of `choices` at a time, each with its best threshold, and keep what gains.

    The lowest threshold is passed by the share `highest_share` of the windows, for the classes
    `names`. The highest is passed by none.
    """

    def list_thresholds(shape: Criterion) -> Array:
        evidence = np.concatenate([shape.measure_evidence(run, n) for run in runs for n in names])
        known = evidence[np.isfinite(evidence)] if np.isfinite(evidence).any() else np.zeros(1)
        return np.linspace(np.quantile(known, 1 - highest_share), known.max(), _THRESHOLDS)

    @cache
    def with_best_threshold(shape: Criterion) -> tuple[Objective, Criterion]:
        thresholds = list_thresholds(shape).tolist()
        criteria = [shape.model_copy(update={"threshold": value}) for value in thresholds]
        objectives = list(map(score, criteria))
        tied = [
            each
            for each, objective in zip(criteria, objectives, strict=True)
            if objective == max(objectives)
        ]
        return max(objectives), tied[len(tied) // 2]  # The middle is safest for new people.

    best = Criterion()
    for name, values in [*choices.items()] * _ROUNDS:
        shapes = [best, *(best.model_copy(update={name: value}) for value in values)]
        best = max(shapes, key=lambda shape: with_best_threshold(shape)[0])
    return with_best_threshold(best)[1]


def exceed_rate(false_count: float, exposure: float, rate: float) -> float:
    """Return by how many the false alarms are too many for `rate`, in `exposure` units of time.

    One more is counted, since a threshold is chosen just above the next one. No false alarm at all
    is the best that can be shown, however short the time.
    """
    return max(0, false_count - max(0, rate * exposure - 1))
