"""Trials: the windows that are cut at a recording's events."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from eegloom.core.errors import format_list
from eegloom.preprocessing.settings import PreprocessSettings
from eegloom.preprocessing.signal import Timeline
from eegloom.preprocessing.trials.sliding import slide_over_events
from eegloom.preprocessing.trials.stray_events import find_stray_events
from eegloom.preprocessing.windows import Windows, windows_at
from eegloom.recordings.events.codes import LabelledEvent, find_events, find_unnamed_events
from eegloom.recordings.recording import EventSources

EVENTS_COLUMN_ADVICE = "If they are in a column, name it by preprocess.events_column"

_SHORTEST_STATE_S = 10  # A shorter duration marks a cue, which gives one time-locked trial.


@dataclass(frozen=True)
class Trials:
    windows: Windows
    event_numbers: list[int]
    """The position of each window's event among the events that were cut."""
    expected: Counter[str]
    """The number of trials of each class, including those that were lost. Each event counts as at
    least one."""


def cut_trials(
    timeline: Timeline, settings: PreprocessSettings, events: Sequence[LabelledEvent]
) -> Trials:
    """Cut the trials of `events` in order of time, without those that cross a gap or an end."""
    if settings.event_windows == "sliding":
        windows, numbers, counts = slide_over_events(timeline, settings, events)
        return Trials(windows, numbers.tolist(), counts)
    trials: dict[tuple[float, str], tuple[float, int]] = {}
    expected = Counter[str]()
    cues = [event for event in events if not is_interval(event, settings)]
    strays = find_stray_events(timeline.segments, cues, settings)
    for number, event in enumerate(events):
        starts_s = [] if event in strays else _trial_starts(event, timeline, settings)
        if not starts_s:
            expected[event.label] += 1
        for start_s in starts_s:
            # Events of one class that overlap must not give the same trial twice.
            trials.setdefault((round(start_s, 9), event.label), (start_s, number))
    expected.update(label for _, label in trials)

    in_order = [trials[key] for key in sorted(trials)]
    windows, kept = windows_at(timeline, settings, [start_s for start_s, _ in in_order])
    event_numbers = [in_order[position][1] for position in kept]
    classes = np.array([events[number].label for number in event_numbers], str)
    return Trials(replace(windows, classes=classes), event_numbers, expected)


def event_warnings(
    sources: EventSources, events: Sequence[LabelledEvent], settings: PreprocessSettings
) -> list[str]:
    """Warn of classes that have no event, of doubtful names, and of too short intervals.

    Each warning continues the file's name.
    """
    warnings = []
    labels = {event.label for event in events}
    absent = [code for code, label in settings.events.items() if label not in labels]
    if settings.background:  # Then a recording may well have no event.
        expected = {settings.background, *settings.unscored}
        if unnamed := find_unnamed_events(sources, settings.events) - expected:
            warnings.append(
                f"its events {format_list(sorted(unnamed))} count as {settings.background} "
                "(preprocess.background), since preprocess.events gives them no class"
            )
    elif absent:
        warnings.append(describe_absent_events(absent, sources))
    doubtful = {  # Triggers mark no artefacts.
        event.label
        for event in find_events([sources.events_file, sources.annotations], {})
        if event.label.lower().startswith("bad ") and event.duration_s
    } - settings.events.keys()
    if doubtful:
        warnings.append(
            f"its events {format_list(sorted(doubtful))} are taken for conditions. If they mark "
            "artefacts, begin their names with BAD_"
        )
    too_short = {
        event.label
        for event in events
        if is_interval(event, settings) and count_windows_inside(event, settings) == 0
    }
    if too_short:
        warnings.append(
            f"some of its events of {format_list(sorted(too_short))} end before their first "
            "window does, and give no trial (preprocess.event_windows is interval)"
        )
    return warnings


def describe_absent_events(absent: Sequence[str], sources: EventSources) -> str:
    """Say that a recording lacks these codes, and which codes it has."""
    message = f"it has none of the events {', '.join(absent)} (preprocess.events)"
    codes = sorted({event.label for event in find_events(sources, {})})
    if codes:
        return f"{message}, but {format_list(codes)}"
    return f"{message}. {EVENTS_COLUMN_ADVICE}"


def _trial_starts(
    event: LabelledEvent, timeline: Timeline, settings: PreprocessSettings
) -> list[float]:
    first_s = event.onset_s + _offset_s(event, settings)
    if not is_interval(event, settings):
        return [first_s]
    stride_s = settings.rounded_stride_s
    # An event may claim to last far beyond the recording.
    before_start = max(0, math.floor((timeline.segments[0].start_s - first_s) / stride_s))
    before_end = math.ceil((timeline.segments[-1].stop_s - first_s) / stride_s)
    count = min(count_windows_inside(event, settings), before_end)
    return [first_s + step * stride_s for step in range(before_start, count)]


def is_interval(event: LabelledEvent, settings: PreprocessSettings) -> bool:
    if settings.event_windows == "sliding":
        return False
    if event.label == settings.background or settings.trial_s:
        return True
    if settings.event_windows == "auto":
        is_long = event.duration_s >= _SHORTEST_STATE_S
        return is_long and count_windows_inside(event, settings) > 0
    return settings.event_windows == "interval" and event.duration_s > 0


def count_windows_inside(event: LabelledEvent, settings: PreprocessSettings) -> int:
    samples = round((event.duration_s - _offset_s(event, settings)) * settings.rate_hz)
    return max(0, (samples - settings.window_samples) // settings.stride_samples + 1)


def _offset_s(event: LabelledEvent, settings: PreprocessSettings) -> float:
    """The background follows no cue, and an offset could move its trials into an event."""
    return 0.0 if event.label == settings.background else settings.event_offset_s
