"""Events: from trigger channels and companion files, as gaps, and as trials of a class."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from eegloom.core.arrays import Array
from eegloom.core.errors import EegloomError
from eegloom.recordings.source import Event, Segment
from eegloom.recordings.table import read_table, with_any_of

TRIGGER_LABEL = re.compile(r"^(status|trig|sti\b|stim|marker|event)|trig(ger)?$", re.IGNORECASE)

_BAD = re.compile(r"bad([ _]|$)", re.IGNORECASE)
_BOUNDARY = re.compile(r"(edge[ _]?)?(boundary)?$|new segment", re.IGNORECASE)
_PIECE = 2**20
_UNKNOWN = ("", "n/a", "nan")


class LabelledEvent(NamedTuple):
    onset_s: float
    duration_s: float
    """The duration is 0 if the file states none."""
    label: str


def trigger_events(
    read: Callable[[int, int], Array], rate_hz: float, segments: Sequence[Segment], mask: int = -1
) -> list[Event]:
    """An event wherever a channel, read as (1, sample), steps to a value other than 0."""
    samples = round((segments[-1].stored_s + segments[-1].duration_s) * rate_hz)
    events, before = [], 0
    for start in range(0, samples, _PIECE):
        codes = (
            np.nan_to_num(read(start, min(start + _PIECE, samples))[0]).round().astype(int) & mask
        )
        for at in np.flatnonzero((np.diff(codes, prepend=before) != 0) & (codes != 0)):
            events.append(Event(clock_time((start + at) / rate_hz, segments), (str(codes[at]),)))
        before = codes[-1]
    return events


def clock_time(stored_s: float, segments: Sequence[Segment]) -> float:
    segment = segments[bisect_right(segments, stored_s + 1e-9, key=lambda s: s.stored_s) - 1]
    return float(segment.start_s + stored_s - segment.stored_s)


def read_events(path: Path, rate_hz: float, first_sample: int) -> list[Event]:
    """MNE's event files, which count samples, or a table with `onset` in seconds as BIDS has."""
    if not path.is_file():
        raise EegloomError(f"its events file {path.name} is missing")
    try:
        if path.suffix.lower() in (".fif", ".eve"):
            import mne  # Slow to import.

            rows = mne.read_events(path, verbose="error")
            return [Event((int(at) - first_sample) / rate_hz, (str(code),)) for at, _, code in rows]
        table = read_table(path, with_any_of("onset"), "a column named onset")
        header = [name.lower() for name in table.header]
        cells = (dict(zip(header, row, strict=False)) for _, row in table.rows())
        return [
            event
            for row in cells
            if row["onset"].lower() not in _UNKNOWN and (event := _event(row)).codes
        ]
    except (EegloomError, ValueError, KeyError, AttributeError) as error:
        raise EegloomError(f"its events file {path.name} cannot be read: {error}") from error


def _event(row: Mapping[str, str]) -> Event:
    known = {name: cell for name, cell in row.items() if cell.lower() not in _UNKNOWN}
    codes = (
        known[n] for n in ("trial_type", "value", "description", "label", "event") if n in known
    )
    onset_s, duration_s = (
        float(c.replace(",", ".")) for c in (row["onset"], known.get("duration", "0"))
    )
    if not np.isfinite([onset_s, duration_s]).all():
        raise EegloomError(f"an event at {onset_s} s lasts {duration_s} s")
    return Event(onset_s, tuple(codes), duration_s)


def marks_a_gap(event: Event) -> bool:
    return bool(_BAD.match(event.codes[0]) or (event.codes[0] and _BOUNDARY.match(event.codes[0])))


def remove_gaps(segments: Sequence[Segment], events: Iterable[Event]) -> list[Segment]:
    """Cut out BAD stretches, and split at boundaries, where what is missing is gone already."""
    gaps = sorted(
        (e.onset_s, e.onset_s + e.duration_s * bool(_BAD.match(e.codes[0])))
        for e in filter(marks_a_gap, events)
    )
    kept = []
    for segment in segments:
        start_s = segment.start_s
        inside = [gap for gap in gaps if gap[1] > start_s and gap[0] < segment.stop_s]
        for stop_s, next_s in [*inside, (segment.stop_s, segment.stop_s)]:
            if stop_s - start_s > 0.02:
                stored_s = segment.stored_s + start_s - segment.start_s
                kept.append(Segment(start_s, stop_s - start_s, stored_s))
            start_s = max(start_s, next_s)
    return kept


def find_events(
    sources: Iterable[Callable[[], Sequence[Event]]], classes: Mapping[str, str]
) -> list[LabelledEvent]:
    """Return the events of the first source that has any, sorted by onset and then by label.

    `classes` maps codes to labels, and events with other codes are left out. If it is empty, each
    event is labelled with its first code. Of events with one onset and label, the longest is kept.
    """
    for source in sources:
        durations_s: dict[tuple[float, str], float] = {}
        for event in source():
            labels = [classes[c] for c in event.codes if c in classes] if classes else event.codes
            if labels and not marks_a_gap(event):
                key = event.onset_s, labels[0]
                durations_s[key] = max(durations_s.get(key, 0.0), event.duration_s)
        if durations_s:
            return [
                LabelledEvent(onset_s, duration_s, label)
                for (onset_s, label), duration_s in sorted(durations_s.items())
            ]
    return []


def find_trials(
    sources: Iterable[Callable[[], Sequence[Event]]], classes: Mapping[str, str]
) -> list[tuple[float, str]]:
    """Return the onset and the label of each event that `find_events` finds."""
    return [(event.onset_s, event.label) for event in find_events(sources, classes)]
