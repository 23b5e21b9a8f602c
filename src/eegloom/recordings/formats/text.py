"""Delimited text with a column for each channel: Muse, OpenBCI, and plain tables."""

import io
import re
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from eegloom.core.arrays import Array
from eegloom.core.errors import EegloomError
from eegloom.recordings.channels import choose_montage, electrode, standard_name
from eegloom.recordings.events import TRIGGER_LABEL, clock_time
from eegloom.recordings.formats.clock import fit_clock, in_seconds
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
    named = [_label_and_unit(name) for name in table.header]
    time, counter = (
        next((n for n, name in enumerate(table.header) if kind.fullmatch(name)), None)
        for kind in (_TIME, _COUNTER)
    )
    columns = [n for n, (label, _) in enumerate(named) if label and n not in (time, counter)]
    # Other columns may hold any text, so only those that could be EEG are parsed.
    renamed = {name.lower() for name in options.rename}
    labels = [named[n][0] for n in columns]
    forced = {row: label for row, label in enumerate(labels) if label.lower() in renamed}
    eeg = [columns[row] for row in choose_montage(labels, forced).rows]
    wanted = [*eeg, *(n for n in (time, counter) if n is not None)]
    numbers = dict(zip(wanted, _numbers(table, wanted, time), strict=True))
    if (samples := len(numbers[eeg[0]])) < _MIN_SAMPLES:
        raise EegloomError(f"it has only {samples} samples")

    stated = _STATED_RATE.search(table.preamble)
    rate_hz = options.file_rate_hz or (float(stated[1]) if stated else None)
    seconds = None if time is None else _seconds(numbers[time], table.header[time])
    if seconds is None and not rate_hz:
        raise EegloomError("no column tells its time in seconds. Set preprocess.file_rate_hz")
    rate_hz, segments = fit_clock(
        samples, seconds, None if counter is None else numbers[counter], rate_hz
    )
    return Source(
        channels=[
            Channel(*named[n], rate_hz, "" if n in eeg else "not a known electrode")
            for n in columns
        ],
        segments=segments,
        read=lambda rows, start, stop: np.stack([numbers[columns[r]][start:stop] for r in rows]),
        triggers=lambda: _markers(table, rate_hz, segments),
    )


def is_signal_table(path: Path) -> bool:
    """A glance at the top: a header like a recording's, and then many rows."""
    with path.open("rb") as file:
        top = file.read(2**17)
    try:
        return parse_table(top, _is_header, "").body.count("\n") >= _MIN_SAMPLES
    except EegloomError:
        return False


def _is_header(cells: list[str]) -> bool:
    labels = [_label_and_unit(cell)[0] for cell in cells if cell]
    channels = [
        x for x in labels if electrode(standard_name(x).split("-")[0]) or _NUMBERED.fullmatch(x)
    ]
    timed = len(labels) > 1 and any(map(_TIME.fullmatch, cells))
    # A title such as "Time,14:05" has a value in it, and a header has names only.
    names_only = not any(re.fullmatch(r"[\d\s.,:/+-]{4,}", label) for label in labels)
    return names_only and (timed or 2 * len(channels) >= len(labels) > 0)


def _label_and_unit(name: str) -> tuple[str, str]:
    match = _WITH_UNIT.fullmatch(name)
    return (match[1], match[2]) if match and microvolts_per(match[2]) else (name, "uV")


def _seconds(times: Array, name: str) -> Array | None:
    """None for a column that counts by ones, which could be samples as well as milliseconds."""
    if unit := re.search(r"[ _(\[](m?s)(ec)?\W?$", name, re.I):
        return in_seconds(times, per_second=1000 if unit[1].lower() == "ms" else 1)
    if np.mean(np.diff(times) == 1) > 0.9 and "ms" not in name.lower():
        return None
    return in_seconds(times)


def _markers(table: Table, rate_hz: float, segments: list[Segment]) -> list[Event]:
    events, rows = [], [cells for _, cells in table.rows()]
    for column in (n for n, name in enumerate(table.header) if TRIGGER_LABEL.search(name)):
        before = ""
        for sample, cells in enumerate(rows):
            code = re.sub(r"(?<=\d)[.,]0*$", "", "".join(cells[column : column + 1]))
            if code != before and code.lower() not in (*_MISSING, "0", "nan"):
                events.append(Event(clock_time(sample / rate_hz, segments), (code,)))
            before = code
    return events


def _numbers(table: Table, columns: list[int], time: int | None) -> Array:
    """Return (column, row), with NaN for empty cells."""
    body = table.body if table.delimiter == "," else table.body.replace(",", ".")
    if body.count(table.delimiter) == body.count("\n") * (len(table.header) - 1) > 0:
        try:
            text = io.BytesIO(body.encode())
            return np.loadtxt(
                text, delimiter=table.delimiter, usecols=columns, ndmin=2, comments=None
            ).T
        except ValueError:
            pass  # The slow path copes with empty cells, and names the line that is at fault.
    rows = [_row(table, columns, time, line, cells) for line, cells in table.rows()]
    return np.array(rows, dtype=float).reshape(-1, len(columns)).T


def _row(
    table: Table, columns: list[int], time: int | None, line: int, cells: list[str]
) -> list[float]:
    if len(cells) <= max(columns) or any(cells[len(table.header) :]):
        raise EegloomError(
            f"line {line} has {len(cells)} cells, but the header has {len(table.header)}. "
            "Correct or remove that line"
        )
    values = []
    for column in columns:
        try:
            values.append(_number(cells[column], is_time=column == time))
        except ValueError:
            raise EegloomError(
                f"line {line} has {cells[column]!r:.40} under {table.header[column]}, which is not "
                "a number. Correct or remove that line"
            ) from None
    return values


def _number(cell: str, *, is_time: bool) -> float:
    if is_time and ":" in cell:
        moment = datetime.fromisoformat(cell if "-" in cell else f"2000-01-01 {cell}")
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    digits = cell.replace("\N{MINUS SIGN}", "-").replace(",", ".")
    return np.nan if cell.lower() in _MISSING else float(digits)
