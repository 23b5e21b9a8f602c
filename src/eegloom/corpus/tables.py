"""The tables of a corpus, which have a row for each window or trial."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from eegloom.core.arrays import Array
from eegloom.preprocessing.checks import window_warnings
from eegloom.preprocessing.settings import PreprocessSettings
from eegloom.preprocessing.signal import Timeline
from eegloom.preprocessing.trials.cutting import Trials, cut_trials, event_warnings
from eegloom.preprocessing.trials.events import find_trial_events, list_marked_events
from eegloom.preprocessing.windows import Windows, require_one_window, strided_windows
from eegloom.recordings.events.codes import LabelledEvent
from eegloom.recordings.recording import EventSources

WINDOW_ROW = np.dtype(
    [
        ("entry", "<i4"),  # The recording's position in the corpus.
        ("offset", "<i8"),  # The window's first row in the recording's array.
        ("slack", "<i4"),  # The number of samples that the window may slide in training.
        ("start_s", "<f8"),
        ("flagged", "<f8"),  # The share of the channels that are flagged.
        ("event", "<i4"),  # A position in the recording's classes, or -1 if it is no trial.
    ]
)
TRIAL_ROW = np.dtype(
    [
        *WINDOW_ROW.descr,
        ("event_number", "<i4"),  # Counts the recording's labelled events in order of onset.
        ("event_onset_s", "<f8"),
        ("event_duration_s", "<f8"),
    ]
)


@dataclass(frozen=True)
class RecordingTables:
    """One recording's rows of each table."""

    whole_seconds: Array
    """The windows of pretraining. There are none if the recording is too short for them."""
    windows: Array
    trials: Array
    classes: tuple[str, ...]
    marked: tuple[LabelledEvent, ...]
    """The events to detect."""
    expected_trials: Counter[str]
    """The number of trials of each class, with those that were lost and have no row."""
    warnings: list[str]


def cut_recording(
    timeline: Timeline, sources: EventSources, settings: PreprocessSettings
) -> RecordingTables:
    """Cut a filtered recording into its windows and trials."""
    require_one_window(timeline, settings)
    pretraining = settings.for_tokenizer()
    plain = settings.back_to_back() if settings.event_windows == "sliding" else settings
    windows = strided_windows(timeline, plain)
    events = find_trial_events(sources, timeline.segments, settings) if settings.has_classes else []
    trials = cut_trials(timeline, settings, events)
    classes = tuple(sorted({event.label for event in events}))
    return RecordingTables(
        whole_seconds=_window_table(strided_windows(timeline, pretraining), pretraining),
        windows=_window_table(windows, settings),
        trials=_trial_table(trials, events, classes),
        classes=classes,
        marked=list_marked_events(events, settings),
        expected_trials=trials.expected,
        warnings=window_warnings(windows.flagged) + event_warnings(sources, events, settings),
    )


def join_tables(tables: Sequence[Array]) -> Array:
    """Join a table for each recording into one, in which `entry` counts the recordings."""
    joined = np.concatenate(tables)
    joined["entry"] = np.repeat(np.arange(len(tables)), [len(table) for table in tables])
    return joined


def _window_table(windows: Windows, settings: PreprocessSettings) -> Array:
    table = new_table(windows, WINDOW_ROW)
    table["event"] = -1
    # A window may slide as far as the next one, if that one adjoins it and is fit to train on.
    steps = np.diff(windows.offsets)
    adjoins = (np.diff(windows.segments) == 0) & (steps <= settings.window_samples)
    next_is_usable = table["flagged"][1:] <= settings.max_flagged_share
    table["slack"][:-1] = np.where(adjoins & next_is_usable, steps, 0)
    return table


def _trial_table(trials: Trials, events: Sequence[LabelledEvent], classes: Sequence[str]) -> Array:
    events = [events[number] for number in trials.event_numbers]
    table = new_table(trials.windows, TRIAL_ROW)
    table["event"] = [classes.index(event.label) for event in events]
    table["event_number"] = trials.event_numbers
    table["event_onset_s"] = [event.onset_s for event in events]
    table["event_duration_s"] = [event.duration_s for event in events]
    return table


def new_table(windows: Windows, row_type: np.dtype[np.void]) -> Array:
    table = np.zeros(len(windows), row_type)
    table["offset"] = windows.offsets
    table["start_s"] = windows.start_s
    table["flagged"] = windows.flagged.mean(axis=1)
    return table
