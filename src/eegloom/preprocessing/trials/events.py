"""The events that trials are cut from: those of a recording, and the background between them."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import median

from eegloom.preprocessing.settings import PreprocessSettings
from eegloom.preprocessing.trials.cutting import count_windows_inside, is_interval
from eegloom.recordings.events.codes import LabelledEvent, cut_out, find_events
from eegloom.recordings.recording import EventSources
from eegloom.recordings.source import Segment


def find_trial_events(
    sources: EventSources, segments: Sequence[Segment], settings: PreprocessSettings
) -> list[LabelledEvent]:
    """Return the events under their classes, in order of onset."""
    listed = find_events([sources.events_file, sources.annotations], settings.events)
    events = listed or find_events([sources.triggers], settings.events)
    if settings.unscored:
        unscored = find_events(sources, {code: code for code in settings.unscored})
        segments = cut_out(segments, [(e.onset_s, e.onset_s + e.duration_s) for e in unscored])
        events = [event for event in events if event not in unscored]
    if settings.trial_s:
        events = [event._replace(duration_s=settings.trial_s) for event in events]
    if settings.background and settings.event_windows == "sliding":
        marked = [_as_interval(e, settings) for e in events if e.label != settings.background]
        scored = [LabelledEvent(s.start_s, s.duration_s, settings.background) for s in segments]
        return sorted(marked + scored)
    if settings.background:
        return _add_background(events, segments, settings.background, settings)
    if not listed and settings.event_windows == "auto" and not settings.trial_s:
        return _tell_states_from_cues(events, settings)
    return events


def list_marked_events(
    events: Sequence[LabelledEvent], settings: PreprocessSettings
) -> tuple[LabelledEvent, ...]:
    """Return those of `find_trial_events` that are to be detected, if the windows slide."""
    is_sliding = settings.event_windows == "sliding"
    return tuple(event for event in events if is_sliding and event.label != settings.background)


def _as_interval(event: LabelledEvent, settings: PreprocessSettings) -> LabelledEvent:
    """An event of no duration stands for its trial."""
    if event.duration_s:
        return event
    return LabelledEvent(event.onset_s + settings.event_offset_s, settings.window_s, event.label)


def _add_background(
    events: Sequence[LabelledEvent],
    segments: Sequence[Segment],
    background: str,
    settings: PreprocessSettings,
) -> list[LabelledEvent]:
    """Add an event wherever a window fits between the events of other classes and their trials."""
    others = [event for event in events if event.label != background]
    covered = []
    for event in others:
        start_s, stop_s = event.onset_s + settings.event_offset_s, event.onset_s + event.duration_s
        if not is_interval(event, settings):
            stop_s = max(stop_s, start_s + settings.window_s)
        covered.append((min(start_s, event.onset_s), stop_s))
    between = [
        LabelledEvent(s.start_s, s.duration_s, background) for s in cut_out(segments, covered)
    ]
    fitting = [event for event in between if count_windows_inside(event, settings)]
    return sorted(others + fitting, key=lambda event: (event.onset_s, event.label))


def _tell_states_from_cues(
    levels: Sequence[LabelledEvent], settings: PreprocessSettings
) -> list[LabelledEvent]:
    """Judge a trigger's levels by the median duration of their class.

    Some ports hold a cue's code until the next cue, even through a pause, yet the cue is no state.
    A state that is too short for a window gives no trial, as that would reach into the next one.
    """
    durations_s = defaultdict(list)
    for level in levels:
        durations_s[level.label].append(level.duration_s)
    states = {
        label
        for label, seconds in durations_s.items()
        if is_interval(LabelledEvent(0.0, median(seconds), label), settings)
    }
    return [
        level if level.label in states else level._replace(duration_s=0.0)
        for level in levels
        if level.label not in states or count_windows_inside(level, settings)
    ]
