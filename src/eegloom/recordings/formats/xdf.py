"""Lab Streaming Layer's XDF files: one stream of EEG, and the streams of markers beside it."""

import gzip
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyxdf

from eegloom.core.arrays import Array
from eegloom.core.errors import EegloomError, format_list
from eegloom.recordings.channels import are_standard_labels
from eegloom.recordings.events import plain_code
from eegloom.recordings.formats.clock import convert_to_clock, fit_clock
from eegloom.recordings.formats.dialects import MIN_SAMPLES
from eegloom.recordings.formats.explain import explain_errors
from eegloom.recordings.options import ReadingOptions
from eegloom.recordings.source import Channel, Event, Source, check_size
from eegloom.recordings.triggers import channel_triggers
from eegloom.recordings.units import microvolts_per


@dataclass(frozen=True)
class _Stream:
    name: str
    kind: str
    rate_hz: float
    """The nominal rate, which is 0 for markers."""
    channels: list[dict[str, Any]]
    """The description of each channel, if the stream has any."""
    values: Any
    """The (sample, channel) numbers, or a list of texts for each sample."""
    times_s: Array

    @property
    def is_signal(self) -> bool:
        has_numbers = isinstance(self.values, np.ndarray) and len(self.values) >= MIN_SAMPLES
        return has_numbers and not self.is_markers and bool(self.rate_hz or self.is_eeg)

    @property
    def is_eeg(self) -> bool:
        return self.kind.lower() == "eeg"

    @property
    def is_markers(self) -> bool:
        has_text = not isinstance(self.values, np.ndarray)
        return has_text or self.kind.lower().startswith(("marker", "event", "trig", "stim"))

    def find_markers(self) -> tuple[list[str], Array]:
        """Return the codes and their times. A stream with a rate holds each code for a while."""
        codes = np.array([plain_code(str(sample[0]).strip()) for sample in self.values], str)
        is_event = codes != ""
        if self.rate_hz:
            is_event &= (codes != "0") & (codes != np.append("", codes[:-1]))
        return codes[is_event].tolist(), self.times_s[is_event]


def read_xdf(path: Path, options: ReadingOptions) -> Source:
    open_file = open if path.suffix.lower() == ".xdf" else gzip.open
    with explain_errors("XDF"), open_file(path, "rb") as file:
        # pyxdf's own removal of jitter would also smooth over the gaps of lost samples.
        streams = list(map(_describe, pyxdf.load_xdf(file, dejitter_timestamps=False)[0]))
    eeg = _choose_eeg(streams, options.reader_options.get("stream"))
    seconds = eeg.times_s - eeg.times_s[0]
    check_size(eeg.values.shape[1], float(np.ptp(seconds)))
    stated_hz = options.file_rate_hz or eeg.rate_hz or None
    rate_hz, segments = fit_clock(len(seconds), seconds, None, stated_hz)

    def read(rows: Sequence[int], start: int, stop: int) -> Array:
        return np.asarray(eeg.values[start:stop, list(rows)].T, float)

    marker_streams = [stream for stream in streams if stream.is_markers]
    events = []
    for stream in marker_streams:
        if (options.events_column or stream.name).lower() == stream.name.lower():
            codes, times_s = stream.find_markers()
            onsets_s = convert_to_clock(times_s - eeg.times_s[0], seconds, rate_hz, segments)
            events += [Event(float(at), (code,)) for at, code in zip(onsets_s, codes, strict=True)]
    channels = _list_channels(eeg, rate_hz, options)
    triggers = channel_triggers(channels, read, segments, options.events_column)
    names = [stream.name for stream in marker_streams]
    return Source(channels, segments, read, events, triggers, marker_streams=names)


def _describe(stream: dict[str, Any]) -> _Stream:
    info = stream["info"]
    channels = _field(_field(info, "desc") or {}, "channels") or {}
    return _Stream(
        name=_field(info, "name"),
        kind=_field(info, "type"),
        rate_hz=float(_field(info, "nominal_srate") or 0),
        channels=[channel or {} for channel in channels.get("channel", [])],
        values=stream["time_series"],
        times_s=np.asarray(stream["time_stamps"]),
    )


def _field(element: dict[str, Any], name: str) -> Any:
    """Return an XML element's first child of that name, or "" if it is missing or empty."""
    return (element.get(name) or [""])[0] or ""


def _choose_eeg(streams: list[_Stream], name: object) -> _Stream:
    signals = [stream for stream in streams if stream.is_signal]
    if name is None:
        chosen = [stream for stream in signals if stream.is_eeg] or signals
    else:
        chosen = [stream for stream in signals if stream.name == name]
    if not signals:
        raise EegloomError("it has no stream of samples")
    if len(chosen) != 1:
        raise EegloomError(
            f"its streams are {format_list(stream.name for stream in signals)}. Choose one by "
            f"preprocess.reader_options, as in {{stream: {signals[0].name}}}"
        )
    return chosen[0]


def _list_channels(stream: _Stream, rate_hz: float, options: ReadingOptions) -> list[Channel]:
    count = stream.values.shape[1]
    described = stream.channels if len(stream.channels) == count else [{}] * count
    labels = [_field(channel, "label") or _field(channel, "name") for channel in described]
    has_names = len(options.column_names or ()) == count
    if not all(labels) or (has_names and not are_standard_labels(labels)):
        labels = list(options.column_names or ())
    if len(labels) != count:
        raise EegloomError(
            f"its stream {stream.name} has no names for its {count} channels. Name them in order "
            "by preprocess.column_names"
        )
    channels = []
    for label, channel in zip(labels, described, strict=True):
        unit, kind = _field(channel, "unit"), _field(channel, "type") or "EEG"
        unusable = "" if kind.upper() in ("EEG", "EXG") else f"typed {kind}"
        channels.append(Channel(label, unit if microvolts_per(unit) else "uV", rate_hz, unusable))
    return channels
