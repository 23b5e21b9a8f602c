"""From runs of probabilities to events and commands."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from eegloom.model.stream_commands import CuedCommands, FreeCommands, Window
from eegloom.targets.commands.idle import Cues, count_commands, refit_threshold
from eegloom.targets.events.criterion import Criterion, exceed_rate, search_criterion
from eegloom.targets.events.rule import EventRule, StoppingRule
from eegloom.targets.events.run import Run
from eegloom.targets.events.settings import CommandSettings

CLASSES = "go", "rest"
LOG_ODDS = {"#": 4, ".": -4, "?": 0}


def run_of(text):
    """A window of 2 s each second: # is the event, . is not, ? is unanswered, a space is a gap."""
    start_s = np.array([n for n, mark in enumerate(text) if mark != " "], float)
    go = expit([LOG_ODDS[mark] for mark in text if mark != " "])
    return Run(start_s, np.column_stack([go, 1 - go]), CLASSES, 2, 1)


def rule_of(refractory_s=0, **criterion):
    asked = CommandSettings(idle="rest", refractory_s=refractory_s)
    return EventRule(stride_s=1, criteria={"go": Criterion(**criterion)}, commands=asked)


@pytest.mark.parametrize(
    ("text", "criterion", "spans"),
    [
        ("..###..", {}, [(2.5, 5.5)]),
        (".......", {}, []),
        (".##.##.", {}, [(1.5, 3.5), (4.5, 6.5)]),
        (".##.##.", {"max_dip": 1}, [(1.5, 6.5)]),
        (".##?##.", {"max_dip": 1}, [(1.5, 3.5), (4.5, 6.5)]),
        (".## ##.", {"max_dip": 3}, [(1.5, 3.5), (4.5, 6.5)]),
        (".#..###.", {"min_windows": 2}, [(4.5, 7.5)]),
        ("...#####...", {"smoothing": 3}, [(3.5, 8.5)]),
        ("########", {"background": 4, "threshold": 1}, []),
        ("....##..", {"background": 4, "threshold": 5}, [(4.5, 5.5)]),
        ("..###..", {"padding": -1}, [(3.5, 4.5)]),
        ("..#.#..", {"padding": 1}, [(1.5, 4.0), (4.0, 6.0)]),
    ],
)
def test_a_criterion_gives_these_spans(text, criterion, spans):
    assert list(map(tuple, Criterion(**criterion).find_spans(run_of(text), "go").tolist())) == spans


@pytest.mark.parametrize(
    ("text", "end_s", "spans"),
    [
        ("..#..", 6.5, []),
        ("..??.", 6, [(2.5, 4.5)]),
        ("??...", 6, [(0, 2.5)]),
        ("..    ..", 20, [(3, 6), (9, 20)]),
        ("???", 4, [(0, 4)]),
    ],
)
def test_time_without_an_answer_is_unusable(text, end_s, spans):
    assert list(map(tuple, run_of(text).find_unusable(end_s).tolist())) == spans


@pytest.mark.parametrize(
    ("text", "rule", "windows"),
    [
        (".#####.", rule_of(min_windows=3), [3]),
        (".#.#.#.", rule_of(), [1, 3, 5]),
        (".#.#.#.", rule_of(refractory_s=2), [1, 5]),
        (".#?#?#.", rule_of(min_windows=2, max_dip=2), []),
        ("???????", rule_of(threshold=-9), []),
    ],
)
def test_a_command_comes_once_its_evidence_has_lasted(text, rule, windows):
    assert np.flatnonzero(rule.find_commands(run_of(text)) != "").tolist() == windows


@given(
    st.text("###..?", min_size=1, max_size=80),
    st.integers(1, 7),
    st.builds(
        rule_of,
        st.integers(0, 4),
        threshold=st.sampled_from([-1.1, 0.7, 2.5]),
        background=st.sampled_from([0, 5]),
        smoothing=st.integers(1, 4),
        min_windows=st.integers(1, 4),
        max_dip=st.integers(0, 3),
    ),
)
def test_a_stream_gives_the_commands_of_the_whole_run_and_none_unanswered(text, size, rule):
    run, stream = run_of(text), FreeCommands(rule, CLASSES, 2)
    chunks = [
        stream.decide(list(map(Window, run.start_s[n : n + size])), run.probabilities[n : n + size])
        for n in range(0, len(text), size)
    ]
    assert np.concatenate(chunks).tolist() == rule.find_commands(run).tolist()
    assert run.answered[np.concatenate(chunks) != ""].all()


def test_cues_are_scored_by_their_first_command():
    cues = Cues.until_next(np.arange(4) * 6.0, np.zeros(4), np.array(["go", "rest", "go", "up"]), 2)
    counts = count_commands(rule_of(), run_of(".#.....#.#........#...."), cues)
    assert counts["hits"].tolist() == [1, 0, 0, 0]
    assert counts["latency_s"][0] == 3
    assert (counts["false"].tolist(), counts["wrong"].tolist()) == ([0, 2, 0, 0], [0, 0, 0, 1])
    assert (counts["cues"].sum(), counts["idle_minutes"].sum()) == (3, pytest.approx(0.1))


def test_calibration_raises_the_threshold_of_a_person_who_gives_false_commands():
    cues = Cues.until_next(np.zeros(1), np.full(1, 600.0), np.array(["rest"]), 2)
    run = run_of("....#" * 120)
    refitted = refit_threshold(rule_of(), [(run, cues)])
    assert count_commands(rule_of(), run, cues)["false"].sum() > 100
    assert refitted.criteria["go"].threshold > 3


def test_the_search_finds_the_length_that_parts_events_from_blips():
    run = run_of("..#...####..#.#...####...#..")

    def score(criterion):
        return (-abs(len(criterion.find_spans(run, "go")) - 2),)

    found = search_criterion({"min_windows": (2, 9)}, score, [run], ["go"], 0.9)
    assert found.find_spans(run, "go").tolist() == [[6.5, 10.5], [18.5, 22.5]]
    assert abs(found.threshold) < 1


def test_a_rate_is_met_with_one_false_alarm_to_spare_or_with_none():
    assert [exceed_rate(count, 5, 1) for count in (4, 5)] == [0, 1]
    assert [exceed_rate(count, 0.1, 1) for count in (0, 1)] == [0, 1]


@pytest.mark.parametrize(
    ("text", "commands"),
    [
        ("###", ["", "go", ""]),
        ("#?#", ["", "", "go"]),
        ("#..", ["", "", "rest"]),
        ("#??", ["", "", ""]),
    ],
)
def test_a_trial_stops_once_at_enough_evidence_or_at_its_end(text, commands):
    stream = CuedCommands(StoppingRule(stride_s=1, windows=3, margin=5), CLASSES)
    windows = [Window(step, trial=1, step=step) for step in range(3)]
    assert stream.decide(windows, run_of(text).probabilities).tolist() == commands
