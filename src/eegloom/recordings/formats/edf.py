"""EDF, BDF and their plus variants, read in blocks.

edfio loads a BDF whole and does not tell when each record of an EDF+D begins, and MNE runs across
its gaps. The patient's field is never read.
"""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np

from eegloom.core.arrays import Array
from eegloom.core.errors import EegloomError
from eegloom.core.text import decode_text
from eegloom.recordings.events import BOUNDARY
from eegloom.recordings.options import ReadingOptions
from eegloom.recordings.source import NOT_CALIBRATED, Channel, Event, Segment, Source, check_size
from eegloom.recordings.triggers import channel_triggers, clock_time, find_steps

SIMULATOR_MARK = "eegloom-simulated"

# Where the fields that are read lie in the first 256 bytes.
_RECORDING_FIELD = slice(88, 168)
_START_FIELD = slice(168, 184)
_VARIANT_FIELD = slice(192, 197)
_RECORD_COUNT_FIELD = slice(236, 244)
_RECORD_DURATION_FIELD = slice(244, 252)
_SIGNAL_COUNT_FIELD = slice(252, 256)
# The rest of the header has each of these fields once for every signal, with these sizes.
_SIGNAL_FIELD_BYTES = {
    "label": 16,
    "transducer": 80,
    "unit": 8,
    "low": 8,
    "high": 8,
    "digital_low": 8,
    "digital_high": 8,
    "filters": 80,
    "samples": 8,
}
_BLOCK_BYTES = 2**25
_MAX_RECORD_BYTES = 2**29
_ANNOTATION = re.compile(rb"([+-][\d.]+)(?:\x15([\d.]+))?\x14([^\x00]*)\x00")
# Some recorders leave out the null byte between a record's time and the annotations after it.
_NEXT_ANNOTATION = rb"(?=[+-][\d.]+(?:\x15[\d.]+)?\x14[^\x00])"
_RUN_TOGETHER = re.compile(rb"[+-][\d.]+\x14\x14" + _NEXT_ANNOTATION)
# BioSemi's Status channel has the triggers in its lower bits, and the amplifier's state above.
_TRIGGER_BITS = 0xFFFF
_NEW_EPOCH_BIT = 1 << 16


