"""Writing what arrives as XDF. Each arrival is a whole chunk, so a killed run loses none."""

import struct
from typing import BinaryIO
from xml.sax.saxutils import escape

import numpy as np

from eegloom.model.live.source import Arrival, Description

_FILE_HEADER, _STREAM_HEADER, _SAMPLES, _CLOCK_OFFSET = 1, 2, 3, 4
_EEG, _MARKERS = struct.pack("<I", 1), struct.pack("<I", 2)
_TIMESTAMP_BYTES = 8


class XdfWriter:
    def __init__(self, file: BinaryIO, description: Description) -> None:
        self._file, count = file, len(description.channels)
        self._row = np.dtype([("size", "u1"), ("time_s", "<f8"), ("microvolts", "<f4", (count,))])
        channels = "".join(
            f"<channel><label>{escape(label)}</label><unit>microvolts</unit></channel>"
            for label in description.channels
        )
        file.write(b"XDF:")
        self._write(_FILE_HEADER, b"<info><version>1.0</version></info>")
        for stream, kind, size, rate_hz, number_format, described in (
            (_EEG, "EEG", count, description.rate_hz, "float32", channels),
            (_MARKERS, "Markers", 1, 0, "string", ""),
        ):
            header = (
                f"<info><name>{kind}</name><type>{kind}</type><channel_count>{size}</channel_count>"
                f"<nominal_srate>{rate_hz}</nominal_srate><channel_format>{number_format}"
                f"</channel_format><desc><channels>{described}</channels></desc></info>"
            )
            self._write(_STREAM_HEADER, stream + header.encode())
            self._write(_CLOCK_OFFSET, stream + struct.pack("<dd", 0, 0))  # One clock serves both.

    def add(self, arrival: Arrival) -> None:
        if len(arrival.times_s):
            rows = np.zeros(len(arrival.times_s), self._row)
            rows["size"], rows["time_s"] = _TIMESTAMP_BYTES, arrival.times_s
            rows["microvolts"] = arrival.microvolts.T
            self._write(_SAMPLES, _EEG + _count(len(rows)) + rows.tobytes())
        for time_s, code in arrival.markers:
            stamp, text = struct.pack("<Bd", _TIMESTAMP_BYTES, time_s), code.encode()
            self._write(_SAMPLES, _MARKERS + _count(1) + stamp + _count(len(text)) + text)

    def _write(self, tag: int, content: bytes) -> None:
        self._file.write(_count(len(content) + 2) + struct.pack("<H", tag) + content)
        self._file.flush()


def _count(number: int) -> bytes:
    """XDF puts before a number how many bytes it takes."""
    return struct.pack("<BI", 4, number)
