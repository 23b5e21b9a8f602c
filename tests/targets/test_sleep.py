import numpy as np
import pytest

from eegloom.targets.classes.sleep import Night, are_sleep_stages


@pytest.mark.parametrize(
    ("classes", "window_s", "expected"),
    [
        (["W", "N1", "N2", "N3", "R"], 30, True),
        (["Sleep stage W", "Sleep stage 2"], 30, True),
        (["W", "NREM2"], 30, True),
        (["Sleep stage W", "Sleep stage 3/4"], 30, True),
        (["awake", "asleep"], 20, True),
        (["Wake", "Stage 3 sleep", "REM sleep"], 30, True),
        (["wake", "rem"], 2, False),
        (["1", "2", "3"], 30, False),
        (["rest", "task"], 30, False),
    ],
)
def test_sleep_stages_are_known_by_their_names(classes, window_s, expected):
    assert are_sleep_stages(classes, window_s) == expected


def test_a_night_has_the_usual_summary_and_unstaged_time_is_neither():
    stages = np.array(["W", "W", "N1", "N2", "W", "", "N2", "REM", "W", "W"])
    assert Night(np.arange(10) * 30.0, stages, 30).summarise() == {
        "time_in_bed_min": 5,
        "total_sleep_time_min": 2,
        "sleep_efficiency": 0.444,
        "sleep_latency_min": 1,
        "rem_latency_min": 2.5,
        "wake_after_sleep_onset_min": 0.5,
        "unstaged_min": 0.5,
        "N1_min": 0.5,
        "N2_min": 1,
        "REM_min": 0.5,
        "W_min": 2.5,
    }


def test_a_class_that_is_no_stage_counts_as_unstaged():
    summary = Night(np.arange(4) * 60.0, np.array(["W", "NREM1", "move", "N3+N4"]), 60).summarise()
    assert (summary["total_sleep_time_min"], summary["unstaged_min"]) == (2, 1)


def test_a_night_without_signal_has_no_efficiency_or_latency():
    summary = Night(np.arange(4) * 30.0, np.full(4, ""), 30).summarise()
    assert (summary["sleep_efficiency"], summary["sleep_latency_min"]) == (None, None)
    assert summary["unstaged_min"] == 2
