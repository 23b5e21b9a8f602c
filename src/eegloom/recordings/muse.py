"""CSV files as muse-lsl writes them: a column of seconds, then channels in microvolts."""

import io
from itertools import pairwise
from pathlib import Path

import numpy as np

from eegloom.core.arrays import Array
from eegloom.core.errors import EegloomError
from eegloom.recordings.channels import choose_montage
from eegloom.recordings.recording import Recording, Segment
from eegloom.recordings.table import Table, read_table
from eegloom.recordings.units import Unit, microvolts_per

_TIME_COLUMNS = ("timestamps", "timestamp")
_MISSING = {"", "na", "n/a", "#n/a", "null"}
_GAP_S = 0.1
_CLOCK_BLOCK = 256


def read_muse(path: Path, unit: Unit | None) -> Recording:
    table = read_table(path, marked_by=_TIME_COLUMNS)
    is_time = [name.lower() in _TIME_COLUMNS for name in table.header]
    others = [column for column, name in enumerate(table.header) if name and not is_time[column]]
    montage = choose_montage([table.header[column] for column in others])
    numbers = _numbers(table, [is_time.index(True), *(others[row] for row in montage.rows)])
    seconds, microvolts = numbers[0], numbers[1:] * microvolts_per(unit or "uV")
    if len(seconds) < 2 * _CLOCK_BLOCK:
        raise EegloomError(f"it has only {len(seconds)} samples, too few to find its rate")
    if not np.isfinite(seconds).all():
        raise EegloomError(f"sample {np.argmin(np.isfinite(seconds)) + 1} has no timestamp")
    rate_hz, stretches = fit_clock(seconds - seconds[0])
    segments = [Segment(start_s, microvolts[:, span]) for start_s, span in stretches]
    return Recording(rate_hz, montage, segments)


def fit_clock(seconds: Array) -> tuple[float, list[tuple[float, slice]]]:
    """Return the rate, and each gapless stretch's start and samples.

    Wireless timestamps jitter, repeat and step back, so only a lasting offset is a gap.
    """
    period_s = np.median(seconds[_CLOCK_BLOCK:] - seconds[:-_CLOCK_BLOCK]) / _CLOCK_BLOCK
    if period_s <= 0:
        raise EegloomError("its timestamps do not increase")
    offset_s = seconds - np.arange(len(seconds)) * period_s
    edges = [0]
    for jump in np.flatnonzero(np.abs(np.diff(offset_s)) > _GAP_S) + 1:
        before = np.median(offset_s[max(edges[-1], jump - _CLOCK_BLOCK) : jump])
        after = np.median(offset_s[jump : jump + _CLOCK_BLOCK])
        if abs(after - before) > _GAP_S and abs(offset_s[jump] - after) < _GAP_S:
            if after < before:
                raise EegloomError(
                    f"its clock goes back {before - after:.2f} s at sample {jump + 1}. "
                    "Sort its rows by time, or split the file there"
                )
            edges.append(int(jump))
    spans = [slice(*pair) for pair in pairwise([*edges, len(seconds)])]
    longest = seconds[max(spans, key=lambda span: span.stop - span.start)]
    rate_hz = round(1 / float(np.polyfit(np.arange(len(longest)), longest, 1)[0]), 2)
    starts_s = [
        float(np.median(seconds[span] - np.arange(span.stop - span.start) / rate_hz))
        for span in spans
    ]
    return rate_hz, [(s - starts_s[0], span) for s, span in zip(starts_s, spans, strict=True)]


def _numbers(table: Table, columns: list[int]) -> Array:
    """Return (column, row), with NaN for empty cells."""
    body = table.body if table.delimiter == "," else table.body.replace(",", ".")
    if body.count(table.delimiter) == body.count("\n") * (len(table.header) - 1) > 0:
        try:
            text = io.StringIO(body)
            return np.loadtxt(text, delimiter=table.delimiter, usecols=columns, ndmin=2).T
        except ValueError:
            pass  # The slow path copes with empty cells, and names the line that is at fault.
    rows = [_row(table, columns, line, cells) for line, cells in table.rows()]
    return np.array(rows, dtype=float).reshape(-1, len(columns)).T


def _row(table: Table, columns: list[int], line: int, cells: list[str]) -> list[float]:
    if len(cells) <= max(columns) or any(cells[len(table.header) :]):
        raise EegloomError(
            f"line {line} has {len(cells)} cells, but the header has {len(table.header)}. "
            "Correct or remove that line"
        )
    values = []
    for column in columns:
        cell = cells[column]
        try:
            values.append(np.nan if cell.lower() in _MISSING else float(cell.replace(",", ".")))
        except ValueError:
            raise EegloomError(
                f"line {line} has {cell!r} under {table.header[column]}, which is not a number. "
                "Correct or remove that line"
            ) from None
    return values
