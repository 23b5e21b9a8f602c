"""EDF, BDF and their plus variants, read in pieces.

edfio loads a BDF whole and does not tell when each record of an EDF+D begins, and MNE runs across
its gaps. The patient's field is never read.
"""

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
from eegloom.recordings.source import Channel, Event, Segment, Source, check_size

SIMULATOR_MARK = "eegloom-simulated"

_FIELD_BYTES = {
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
_COUNT_UNKNOWN = -1
_PIECE_BYTES = 2**25
_MAX_RECORD_BYTES = 2**29
_ANNOTATION = re.compile(rb"([+-][\d.]+)(?:\x15([\d.]+))?\x14([^\x00]*)\x00")


@dataclass(frozen=True)
class _Records:
    """The file after its header: records that hold a few samples of each signal in turn."""

    path: Path
    start: int
    count: int
    sample_bytes: int
    edges: Array
    """Where each signal begins within a record, in samples."""

    def pieces(self, first: int, stop: int) -> Iterator[Array]:
        """(record, byte), in pieces of bounded size."""
        size = int(self.edges[-1]) * self.sample_bytes
        step = max(1, _PIECE_BYTES // size)
        for at in range(first, stop, step):
            count = (min(at + step, stop) - at) * size
            yield np.fromfile(self.path, np.uint8, count, offset=self.start + at * size).reshape(
                -1, size
            )

    def bytes_of(self, piece: Array, signal: int) -> Array:
        start, stop = self.edges[signal : signal + 2] * self.sample_bytes
        return piece[:, start:stop]

    def digital(self, signals: Sequence[int], start: int, stop: int) -> Array:
        """(signal, sample) as float32, which holds 24 bits exactly."""
        each = int(np.diff(self.edges)[signals[0]])
        first, last = start // each, -(-stop // each)
        values, at = np.empty((len(signals), last - first, each), np.float32), 0
        for piece in self.pieces(first, last):
            for row, signal in enumerate(signals):
                values[row, at : at + len(piece)] = self._integers(self.bytes_of(piece, signal))
            at += len(piece)
        return values.reshape(len(signals), -1)[:, start - first * each : stop - first * each]

    def _integers(self, content: Array) -> Array:
        if self.sample_bytes == 2:
            return content.view("<i2")
        low, middle, high = (content[:, byte::3] for byte in range(3))
        return np.asarray(high.view("i1").astype("i4") << 16 | middle.astype("i4") << 8 | low)


def read_edf(path: Path) -> Source:
    try:
        return _source(path)
    except (ValueError, OverflowError) as error:  # Its text may quote a field that names someone.
        kind = path.suffix[1:].upper()
        raise EegloomError(f"it is not a valid {kind} file. Export it again") from error


def _source(path: Path) -> Source:
    with path.open("rb") as file:
        header = file.read(256)
        promised, signals = int(header[236:244]), int(header[252:])
        record_s = _number(header[244:252])
        check_size(signals, max(promised, 0) * record_s)
        fields = {n: [file.read(size) for _ in range(signals)] for n, size in _FIELD_BYTES.items()}
    labels, units = ([_text(field) for field in fields[name]] for name in ("label", "unit"))
    samples = [int(field) for field in fields["samples"]]
    if min(samples) < 1 or record_s <= 0:
        raise EegloomError("it holds no samples. It may be a file of annotations only")
    records = _records(path, header, promised, samples)
    check_size(signals, records.count * record_s)

    low, high, digital_low, digital_high = (
        np.array([_number(field) for field in fields[name]])
        for name in ("low", "high", "digital_low", "digital_high")
    )
    calibrated = (low != high) & (digital_low != digital_high)
    gains = (high - low) / np.where(calibrated, digital_high - digital_low, 1)
    texts = [n for n, label in enumerate(labels) if label.endswith("DF Annotations")]
    ordinary = [n for n in range(signals) if n not in texts]

    def read(rows: Sequence[int], start: int, stop: int) -> Array:
        chosen = [ordinary[row] for row in rows]
        values = records.digital(chosen, start, stop)
        values *= gains[chosen, None].astype(np.float32)
        values += (low - gains * digital_low)[chosen, None].astype(np.float32)
        return values

    onsets_s, annotations = _annotations(records, texts)
    gapped = header[192:197].endswith(b"+D") and len(onsets_s) == records.count
    segments = _segments(onsets_s if gapped else np.arange(records.count) * record_s, record_s)

    def triggers() -> list[Event]:
        found = []
        for row, n in enumerate(ordinary):
            if TRIGGER_LABEL.search(labels[n]):
                # BioSemi's upper bits are the amplifier's own state.
                values = (
                    partial(records.digital, [n])
                    if records.sample_bytes == 3
                    else partial(read, [row])
                )
                found += trigger_events(values, samples[n] / record_s, segments, mask=0xFFFF)
        return found

    channels = [
        Channel(
            labels[n], units[n], samples[n] / record_s, "" if calibrated[n] else "no calibration"
        )
        for n in ordinary
    ]
    simulated = SIMULATOR_MARK.encode() in header[88:168]
    return Source(channels, segments, read, annotations, triggers, simulated=simulated)


def _records(path: Path, header: bytes, promised: int, samples: list[int]) -> _Records:
    start, sample_bytes = 256 * (len(samples) + 1), 3 if header[0] == 0xFF else 2
    if (size := sum(samples) * sample_bytes) > _MAX_RECORD_BYTES:
        raise EegloomError(
            f"it claims records of {size} bytes, but the limit is {_MAX_RECORD_BYTES}"
        )
    held = max(0, path.stat().st_size - start) // size
    if not held or (promised not in (_COUNT_UNKNOWN, 0) and held < promised):
        raise EegloomError(
            f"its header promises {promised} data records, but it holds {held}. "
            "It may be truncated: copy it again"
        )
    return _Records(
        path, start, promised if promised > 0 else held, sample_bytes, np.cumsum([0, *samples])
    )


def _annotations(records: _Records, texts: list[int]) -> tuple[Array, list[Event]]:
    """Each record's onset, and the events, both from the first record's."""
    onsets_s, found = [], []
    for piece in records.pieces(0, records.count if texts else 0):
        for signal in texts:
            for record in records.bytes_of(piece, signal):
                lists = _ANNOTATION.findall(record.tobytes())
                onsets_s += [float(entry[0]) for entry in lists[:1] if signal == texts[0]]
                found += [
                    (at, span, name)
                    for at, span, names in lists
                    for name in names.split(b"\x14")
                    if name
                ]
    zero = onsets_s[0] if onsets_s else 0
    events = [Event(float(at) - zero, (_text(name),), float(span or 0)) for at, span, name in found]
    return np.array(onsets_s) - zero, events


def _segments(onsets_s: Array, record_s: float) -> list[Segment]:
    gaps_s = np.diff(onsets_s) - record_s
    if (gaps_s < -1e-3).any():
        raise EegloomError(f"its data record {np.argmax(gaps_s < -1e-3) + 2} goes back in time")
    edges = [0, *(np.flatnonzero(gaps_s > 1e-3) + 1).tolist(), len(onsets_s)]
    return [
        Segment(float(onsets_s[a]), (b - a) * record_s, a * record_s) for a, b in pairwise(edges)
    ]


def _number(field: bytes) -> float:
    if not np.isfinite(number := float(field.strip(b" \x00").replace(b",", b"."))):
        raise ValueError
    return number


def _text(field: bytes) -> str:
    try:
        return field.decode().strip(" \x00")
    except UnicodeDecodeError:
        return field.decode("latin-1").strip(" \x00")
