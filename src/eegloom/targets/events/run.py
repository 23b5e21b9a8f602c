"""A run of probabilities, which is what every rule for continuous EEG reads."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from eegloom.core.arrays import Array
from eegloom.corpus.store import Corpus
from eegloom.targets.decision import is_tie

_LEAST_PROBABILITY = 1e-9


@dataclass(frozen=True)
class Run:
    """The windows of one recording or stream, in order of time."""

    start_s: Array
    probabilities: Array
    """The (window, class) answers. The classes of an unanswered window are equally probable."""
    classes: tuple[str, ...]
    window_s: float
    stride_s: float
    _evidence: dict[tuple[str, int, int], Array] = field(
        default_factory=dict, init=False, repr=False
    )

    @cached_property
    def answered(self) -> Array:
        return ~is_tie(self.probabilities)

    @cached_property
    def centre_s(self) -> Array:
        return self.start_s + self.window_s / 2

    @cached_property
    def end_s(self) -> Array:
        return self.start_s + self.window_s

    @cached_property
    def follows(self) -> Array:
        """Whether each window comes one stride after the one before it."""
        return np.asarray(np.diff(self.start_s, prepend=-np.inf) < 1.5 * self.stride_s)

    @cached_property
    def segment_starts(self) -> Array:
        """For each window, the first of its segment. Gaps and unanswered windows end a segment."""
        continues = self.follows & self.answered & np.roll(self.answered, 1)
        return np.maximum.accumulate(np.where(continues, 0, np.arange(len(continues))))

    def evidence(self, name: str, smoothing: int, background: int = 0) -> Array:
        """Return a class's mean log odds over each window and those just before it in its segment.

        Windows that a segment lacks count as 0. An unanswered window has no evidence at all. With
        `background`, the mean over so many earlier windows is subtracted first.
        """
        if (key := (name, smoothing, background)) not in self._evidence:
            probabilities = self.probabilities[:, self.classes.index(name)].astype(float)
            log_odds = logit(probabilities.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY))
            log_odds *= self.answered
            if background:
                counts = _sum_latest(self.answered, background).clip(min=1)
                log_odds -= _sum_latest(log_odds, background) / counts
            means = _sum_latest(log_odds, smoothing, self.segment_starts) / smoothing
            self._evidence[key] = np.where(self.answered, means, -np.inf)
        return self._evidence[key]

    def covers(self, times_s: Array) -> Array:
        """Return whether a window, answered or not, holds each of the times."""
        latest = np.searchsorted(self.start_s, times_s, "right") - 1
        return np.asarray((latest >= 0) & (times_s <= self.end_s[latest]))

    def find_unusable(self, end_s: float) -> Array:
        """Return the (span, 2) times from 0 to `end_s` in which no event could be found.

        A window speaks for the stride around its centre or, at the edge of the signal, up to there.
        """
        before_s = np.where(self.follows, self.stride_s, self.window_s) / 2
        after_s = np.append(before_s[1:], self.window_s / 2)
        starts_s = np.append(0, (self.centre_s + after_s)[self.answered])
        stops_s = np.append((self.centre_s - before_s)[self.answered], end_s)
        is_long = stops_s - starts_s > 0.99 * self.stride_s
        return np.column_stack([starts_s[is_long], stops_s[is_long]])


class WindowProbabilities(NamedTuple):
    """Windows of several recordings, with a system's (window, class) probabilities."""

    windows: Corpus
    probabilities: Array

    def split(self, classes: tuple[str, ...], stride_s: float) -> dict[int, Run]:
        """Return each recording's run, by its position in the corpus."""
        table, window_s = self.windows.table, self.windows.settings.window_s
        entries, firsts = np.unique(table["entry"], return_index=True)
        parts = (np.split(values, firsts[1:]) for values in (table["start_s"], self.probabilities))
        return {
            entry: Run(start_s, probabilities, classes, window_s, stride_s)
            for entry, start_s, probabilities in zip(entries.tolist(), *parts, strict=False)
        }


def _sum_latest(values: Array, count: int, earliest: Array | int = 0) -> Array:
    """Sum each value with those before it: `count` in all, and none before position `earliest`."""
    totals, stops = np.append(0, values.cumsum()), np.arange(1, len(values) + 1)
    return np.asarray(totals[stops] - totals[np.maximum(stops - count, earliest)])
