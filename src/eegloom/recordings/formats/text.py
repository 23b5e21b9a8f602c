"""Delimited text with a column for each channel: Muse, OpenBCI, and plain tables."""

import io
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from eegloom.core.arrays import Array
from eegloom.core.errors import EegloomError
from eegloom.recordings.channels import choose_montage, electrode, standard_name
from eegloom.recordings.events import TRIGGER_LABEL, clock_time
from eegloom.recordings.formats.clock import convert_to_seconds, fit_clock
from eegloom.recordings.options import ReadingOptions
from eegloom.recordings.source import Channel, Event, Segment, Source, check_size
from eegloom.recordings.table import Table, parse_table, read_table
from eegloom.recordings.units import microvolts_per

_TIME = re.compile(r"(time ?stamps?|times?|seconds|t)[ _]?[(\[]?(m?s(ec)?)?[)\]]?", re.I)
_COUNTER = re.compile(r"sample([ _]?(index|number))?|(eeg\.)?counter|index", re.I)
_NUMBERED = re.compile(r"(exg channel|channel|ch|eeg|e)[ _]?\d+", re.I)
_WITH_UNIT = re.compile(r"(.*?)\s*[(\[](\w+)[)\]]")
_STATED_RATE = re.compile(r"sampl\w* ?(?:rate|frequency)\W+(\d+(?:\.\d+)?)", re.I)
_MISSING = {"", "na", "n/a", "#n/a", "null"}
_MIN_SAMPLES = 16


def read_text(path: Path, options: ReadingOptions) -> Source:
    table = read_table(path, _is_header, "a time column or electrode names", of_numbers=True)
    check_size(len(table.header), 0)
    labels, units = zip(*map(_split_label_and_unit, table.header), strict=True)
    time_column = _find_column(table, _TIME)
    counter_column = _find_column(table, _COUNTER)
    clock_columns = [column for column in (time_column, counter_column) if column is not None]
    channel_columns = [n for n, label in enumerate(labels) if label and n not in clock_columns]
    # Other columns may hold any text, so only those that could be EEG are parsed.
    eeg_rows = _find_eeg([labels[column] for column in channel_columns], options)
    eeg_columns = [channel_columns[row] for row in eeg_rows]
    parsed = [*eeg_columns, *clock_columns]
    values = dict(zip(parsed, _parse_columns(table, parsed, time_column), strict=True))
    samples = len(values[eeg_columns[0]])
    if samples < _MIN_SAMPLES:
        raise EegloomError(f"it has only {samples} samples")

    seconds = None
    if time_column is not None:
        seconds = _read_seconds(values[time_column], table.header[time_column])
    stated_hz = options.file_rate_hz or _read_stated_rate(table)
    if seconds is None and not stated_hz:
        raise EegloomError("no column tells its time in seconds. Set preprocess.file_rate_hz")
    counter = None if counter_column is None else values[counter_column]
    rate_hz, segments = fit_clock(samples, seconds, counter, stated_hz)

    def read(rows: Sequence[int], start: int, stop: int) -> Array:
        return np.stack([values[channel_columns[row]][start:stop] for row in rows])

    channels = [
        Channel(labels[n], units[n], rate_hz, "" if n in eeg_columns else "not a known electrode")
        for n in channel_columns
    ]
    return Source(
        channels, segments, read, triggers=lambda: _read_markers(table, rate_hz, segments)
    )


def is_signal_table(path: Path) -> bool:
    """Return whether the top of a file has a header like a recording's, and then many rows."""
    with path.open("rb") as file:
        top = file.read(2**17)
    try:
        return parse_table(top, _is_header, "").body.count("\n") >= _MIN_SAMPLES
    except EegloomError:
        return False


def _is_header(cells: list[str]) -> bool:
    """Return whether a line names a time column, or channels in at least half of its cells."""
    labels = [_split_label_and_unit(cell)[0] for cell in cells if cell]
    # A title such as "Time,14:05" has a value in it, and a header has names only.
    if not labels or any(re.fullmatch(r"[\d\s.,:/+-]{4,}", label) for label in labels):
        return False
    if len(labels) > 1 and any(map(_TIME.fullmatch, cells)):
        return True
    channels = [
        label
        for label in labels
        if electrode(standard_name(label).split("-")[0]) or _NUMBERED.fullmatch(label)
    ]
    return len(channels) >= len(labels) / 2


