"""EDF, BDF and their plus variants, read in blocks.

edfio loads a BDF whole and does not tell when each record of an EDF+D begins, and MNE runs across
its gaps. The patient's field is never read.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np

from eegloom.core.arrays import Array
from eegloom.core.errors import EegloomError
from eegloom.recordings.events import TRIGGER_LABEL, trigger_events
from eegloom.recordings.source import NOT_CALIBRATED, Channel, Event, Segment, Source, check_size

SIMULATOR_MARK = "eegloom-simulated"

# Where the fields that are read lie in the first 256 bytes.
_RECORDING_FIELD = slice(88, 168)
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


def read_edf(path: Path) -> Source:
    try:
        return _parse_file(path)
    except (ValueError, OverflowError) as error:  # Its text may quote a field that names someone.
        kind = path.suffix[1:].upper()
        raise EegloomError(f"it is not a valid {kind} file. Export it again") from error


def _parse_file(path: Path) -> Source:
    with path.open("rb") as file:
        header = file.read(256)
        stated_records = int(header[_RECORD_COUNT_FIELD])
        signal_count = int(header[_SIGNAL_COUNT_FIELD])
        record_s = _parse_number(header[_RECORD_DURATION_FIELD])
        check_size(signal_count, max(stated_records, 0) * record_s)
        fields = {
            name: [file.read(size) for _ in range(signal_count)]
            for name, size in _SIGNAL_FIELD_BYTES.items()
        }
    samples_per_record = [int(field) for field in fields["samples"]]
    if min(samples_per_record) < 1 or record_s <= 0:
        raise EegloomError("it holds no samples. It may be a file of annotations only")
    records = _locate_records(path, header, stated_records, samples_per_record)
    check_size(signal_count, records.count * record_s)
    gains, offsets, is_calibrated = _parse_calibration(fields)

    # Each signal is either text or a channel. `channel_signals` has the signal of each channel.
    channels, channel_signals, text_signals = [], [], []
    for signal in range(signal_count):
        label, unit = _parse_text(fields["label"][signal]), _parse_text(fields["unit"][signal])
        if label.endswith("DF Annotations"):
            text_signals.append(signal)
        else:
            unusable = "" if is_calibrated[signal] else NOT_CALIBRATED
            channels.append(Channel(label, unit, samples_per_record[signal] / record_s, unusable))
            channel_signals.append(signal)

    onsets_s, annotations = _read_annotations(records, text_signals)
    has_gaps = header[_VARIANT_FIELD].endswith(b"+D") and len(onsets_s) == records.count
    if not has_gaps:
        onsets_s = np.arange(records.count) * record_s
    segments = _join_records(onsets_s, record_s)

    def read(rows: Sequence[int], start: int, stop: int) -> Array:
        signals = [channel_signals[row] for row in rows]
        values = records.read_digital(signals, start, stop)
        values *= gains[signals, None].astype(np.float32)
        values += offsets[signals, None].astype(np.float32)
        return values

    def find_triggers() -> list[Event]:
        events = []
        for row, channel in enumerate(channels):
            if not TRIGGER_LABEL.search(channel.label):
                continue
            if records.sample_bytes == 3:
                read_codes = partial(records.read_digital, [channel_signals[row]])
            else:
                read_codes = partial(read, [row])
            # BioSemi's upper bits are the amplifier's own state.
            events += trigger_events(read_codes, channel.rate_hz, segments, mask=0xFFFF)
        return events

    simulated = SIMULATOR_MARK.encode() in header[_RECORDING_FIELD]
    return Source(channels, segments, read, annotations, find_triggers, simulated=simulated)


def _locate_records(
    path: Path, header: bytes, stated_records: int, samples_per_record: list[int]
) -> _Records:
    """Work out the layout of the data records, and check that the file holds them all."""
    header_bytes = 256 * (len(samples_per_record) + 1)
    sample_bytes = 3 if header[0] == 0xFF else 2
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
    """Return each record's onset and the events, in seconds from the first record's onset."""
    if not signals:
        return np.empty(0), []
    onsets_s, entries = [], []
    for block in records.read_blocks(0, records.count):
        for signal in signals:
            for content in records.bytes_of(block, signal):
                in_record = _ANNOTATION.findall(content.tobytes())
                if in_record and signal == signals[0]:  # The first entry tells the record's time.
                    onsets_s.append(float(in_record[0][0]))
                entries += [entry for entry in in_record if entry[2].strip(b"\x14")]
    start_s = onsets_s[0] if onsets_s else 0
    events = [
        Event(float(onset) - start_s, (_parse_text(name),), float(duration or 0))
        for onset, duration, names in entries
        for name in names.split(b"\x14")
        if name
    ]
    return np.array(onsets_s) - start_s, events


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
    try:
        return field.decode().strip(" \x00")
    except UnicodeDecodeError:
        return field.decode("latin-1").strip(" \x00")
