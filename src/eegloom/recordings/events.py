"""Events: reading them from trigger channels and files, and using them as gaps and labels."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from eegloom.core.arrays import Array
from eegloom.core.errors import EegloomError
from eegloom.recordings.mne_log import quiet_mne
from eegloom.recordings.source import Event, Segment
from eegloom.recordings.table import has_any_column, read_table

TRIGGER_LABEL = re.compile(r"^(status|trig|sti\b|stim|marker|event)|trig(ger)?$", re.IGNORECASE)

_BAD = re.compile(r"bad([ _]|$)", re.IGNORECASE)
_BOUNDARY = re.compile(r"(edge[ _]?)?(boundary)?$|new segment", re.IGNORECASE)
_BLOCK_SAMPLES = 2**20
_MIN_SEGMENT_S = 0.02
_CODE_COLUMNS = ("trial_type", "value", "description", "label", "event")
_UNKNOWN = ("", "n/a", "nan")


class LabelledEvent(NamedTuple):
    onset_s: float
    duration_s: float
    """The duration is 0 if the file states none."""
    label: str


def trigger_events(
    read: Callable[[int, int], Array], rate_hz: float, segments: Sequence[Segment], mask: int = -1
) -> list[Event]:
    """Return an event wherever a trigger channel steps to a value other than 0.

    `read(start, stop)` gives the channel as (1, sample). Only the bits in `mask` count.
    """
    samples = round((segments[-1].stored_s + segments[-1].duration_s) * rate_hz)
    events, previous_code = [], 0
    for start in range(0, samples, _BLOCK_SAMPLES):
        values = read(start, min(start + _BLOCK_SAMPLES, samples))[0]
        codes = np.nan_to_num(values).round().astype(int) & mask
        has_changed = np.diff(codes, prepend=previous_code) != 0
        for offset in np.flatnonzero(has_changed & (codes != 0)):
            onset_s = clock_time((start + offset) / rate_hz, segments)
            events.append(Event(onset_s, (str(codes[offset]),)))
        previous_code = codes[-1]
    return events


def clock_time(stored_s: float, segments: Sequence[Segment]) -> float:
    """Convert a time among the stored samples, which skip gaps, to one that includes the gaps."""
    segment = segments[bisect_right(segments, stored_s + 1e-9, key=lambda s: s.stored_s) - 1]
    return float(segment.start_s + stored_s - segment.stored_s)


def read_events(path: Path, rate_hz: float, first_sample: int) -> list[Event]:
    """Read one of MNE's event files, which count samples, or a table with `onset` in seconds."""
    if not path.is_file():
        raise EegloomError(f"its events file {path.name} is missing")
    try:
        if path.suffix.lower() in (".fif", ".eve"):
            return _read_mne_events(path, rate_hz, first_sample)
        return _read_event_table(path)
    except (EegloomError, ValueError, KeyError, AttributeError) as error:
        raise EegloomError(f"its events file {path.name} cannot be read: {error}") from error


def _read_mne_events(path: Path, rate_hz: float, first_sample: int) -> list[Event]:
    import mne  # Slow to import.

    with quiet_mne():
        rows = mne.read_events(path)
    return [Event((int(sample) - first_sample) / rate_hz, (str(code),)) for sample, _, code in rows]


def _read_event_table(path: Path) -> list[Event]:
    """Return an event for each row that has an onset and a code."""
    events = []
    for record in read_table(path, has_any_column("onset"), "a column named onset").records():
        if record["onset"].lower() in _UNKNOWN:
            continue
        cells = {name: cell for name, cell in record.items() if cell.lower() not in _UNKNOWN}
        onset_s = float(cells["onset"].replace(",", "."))
        duration_s = float(cells.get("duration", "0").replace(",", "."))
        if not np.isfinite([onset_s, duration_s]).all():
            raise EegloomError(f"an event at {onset_s} s lasts {duration_s} s")
        codes = tuple(cells[name] for name in _CODE_COLUMNS if name in cells)
        if codes:
            events.append(Event(onset_s, codes, duration_s))
    return events


def marks_a_gap(event: Event) -> bool:
    """Return whether an event is a BAD stretch or a boundary, rather than a label."""
    name = event.codes[0]
    return bool(name and (_BAD.match(name) or _BOUNDARY.match(name)))


def remove_gaps(segments: Sequence[Segment], events: Iterable[Event]) -> list[Segment]:
    """Cut BAD stretches out of the segments, and split them at boundary events.

    A boundary's duration is that of samples that were removed already, so nothing more is cut.
    """
    gaps = []
    for event in filter(marks_a_gap, events):
        duration_s = event.duration_s if _BAD.match(event.codes[0]) else 0
        gaps.append((event.onset_s, event.onset_s + duration_s))
    gaps.sort()
    kept = []
    for segment in segments:
        start_s = segment.start_s
        inside = [gap for gap in gaps if gap[1] > start_s and gap[0] < segment.stop_s]
        for gap_start_s, gap_stop_s in [*inside, (segment.stop_s, segment.stop_s)]:
            if gap_start_s - start_s > _MIN_SEGMENT_S:
                stored_s = segment.stored_s + start_s - segment.start_s
                kept.append(Segment(start_s, gap_start_s - start_s, stored_s))
            start_s = max(start_s, gap_stop_s)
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
