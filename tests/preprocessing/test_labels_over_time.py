"""Levels that last until the next, and the background between events."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from eegloom import EegloomError
from eegloom.corpus.build.assembly import read_trial_classes
from eegloom.preprocessing.inspection import inspect
from eegloom.preprocessing.settings import PreprocessSettings
from eegloom.preprocessing.signal import Timeline
from eegloom.preprocessing.trials.cutting import cut_trials
from eegloom.preprocessing.trials.events import find_trial_events
from eegloom.recordings.events.triggers import trigger_events
from eegloom.recordings.listing.manifest import read_manifest
from eegloom.recordings.recording import EventSources
from eegloom.recordings.source import Event, Segment
from tests.recordings.exports import write_rows
from tests.support import built, cut, noise, write_edf

EYES = {"events": {"0": "open", "1": "closed"}, "events_column": "eyes", "file_rate_hz": 100}


def with_states(path, *levels):
    """Write a column that holds each (level, seconds) in turn."""
    cells = [level for level, seconds in levels for _ in range(round(100 * seconds))]
    values = noise(1, len(cells), 1)[0].round(2)
    return write_rows(path, [["O1", "eyes"], *zip(values, cells, strict=True)])


def trials_of(path, **settings):
    trials = cut(path, at_events=True, **settings)
    return list(zip(trials.start_s.tolist(), trials.classes.tolist(), strict=True))


@pytest.mark.parametrize("event_windows", ["interval", "auto"])
def test_a_level_lasts_until_the_next_and_a_named_0_is_a_class(tmp_path, event_windows):
    levels = [(0, 10), (1, 11), (0, 0.1), (1, 10.9), ("", 10), (0, 10)]
    path = with_states(tmp_path / "a.csv", *levels)
    trials = trials_of(path, **EYES, window_s=5, event_windows=event_windows)
    assert [at for at, label in trials if label == "open"] == [0, 5, 42, 47]
    assert [at for at, label in trials if label == "closed"] == pytest.approx([10, 15, 21.1, 26.1])


def test_a_0_counts_only_once_it_is_named_even_if_it_is_the_only_level(tmp_path):
    path = with_states(tmp_path / "a.csv", (0, 10))
    assert trials_of(path, **EYES, window_s=5) == [(0, "open"), (5, "open")]
    assert inspect(path, PreprocessSettings(**EYES))["events"] == {"0": 1}
    unnamed = inspect(path, PreprocessSettings(file_rate_hz=100))
    assert unnamed["events"] == {}
    assert "not read as events: eyes" in unnamed["warnings"][0]


def test_a_missing_value_in_a_trigger_channel_is_no_0():
    levels = np.repeat([[0, np.nan, 1]], 100, axis=1)
    events = trigger_events(lambda start, stop: levels[:, start:stop], 100, [Segment(0, 3, 0)])
    assert events == [Event(0, ("0",), 1, is_idle=True), Event(2, ("1",), 1)]


def test_a_cue_that_is_held_through_a_pause_gives_one_trial(tmp_path):
    path = with_states(tmp_path / "a.csv", (1, 1), (2, 1), (1, 1), (2, 1), (1, 20))
    settings = EYES | {"events": {"1": "a"}, "window_s": 2}
    assert trials_of(path, **settings) == [(0, "a"), (2, "a"), (4, "a")]


def test_a_pulse_gives_one_trial_and_a_held_level_several(tmp_path):
    path = with_states(tmp_path / "a.csv", (1, 0.1), (0, 2.9), (1, 0.1), (0, 1.9), (2, 4), (0, 3))
    settings = EYES | {"events": {"1": "a", "2": "b"}, "window_s": 2, "event_windows": "interval"}
    assert trials_of(path, **settings) == [(0, "a"), (3, "a"), (5, "b"), (7, "b")]


@pytest.mark.parametrize("events", [{}, {"sz": "sz"}, {"sz": "sz", "bckg": "bckg"}])
@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([[8, 12, "sz"]], {"sz": 3, "bckg": 5}),
        ([[0, 32, "bckg"]], {"bckg": 8}),
        ([], {"bckg": 8}),
    ],
)
def test_time_that_no_event_covers_is_background(tmp_path, caplog, events, rows, expected):
    path = write_edf(tmp_path / "a.edf", noise(seconds=32))
    if rows:
        header = ["onset", "duration", "eventType", "confidence", "recordingDuration"]
        write_rows(tmp_path / "a_events.tsv", [header, [*rows[0], 1, 32]], "\t")
    assert Counter(cut(path, at_events=True, events=events, background="bckg").classes) == expected
    assert "events" not in caplog.text


def test_an_event_that_falls_to_the_background_for_want_of_a_class_is_named(annotated, caplog):
    trials = trials_of(annotated / "0.edf", events={"T1": "left"}, background="rest", window_s=3)
    assert trials == [(1, "left"), (6, "rest"), (9, "rest")]
    assert "its events T2 count as rest (preprocess.background)" in caplog.text
    with pytest.raises(EegloomError, match="less than one window"):
        cut(annotated / "0.edf", at_events=True, events={"x": "x"}, background="a", window_s=20)


@given(
    spans=st.lists(st.tuples(st.integers(-5, 70), st.sampled_from([0, 1, 7, 15])), max_size=5),
    offset_s=st.sampled_from([-1.5, 0, 3]),
    event_windows=st.sampled_from(["auto", "onset", "interval"]),
)
def test_the_background_overlaps_no_event_no_trial_and_no_gap(spans, offset_s, event_windows):
    settings = PreprocessSettings(
        background="rest", window_s=2, event_offset_s=offset_s, event_windows=event_windows
    )
    timeline = Timeline([Segment(0, 21, 0), Segment(30, 40, 21)], np.zeros((61, 1), bool))
    listed = [Event(onset_s, ("x",), duration_s) for onset_s, duration_s in spans]
    events = find_trial_events(EventSources(lambda: listed), timeline.segments, settings)
    trials = cut_trials(timeline, settings, events)
    is_rest, start_s = trials.windows.classes == "rest", trials.windows.start_s
    assert is_rest.sum() == trials.expected["rest"]
    for onset_s, duration_s in [*spans, *((at, 2) for at in start_s[~is_rest])]:
        assert not (is_rest & (start_s > onset_s - 2) & (start_s < onset_s + duration_s)).any()
    assert spans or is_rest.sum() == 30


def test_a_study_gets_its_background_without_filtering_again(annotated, tmp_path):
    write_edf(annotated / "0.edf", noise(seed=0))
    settings = {"events": {"T1": "left", "T2": "left"}, "window_s": 1}
    built(annotated, tmp_path, settings)
    signals = (tmp_path / "train/signals/signals.json").read_bytes()
    included = built(annotated, tmp_path, settings := settings | {"background": "rest"}).included
    assert all(recording.filtered.was_cached for recording in included)
    assert (tmp_path / "train/signals/signals.json").read_bytes() == signals
    assert included[0].tables.expected_trials == {"rest": 12}
    assert included[1].tables.trials["start_s"].tolist() == [0, 1, 6, 7, 8, 9, 10, 11]
    rows = read_manifest(annotated)[:2]
    classes = read_trial_classes(annotated, rows, PreprocessSettings(**settings))
    assert classes == {"0.edf": {"rest"}, "1.edf": {"left", "rest"}}


def test_a_study_takes_more_scorings_and_another_length_without_filtering_again(
    annotated, tmp_path
):
    (annotated / "0.eannot").write_text("W\nR\n")
    for stage_s in (4, 5):
        build = built(annotated, tmp_path, {"events": {"R": "rem"}, "stage_s": stage_s})
        assert build.included[0].tables.trials["start_s"].tolist() == [stage_s]
        (annotated / "0_stages.txt").write_text("R\nW\n")
    assert all(recording.filtered.was_cached for recording in build.included)