def _split_label_and_unit(name: str) -> tuple[str, str]:
    """Split a column's name such as "Cz (mV)". Without a unit, it is in microvolts."""
    match = _WITH_UNIT.fullmatch(name)
    return (match[1], match[2]) if match and microvolts_per(match[2]) else (name, "uV")


def _find_column(table: Table, pattern: re.Pattern[str]) -> int | None:
    return next((n for n, name in enumerate(table.header) if pattern.fullmatch(name)), None)


def _find_eeg(labels: list[str], options: ReadingOptions) -> tuple[int, ...]:
    """Return the indices of the labels that look like EEG, or that preprocess.rename names."""
    renamed = {label.lower() for label in options.rename}
    names = {row: label for row, label in enumerate(labels) if label.lower() in renamed}
    return choose_montage(labels, names).rows


def _read_stated_rate(table: Table) -> float | None:
    match = _STATED_RATE.search(table.preamble)
    return float(match[1]) if match else None


def _read_seconds(times: Array, name: str) -> Array | None:
    """Return a time column in seconds, or None if it has no unit and counts by ones.

    Such a column could count samples as well as milliseconds.
    """
    if unit := re.search(r"[ _(\[](m?s)(ec)?\W?$", name, re.I):
        return convert_to_seconds(times, per_second=1000 if unit[1].lower() == "ms" else 1)
    if np.mean(np.diff(times) == 1) > 0.9 and "ms" not in name.lower():
        return None
    return convert_to_seconds(times)


def _read_markers(table: Table, rate_hz: float, segments: list[Segment]) -> list[Event]:
    """Return an event wherever a marker column changes to a value that is neither 0 nor empty."""
    rows = [cells for _, cells in table.rows()]
    events = []
    for column, name in enumerate(table.header):
        if not TRIGGER_LABEL.search(name):
            continue
        previous_code = ""
        for sample, cells in enumerate(rows):
            cell = cells[column] if column < len(cells) else ""
            code = re.sub(r"(?<=\d)[.,]0*$", "", cell)  # 2.0 is the code 2.
            if code != previous_code and code.lower() not in (*_MISSING, "0", "nan"):
                events.append(Event(clock_time(sample / rate_hz, segments), (code,)))
            previous_code = code
    return events


def _parse_columns(table: Table, columns: list[int], time_column: int | None) -> Array:
    """Return the numbers in `columns` as (column, row), with NaN for empty cells."""
    body = table.body if table.delimiter == "," else table.body.replace(",", ".")
    delimiters_if_regular = body.count("\n") * (len(table.header) - 1)
    if delimiters_if_regular > 0 and body.count(table.delimiter) == delimiters_if_regular:
        try:
            text = io.BytesIO(body.encode())
            return np.loadtxt(
                text, delimiter=table.delimiter, usecols=columns, ndmin=2, comments=None
            ).T
        except ValueError:
            pass  # The slow path copes with empty cells, and names the line that is at fault.
    rows = [_parse_row(table, columns, time_column, line, cells) for line, cells in table.rows()]
    return np.array(rows, dtype=float).reshape(-1, len(columns)).T


def _parse_row(
    table: Table, columns: list[int], time_column: int | None, line: int, cells: list[str]
) -> list[float]:
    if len(cells) <= max(columns) or any(cells[len(table.header) :]):
        raise EegloomError(
            f"line {line} has {len(cells)} cells, but the header has {len(table.header)}. "
            "Correct or remove that line"
        )
    values = []
    for column in columns:
        try:
            values.append(_parse_cell(cells[column], is_time=column == time_column))
        except ValueError:
            raise EegloomError(
                f"line {line} has {cells[column]!r:.40} under {table.header[column]}, which is not "
                "a number. Correct or remove that line"
            ) from None
    return values


def _parse_cell(cell: str, *, is_time: bool) -> float:
    """Return a cell's number. A date or a time of day in the time column becomes seconds."""
    if is_time and ":" in cell:
        moment = datetime.fromisoformat(cell if "-" in cell else f"2000-01-01 {cell}")
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    if cell.lower() in _MISSING:
        return np.nan
    return float(cell.replace("\N{MINUS SIGN}", "-").replace(",", "."))