@dataclass(frozen=True)
class _Records:
    """The file after its header: data records that hold a few samples of each signal in turn."""

    path: Path
    header_bytes: int
    count: int
    sample_bytes: int
    """The size of a sample, which is 2 bytes in EDF and 3 in BDF."""
    edges: Array
    """The sample within a record at which each signal begins, and at which the last one ends."""

    def read_blocks(self, first: int, stop: int) -> Iterator[Array]:
        """Yield the records from `first` to `stop` as (record, byte), in blocks of bounded size."""
        record_bytes = int(self.edges[-1]) * self.sample_bytes
        records_per_block = max(1, _BLOCK_BYTES // record_bytes)
        for record in range(first, stop, records_per_block):
            size = min(records_per_block, stop - record) * record_bytes
            offset = self.header_bytes + record * record_bytes
            yield np.fromfile(self.path, np.uint8, size, offset=offset).reshape(-1, record_bytes)

    def bytes_of(self, block: Array, signal: int) -> Array:
        """Return one signal's share of a block, as (record, byte)."""
        start, stop = self.edges[signal : signal + 2] * self.sample_bytes
        return block[:, start:stop]

    def read_digital(self, signals: Sequence[int], start: int, stop: int) -> Array:
        """Return the stored integers as (signal, sample) float32, which holds 24 bits exactly."""
        per_record = int(np.diff(self.edges)[signals[0]])
        first_record, stop_record = start // per_record, math.ceil(stop / per_record)
        values = np.empty((len(signals), stop_record - first_record, per_record), np.float32)
        done = 0
        for block in self.read_blocks(first_record, stop_record):
            for row, signal in enumerate(signals):
                values[row, done : done + len(block)] = self._decode(self.bytes_of(block, signal))
            done += len(block)
        skipped = first_record * per_record
        return values.reshape(len(signals), -1)[:, start - skipped : stop - skipped]

    def _decode(self, content: Array) -> Array:
        """Turn (record, byte) into (record, sample) of signed little-endian integers."""
        if self.sample_bytes == 2:
            return content.view("<i2")
        low, middle, high = content[:, 0::3], content[:, 1::3], content[:, 2::3]
        return np.asarray(high.view("i1").astype("i4") << 16 | middle.astype("i4") << 8 | low)


@dataclass(frozen=True)
class _Header:
    fixed: bytes
    """The first 256 bytes."""
    fields: dict[str, list[bytes]]
    """Each of the other fields, for every signal."""
    labels: list[str]

    @classmethod
    def read(cls, path: Path) -> "_Header":
        with path.open("rb") as file:
            fixed = file.read(256)
            signal_count = int(fixed[_SIGNAL_COUNT_FIELD])
            check_size(signal_count, 0)
            fields = {
                name: [file.read(size) for _ in range(signal_count)]
                for name, size in _SIGNAL_FIELD_BYTES.items()
            }
        return cls(fixed, fields, list(map(_parse_text, fields["label"])))

    @property
    def text_signals(self) -> list[int]:
        return [n for n, label in enumerate(self.labels) if label.endswith("DF Annotations")]

    @property
    def started(self) -> datetime | None:
        """When the file begins. Exactly midnight is what writers put when they do not know."""
        try:
            started = datetime.strptime(_parse_text(self.fixed[_START_FIELD]), "%d.%m.%y%H.%M.%S")
        except ValueError:
            return None
        return started if started.time() != datetime.min.time() else None


def read_edf(path: Path, options: ReadingOptions) -> Source:
    with _refuse_invalid(path):
        return _parse_file(path, options)


def read_annotation_file(path: Path) -> tuple[list[Event], datetime | None]:
    """Return a file's annotations, and the time from which their onsets count if it is known."""
    with _refuse_invalid(path):
        header = _Header.read(path)
        _, events = _read_annotations(_locate_records(path, header), header.text_signals)
    return events, header.started


def holds_only_annotations(path: Path) -> bool:
    """Return whether a file is a valid EDF with no channel, as a hypnogram is."""
    try:
        header = _Header.read(path)
    except (EegloomError, OSError, ValueError):
        return False
    return len(header.text_signals) == len(header.labels)


@contextmanager
def _refuse_invalid(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, OverflowError) as error:  # Its text may quote a field that names someone.
        kind = path.suffix[1:].upper()
        raise EegloomError(f"it is not a valid {kind} file. Export it again") from error


def _parse_file(path: Path, options: ReadingOptions) -> Source:
    header = _Header.read(path)
    # Each signal is either text or a channel. `signals` has the signal of each channel.
    signals = [n for n in range(len(header.labels)) if n not in header.text_signals]
    record_s = _parse_number(header.fixed[_RECORD_DURATION_FIELD])
    if not signals or record_s <= 0:
        raise EegloomError(
            "it holds annotations and no samples. Name it in the events column of its recording's "
            "row in recordings.csv"
        )
    check_size(len(signals), max(int(header.fixed[_RECORD_COUNT_FIELD]), 0) * record_s)
    records = _locate_records(path, header)
    check_size(len(signals), records.count * record_s)
    gains, offsets, is_calibrated = _parse_calibration(header.fields)
    channels = [
        Channel(
            label=header.labels[signal],
            unit=_parse_text(header.fields["unit"][signal]),
            rate_hz=int(header.fields["samples"][signal]) / record_s,
            unusable="" if is_calibrated[signal] else NOT_CALIBRATED,
        )
        for signal in signals
    ]

    onsets_s, annotations = _read_annotations(records, header.text_signals)
    if onsets_s.size:  # The first record may begin a fraction of a second after the header's time.
        annotations = [
            replace(event, onset_s=event.onset_s - float(onsets_s[0])) for event in annotations
        ]
    has_gaps = header.fixed[_VARIANT_FIELD].endswith(b"+D") and len(onsets_s) == records.count
    onsets_s = onsets_s - onsets_s[0] if has_gaps else np.arange(records.count) * record_s
    segments = _join_records(onsets_s, record_s)

    def read_digital(rows: Sequence[int], start: int, stop: int) -> Array:
        return records.read_digital([signals[row] for row in rows], start, stop)

    def read(rows: Sequence[int], start: int, stop: int) -> Array:
        chosen = [signals[row] for row in rows]
        values = read_digital(rows, start, stop)
        values *= gains[chosen, None].astype(np.float32)
        values += offsets[chosen, None].astype(np.float32)
        return values

    def read_codes(rows: Sequence[int], start: int, stop: int) -> Array:
        """A BDF's status is a pattern of bits, whatever its calibration says."""
        return (read_digital if records.sample_bytes == 3 else read)(rows, start, stop)

    for row, channel in enumerate(channels):
        if channel.label == "Status" and records.sample_bytes == 3:
            annotations += _find_pauses(partial(read_digital, [row]), channel.rate_hz, segments)
    triggers = channel_triggers(
        channels, read_codes, segments, options.events_column, _TRIGGER_BITS
    )
    simulated = SIMULATOR_MARK.encode() in header.fixed[_RECORDING_FIELD]
    return Source(
        channels, segments, read, annotations, triggers, started=header.started, simulated=simulated
    )


def _find_pauses(
    read_status: Callable[[int, int], Array], rate_hz: float, segments: list[Segment]
) -> list[Event]:
    """Return a boundary wherever BioSemi's recorder went on after a pause."""
    return [
        Event(clock_time(sample / rate_hz, segments), (BOUNDARY,))
        for sample, level in find_steps(read_status, rate_hz, segments, _NEW_EPOCH_BIT)
        if level and sample
    ]


def _locate_records(path: Path, header: _Header) -> _Records:
    """Work out the layout of the data records, and check that the file holds them all."""
    stated_records = int(header.fixed[_RECORD_COUNT_FIELD])
    samples_per_record = [int(field) for field in header.fields["samples"]]
    if min(samples_per_record) < 1:
        raise EegloomError("one of its signals has no samples. Export it again")
    header_bytes = 256 * (len(samples_per_record) + 1)
    sample_bytes = 3 if header.fixed[0] == 0xFF else 2
    record_bytes = sum(samples_per_record) * sample_bytes
    if record_bytes > _MAX_RECORD_BYTES:
        raise EegloomError(
            f"it claims records of {record_bytes} bytes, but the limit is {_MAX_RECORD_BYTES}"
        )
    stored_records = max(0, path.stat().st_size - header_bytes) // record_bytes
    if not stored_records or stored_records < stated_records:
        raise EegloomError(
            f"its header promises {stated_records} data records, but it holds {stored_records}. "
            "It may be truncated: copy it again"
        )
    # A recorder that was interrupted leaves the count at -1 or 0.
    count = stated_records if stated_records > 0 else stored_records
    return _Records(path, header_bytes, count, sample_bytes, np.cumsum([0, *samples_per_record]))


def _parse_calibration(fields: dict[str, list[bytes]]) -> tuple[Array, Array, Array]:
    """Return each signal's gain and offset from digital to physical values, and if it has any."""
    low, high, digital_low, digital_high = (
        np.array([_parse_number(field) for field in fields[name]])
        for name in ("low", "high", "digital_low", "digital_high")
    )
    is_calibrated = (low != high) & (digital_low != digital_high)
    gains = (high - low) / np.where(is_calibrated, digital_high - digital_low, 1)
    return gains, low - gains * digital_low, is_calibrated


def _read_annotations(records: _Records, signals: list[int]) -> tuple[Array, list[Event]]:
    """Return each record's onset and the events, in seconds from the header's start time."""
    if not signals:
        return np.empty(0), []
    onsets_s, entries = [], []
    for block in records.read_blocks(0, records.count):
        for signal in signals:
            for content in records.bytes_of(block, signal):
                in_record = _ANNOTATION.findall(_separate_annotations(content.tobytes()))
                if in_record and signal == signals[0]:  # The first entry tells the record's time.
                    onsets_s.append(float(in_record[0][0]))
                entries += [entry for entry in in_record if entry[2].strip(b"\x14")]
    events = [
        Event(float(onset), (_parse_text(name),), float(duration or 0))
        for onset, duration, names in entries
        for name in names.split(b"\x14")
        if name
    ]
    return np.array(onsets_s), events


def _separate_annotations(record: bytes) -> bytes:
    if not _RUN_TOGETHER.match(record):
        return record
    return re.sub(rb"(?<=\x14)" + _NEXT_ANNOTATION, b"\x00", record)


def _join_records(onsets_s: Array, record_s: float) -> list[Segment]:
    """Join records that follow each other without a gap into segments."""
    gaps_s = np.diff(onsets_s) - record_s
    if (gaps_s < -1e-3).any():
        raise EegloomError(f"its data record {np.argmax(gaps_s < -1e-3) + 2} goes back in time")
    edges = [0, *(np.flatnonzero(gaps_s > 1e-3) + 1).tolist(), len(onsets_s)]
    return [
        Segment(float(onsets_s[first]), (stop - first) * record_s, first * record_s)
        for first, stop in pairwise(edges)
    ]


def _parse_number(field: bytes) -> float:
    number = float(field.strip(b" \x00").replace(b",", b"."))
    if not np.isfinite(number):
        raise ValueError
    return number


def _parse_text(field: bytes) -> str:
    return decode_text(field.strip(b" \x00"))
