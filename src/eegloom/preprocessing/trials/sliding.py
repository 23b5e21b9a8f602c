"""Windows that slide over all of the scored time, from which events are learned and detected."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from eegloom.core.arrays import Array
from eegloom.preprocessing.settings import PreprocessSettings
from eegloom.preprocessing.signal import Timeline
from eegloom.preprocessing.windows import Windows, strided_windows
from eegloom.recordings.events.codes import LabelledEvent

_WINDOWS_PER_EVENT = 5
_SHORTEST_STRIDE_S = 0.1


def slide_over_events(
    timeline: Timeline, settings: PreprocessSettings, events: Sequence[LabelledEvent]
) -> tuple[Windows, Array, Counter[str]]:
    """Cut a window at every stride, with the class of the shortest event that covers its centre.

    The background's events span the scored time, so a window that none covers is left out. Also
    return each window's position in `events`, and the number of windows of each class.
    """
    windows = strided_windows(timeline, settings)
    centres_s, numbers = windows.start_s + settings.window_s / 2, np.full(len(windows), -1)
    order = sorted(
        range(len(events)),
        key=lambda n: (events[n].label != settings.background, -events[n].duration_s),
    )
    for number in order:
        onset_s, duration_s, label = events[number]
        inside = numbers[slice(*np.searchsorted(centres_s, [onset_s, onset_s + duration_s]))]
        inside[(inside >= 0) | (label == settings.background)] = number
    kept = numbers >= 0
    classes = np.array([event.label for event in events], str)[numbers[kept]]
    windows = Windows(**{name: values[kept] for name, values in vars(windows).items()})
    return replace(windows, classes=classes), numbers[kept], Counter(classes.tolist())


def choose_stride(durations_s: Sequence[float], window_s: float) -> float:
    """Return a step that puts several windows on a typical event, and overlaps them by half."""
    typical_s = float(np.median(durations_s)) if durations_s else window_s
    stride_s = min(typical_s / _WINDOWS_PER_EVENT, window_s / 2)
    return max(_SHORTEST_STRIDE_S, round(stride_s * 20) / 20)
