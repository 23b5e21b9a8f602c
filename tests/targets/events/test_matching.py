import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from timescoring.annotations import Annotation
from timescoring.scoring import EventScoring

from eegloom.recordings.events.codes import LabelledEvent
from eegloom.targets.events.matching import choose_scoring, match_as_szcore, match_by_overlap


def spans(*pairs):
    return np.array(pairs, float).reshape(-1, 2)


@pytest.mark.parametrize(
    ("marked", "found", "delays_s", "false_alarms"),
    [
        ([(1, 2)], [(1.5, 2.5)], [0.5], 0),
        ([(1, 2)], [(1.8, 2.8)], [np.nan], 1),
        ([(0, 10)], [(0, 4), (4.5, 10)], [4.5], 1),
        ([(0, 4), (5, 10)], [(0, 10)], [np.nan, -5], 0),
        ([(0, 1), (5, 6)], [(0, 100)], [np.nan, np.nan], 1),
        ([], [(0, 1)], [], 1),
        ([(0, 1)], [], [np.nan], 0),
    ],
)
def test_overlap_pairs_events_one_to_one(marked, found, delays_s, false_alarms):
    matches = match_by_overlap(spans(*marked), spans(*found), 0.3)
    np.testing.assert_allclose(matches.delays_s, delays_s)
    assert len(matches.false_alarms) == false_alarms


EVENTS = st.lists(st.tuples(st.integers(1, 400), st.integers(1, 700)), max_size=6).map(
    lambda steps: np.cumsum(steps, dtype=float).reshape(-1, 2)
)


@given(EVENTS, EVENTS)
def test_each_event_s_fate_adds_up_to_the_counts_of_timescoring(marked, found):
    theirs = EventScoring(*(Annotation(list(map(tuple, e)), 1, 8000) for e in (marked, found)))
    ours = match_as_szcore(marked, found)
    assert (len(ours.marked), ours.hits) == (theirs.refTrue, theirs.tp)
    assert len(ours.false_alarms) == theirs.fp


def test_a_seizure_s_delay_is_that_of_its_first_detection():
    assert match_as_szcore(spans((100, 160)), spans((112, 130), (140, 150))).delays_s == [12]


@pytest.mark.parametrize(
    ("duration_s", "every_s", "scoring"),
    [(60, 3600, "szcore"), (20, 50, "overlap"), (1, 600, "overlap")],
)
def test_only_long_and_rare_events_are_scored_as_seizures(duration_s, every_s, scoring):
    events = [LabelledEvent(n * every_s, duration_s, "x") for n in range(5)]
    assert choose_scoring([events, []]) == scoring
