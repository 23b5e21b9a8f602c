"""Files of events: tables, MNE's event files, and EDF files of annotations such as hypnograms."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from eegloom.core.errors import EegloomError
from eegloom.recordings.events import marks_a_gap
from eegloom.recordings.formats.edf import read_annotation_file
from eegloom.recordings.mne_log import quiet_mne
from eegloom.recordings.source import Event, Source
from eegloom.recordings.table import has_any_column, parse_table, read_text_file

_MNE_ENDINGS = (".fif", ".eve")
_EDF_ENDINGS = (".edf", ".bdf")
_CODE_COLUMNS = ("trial_type", "value", "description", "label", "event")
_COLUMNS_WITHOUT_CODES = (
    "",
    "onset",
    "duration",
    "sample",
    "response_time",
    "stim_file",
    "channel",
    "hed",
)
_UNKNOWN = ("", "n/a", "nan")
_DAY_S = 86400


def is_event_table(path: Path) -> bool:
    """Return whether a file of events is a table, which can be read without its recording."""
    return path.suffix.lower() not in (*_MNE_ENDINGS, *_EDF_ENDINGS)


def read_events(path: Path, recording: Source, column: str | None) -> tuple[list[Event], list[str]]:
    """Return the events of `recording` that a file holds, and the columns that were not used."""
    if is_event_table(path):
        return read_event_table(path, column)
    with _name_the_file(path):
        if path.suffix.lower() in _MNE_ENDINGS:
            return _read_mne_events(path, recording), []
        return _read_edf_annotations(path, recording), []


def read_event_table(path: Path, column: str | None) -> tuple[list[Event], list[str]]:
    """Return the events of a table with `onset` in seconds, and the columns that were not used.

    The codes are those in `column`, or else in the usual columns, or else in the only other one.
    """
    with _name_the_file(path):
        text = read_text_file(path)
        if not text.strip():
            return [], []
        table = parse_table(text, has_any_column("onset"), "a column named onset")
        rows = [
            {name: cell for name, cell in record.items() if cell.lower() not in _UNKNOWN}
            for record in table.records()
        ]
        names = [name.lower() for name in table.header]
        filled = [
            name
            for name in names
            if name not in _COLUMNS_WITHOUT_CODES and any(name in row for row in rows)
        ]
        used = [column.lower()] if column else [name for name in _CODE_COLUMNS if name in filled]
        if not used and len(filled) == 1:
            used = filled
        events = [event for row in rows if (event := _parse_event(row, used))]
        return events, [name for name in filled if name not in used]


def _parse_event(row: dict[str, str], columns: list[str]) -> Event | None:
    """Return a row's event. A gap is one whichever column holds the codes."""
    if "onset" not in row:
        return None
    onset_s = float(row["onset"].replace(",", "."))
    duration_s = float(row.get("duration", "0").replace(",", "."))
    if not np.isfinite([onset_s, duration_s]).all():
        raise EegloomError(f"an event at {onset_s} s lasts {duration_s} s")
    usual, chosen = (
        Event(onset_s, tuple(row[name] for name in names if name in row), duration_s)
        for names in (_CODE_COLUMNS, columns)
    )
    if usual.codes and marks_a_gap(usual):
        return usual
    return chosen if chosen.codes else None


def _read_mne_events(path: Path, recording: Source) -> list[Event]:
    import mne  # Slow to import.

    if not path.stat().st_size:
        return []
    with quiet_mne():
        rows = mne.read_events(path)
    rate_hz = max((channel.rate_hz for channel in recording.channels), default=1)
    return [
        Event((int(sample) - recording.first_sample) / rate_hz, (str(code),))
        for sample, _, code in rows
    ]


def _read_edf_annotations(path: Path, recording: Source) -> list[Event]:
    """Return the annotations on the recording's clock, as the two files may start apart."""
    events, started = read_annotation_file(path)
    delay_s = (started - recording.started).total_seconds() if started and recording.started else 0
    if abs(delay_s) > _DAY_S:  # One of the dates was made anonymous.
        delay_s = 0
    return [replace(event, onset_s=event.onset_s + delay_s) for event in events]


@contextmanager
def _name_the_file(path: Path) -> Iterator[None]:
    if not path.is_file():
        raise EegloomError(f"its events file {path.name} is missing")
    try:
        yield
    except (EegloomError, OSError, ValueError, KeyError, AttributeError) as error:
        raise EegloomError(f"its events file {path.name} cannot be read: {error}") from error
