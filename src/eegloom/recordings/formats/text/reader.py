"""Delimited text with a column for each channel."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from eegloom.core.arrays import Array
from eegloom.core.errors import EegloomError
from eegloom.recordings.electrodes.selection import name_labels
from eegloom.recordings.formats.text.cells import Cells
from eegloom.recordings.formats.text.clock import RATE_TOLERANCE, fit_clock
from eegloom.recordings.formats.text.dialects import (
    MIN_SAMPLES,
    TIME_COLUMN,
    find_layout,
    split_label_and_unit,
)
from eegloom.recordings.formats.text.markers import (
    Markers,
    find_marker_columns,
    read_openvibe_events,
)
from eegloom.recordings.formats.text.people_column import find_people_columns, refuse_several_people
from eegloom.recordings.formats.text.timestamps import read_seconds
from eegloom.recordings.options import ReadingOptions
from eegloom.recordings.source import Channel, Source, check_size
from eegloom.recordings.table import read_text_file

_COUNTER = re.compile(r"sample([ _]?(index|number))?|(eeg\.)?counter|index", re.IGNORECASE)


def read_text(path: Path, options: ReadingOptions) -> Source:
    layout = find_layout(read_text_file(path), options.column_names)
    header = layout.table.header
    check_size(len(header), 0)
    labels, units = zip(*map(split_label_and_unit, header), strict=True)
    time_column, counter_column = _find_column(header, TIME_COLUMN), _find_column(header, _COUNTER)
    clock_columns = [column for column in (time_column, counter_column) if column is not None]
    channel_columns = [n for n, label in enumerate(labels) if label and n not in clock_columns]
    # Other columns may hold any text, so only the channels that will be kept are parsed.
    eeg_rows = name_labels([labels[column] for column in channel_columns], options).rows
    eeg_columns = [channel_columns[row] for row in eeg_rows]
    code_columns, openvibe_columns = find_marker_columns(header, options.events_column)
    people_columns = find_people_columns(header, options)
    other_columns = [*clock_columns, *code_columns, *openvibe_columns, *people_columns]
    cells = Cells(layout.table, [*eeg_columns, *other_columns])
    for column in people_columns:
        refuse_several_people(cells, column, header[column])

    values = np.stack([cells.numbers(column) for column in eeg_columns])
    counter = None if counter_column is None else cells.numbers(counter_column)
    markers = Markers(cells, code_columns, np.isnan(values).all(axis=0))
    is_sample = ~markers.is_event_row & ~_find_repeated_rows(values, counter)
    cells.refuse_width(is_sample & (cells.widths <= max(*eeg_columns, *clock_columns, 0)))
    if is_sample.sum() < MIN_SAMPLES:
        raise EegloomError(f"it has only {is_sample.sum()} samples")
    values = values[:, is_sample]
    counter = None if counter is None else counter[is_sample]

    stated_hz, seconds, first_s = options.file_rate_hz or layout.rate_hz, None, 0.0
    if time_column is not None:
        unit = _read_time_unit(header[time_column]) or options.time_unit
        if stated_hz and not unit and _is_sample_counter(cells, time_column):
            counter = cells.numbers(time_column)[is_sample]
        elif clock := read_seconds(cells, time_column, is_sample, unit, stated_hz):
            seconds, first_s = clock
    if seconds is None and not stated_hz:
        raise EegloomError("no column tells its time. Set preprocess.file_rate_hz")
    rate_hz, segments = fit_clock(values.shape[1], seconds, counter, stated_hz)
    if not stated_hz and layout.usual_hz and abs(rate_hz / layout.usual_hz - 1) < RATE_TOLERANCE:
        rate_hz, segments = fit_clock(values.shape[1], seconds, counter, layout.usual_hz)

    def read(rows: Sequence[int], start: int, stop: int) -> Array:
        return values[[eeg_rows.index(row) for row in rows], start:stop]

    channels = [Channel(labels[n], units[n], rate_hz) for n in channel_columns]
    events = read_openvibe_events(cells, openvibe_columns, first_s) if openvibe_columns else []
    events += markers.events(is_sample, rate_hz, segments)
    return Source(channels, segments, read, triggers=lambda: events)


def _find_column(header: list[str], pattern: re.Pattern[str]) -> int | None:
    return next((n for n, name in enumerate(header) if pattern.fullmatch(name)), None)


def _find_repeated_rows(values: Array, counter: Array | None) -> Array:
    """Return which rows repeat the counter and the (channel, row) values of the row before."""
    is_repeated = np.zeros(values.shape[1], bool)
    if counter is not None:
        rows = np.flatnonzero(np.diff(counter) == 0) + 1
        if len(rows) < len(counter) / 10:  # Else it is not a sample counter.
            is_repeated[rows] = (values[:, rows] == values[:, rows - 1]).all(axis=0)
    return is_repeated


def _read_time_unit(name: str) -> str | None:
    """Return the unit in a time column's name, such as "Time (ms)" or "seconds"."""
    if name.lower() == "seconds":
        return "s"
    match = re.search(r"(?:[ _(\[]|time)([mun\u00b5]s|(?<!time)s)(ec)?\W?$", name.lower())
    return match[1].replace("\N{MICRO SIGN}", "u") if match else None


def _is_sample_counter(cells: Cells, column: int) -> bool:
    """Return whether a time column grows by exactly 1 a row, as a count of samples does."""
    if ":" in cells.text(column)[0].as_py():
        return False
    return bool(np.mean(np.diff(cells.numbers(column)) == 1) > 0.9)
