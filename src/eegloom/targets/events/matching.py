"""Matching detected events with marked ones. Both are (event, 2) start and stop times, in order."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from eegloom.core.arrays import Array
from eegloom.recordings.events.codes import LabelledEvent
from eegloom.targets.events.run import Run
from eegloom.targets.events.settings import Scoring

_BEFORE_S, _AFTER_S, _MERGED_S = 30, 60, 90  # As in SzCORE.
_SZCORE_HZ = 10
_SHORTEST_SEIZURE_S = 10
_MOST_MERGED_SHARE = 0.25


class Matches(NamedTuple):
    marked: Array
    """The marked events, as the scoring counts them."""
    delays_s: Array
    """From each one's onset to that of its detection, or NaN if it is missed."""
    false_alarms: Array
    overlap: float
    """The sum of the hits' intersections over union. With SzCORE's tolerance, each counts as 1."""

    @property
    def hits(self) -> int:
        return int(np.isfinite(self.delays_s).sum())


class Matcher(NamedTuple):
    scoring: Scoring
    least_overlap: float

    def match(self, marked: Array, found: Array) -> Matches:
        if self.scoring == "szcore":
            return match_as_szcore(marked, found)
        return match_by_overlap(marked, found, self.least_overlap)


def choose_scoring(recordings: Iterable[Sequence[LabelledEvent]]) -> Scoring:
    """SzCORE merges events within 90 s, and so suits only those that are long and far apart."""
    durations_s, merged = [], 0
    for events in recordings:
        durations_s += [event.duration_s for event in events]
        spans = _to_spans(events)
        merged += (spans[1:, 0] - spans[:-1, 1] < _MERGED_S).sum()
    are_long = durations_s and np.median(durations_s) >= _SHORTEST_SEIZURE_S
    return "szcore" if are_long and merged <= _MOST_MERGED_SHARE * len(durations_s) else "overlap"


def list_marked(events: Sequence[LabelledEvent], name: str, run: Run) -> Array:
    """Return the events of one class that the run reaches. Those that overlap are one."""
    spans = _to_spans(event for event in events if event.label == name)
    stops_s = np.maximum.accumulate(spans[:, 1])
    is_first = spans[:, 0] >= np.append(-np.inf, stops_s[:-1])[: len(spans)]
    spans = np.column_stack([spans[is_first, 0], stops_s[np.roll(is_first, -1)]])
    covered = [run.covers(times_s) for times_s in (spans.mean(1), *spans.T)]
    return np.asarray(spans[np.any(covered, axis=0)])


def match_by_overlap(marked: Array, found: Array, least: float) -> Matches:
    """Pair events one to one, where their intersection over union is at least `least`.

    As for sleep spindles in Warby et al. (2014), Nature Methods 11:385.
    """
    firsts = np.searchsorted(found[:, 1], marked[:, 0], "right")
    counts = (np.searchsorted(found[:, 0], marked[:, 1]) - firsts).clip(min=0)
    of_marked = np.repeat(np.arange(len(marked)), counts)
    of_found = np.arange(counts.sum()) + np.repeat(firsts - counts.cumsum() + counts, counts)
    pairs = np.stack([marked[of_marked], found[of_found]])
    (starts_s, stops_s), outer = pairs.transpose(2, 0, 1), np.ptp(pairs, axis=(0, 2))
    overlaps = (stops_s.min(0) - starts_s.max(0)) / outer
    best = np.argsort(-overlaps, kind="stable")[: (overlaps >= least).sum()]
    for side in (of_marked, of_found):
        best = best[np.sort(np.unique(side[best], return_index=True)[1])]
    delays_s = np.full(len(marked), np.nan)
    delays_s[of_marked[best]] = found[of_found[best], 0] - marked[of_marked[best], 0]
    return Matches(marked, delays_s, np.delete(found, of_found[best], axis=0), overlaps[best].sum())


def match_as_szcore(marked: Array, found: Array) -> Matches:
    """Any detection from 30 s before an event to 60 s after it is a hit.

    Events within 90 s are one, and those over 5 minutes are several. Dan et al. (2024), Epilepsia,
    doi:10.1111/epi.18113.
    """
    from timescoring.annotations import Annotation  # Only a detector of seizures needs it.
    from timescoring.scoring import EventScoring

    end_s = np.append(marked, found).max(initial=0) + _AFTER_S
    marks, detections = (
        Annotation(list(map(tuple, spans.tolist())), _SZCORE_HZ, round(end_s * _SZCORE_HZ))
        for spans in (marked, found)
    )
    rules = EventScoring.Parameters(_BEFORE_S, _AFTER_S, minDurationBetweenEvents=_MERGED_S)
    scoring = EventScoring(marks, detections, rules)
    marked, found = (np.array(each.events).reshape(-1, 2) for each in (scoring.ref, scoring.hyp))

    def list_masks(spans: Array) -> list[Array]:
        return [scoring.tpMask[a:b] for a, b in (spans * _SZCORE_HZ).round().astype(int)]

    tolerated = (marked + np.array([-_BEFORE_S, _AFTER_S])).clip(min=0)
    is_hit = np.array([mask.all() for mask in list_masks(tolerated)], bool)
    is_false = np.array([not mask.any() for mask in list_masks(found)], bool)
    earliest = np.searchsorted(found[:, 1], tolerated[is_hit, 0]).clip(max=len(found) - 1)
    delays_s = np.full(len(marked), np.nan)
    delays_s[is_hit] = np.maximum(found[earliest, 0], tolerated[is_hit, 0]) - marked[is_hit, 0]
    return Matches(marked, delays_s, found[is_false], is_hit.sum())


def _to_spans(events: Iterable[LabelledEvent]) -> Array:
    spans = sorted((event.onset_s, event.onset_s + event.duration_s) for event in events)
    return np.array(spans, float).reshape(-1, 2)
