"""Every other format, by way of MNE: BrainVision, FIF, GDF, EEGLAB, CNT, EGI, Nicolet and more."""

import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import mne
import numpy as np

from eegloom.core.arrays import Array
from eegloom.core.errors import EegloomError, suggest_spelling
from eegloom.recordings.events import trigger_events
from eegloom.recordings.formats import MNE_READERS
from eegloom.recordings.options import ReadingOptions
from eegloom.recordings.source import Channel, Event, Segment, Source, check_size
from eegloom.recordings.units import microvolts_per

_NEEDED_OPTIONS: dict[str, dict[str, Any]] = {"nicolet": {"ch_type": "eeg"}}
# MNE's `verbose` sets a global level while it reads.
_ONE_AT_A_TIME = threading.Lock()


def read_with_mne(path: Path, options: ReadingOptions) -> Source:
    ending = next((e for e in MNE_READERS if path.name.lower().endswith(e)), "")
    name = options.reader or MNE_READERS.get(ending)
    known = [r.removeprefix("read_raw_") for r in dir(mne.io) if r.startswith("read_raw_")]
    if name and name not in known:
        raise EegloomError(
            f"preprocess.reader is '{name}'. {suggest_spelling(name, known).rstrip('.')}"
        )
    if name == "nihon" and path.with_suffix(".vhdr").exists():
        raise EegloomError(f"it holds the samples of {path.stem}.vhdr. Name that file instead")
    if name == "fif" and re.search(r"[-_]eve\.fif$", path.name):
        raise EegloomError("it holds events and no EEG. It is found beside its recording")
    arguments = _NEEDED_OPTIONS.get(name or "", {}) | options.reader_options
    with _ONE_AT_A_TIME, _explained(name or "MNE"), mne.use_log_level("error"):
        opened = _open(path, name, arguments)
    # FIF stores volts, and most other formats microvolts.
    return from_mne(opened, stored_unit="V" if name == "fif" else "uV")


def _open(path: Path, name: str | None, arguments: dict[str, Any]) -> Any:
    if name == "fif" and re.search(r"[-_]epo\.fif(\.gz)?$", path.name):
        return mne.read_epochs(path, **arguments)
    try:
        return getattr(mne.io, f"read_raw_{name}" if name else "read_raw")(path, **arguments)
    except TypeError as error:
        if name == "eeglab" and "number of trials" in str(error):
            return mne.read_epochs_eeglab(path, **arguments)
        raise


def from_mne(opened: Any, stored_unit: str = "V") -> Source:
    """Wrap a Raw, or Epochs laid end to end with a gap between each two."""
    info, stated = opened.info, getattr(opened, "_orig_units", None) or {}
    rate_hz, channels = float(info["sfreq"]), []
    for label, kind in zip(info["ch_names"], opened.get_channel_types(), strict=True):
        unit = stated[label] if microvolts_per(stated.get(label, "")) else stored_unit
        why = "marked bad" if label in info["bads"] else "" if kind == "eeg" else f"typed {kind}"
        channels.append(Channel(label, unit, rate_hz, why))
    per_volt = np.array([1e6 / (microvolts_per(channel.unit) or 1) for channel in channels])
    mains_hz = info["line_freq"]

    if isinstance(opened, mne.BaseEpochs):
        volts, length_s = np.hstack(list(opened.get_data())), len(opened.times) / rate_hz
        segments = [Segment(n * length_s, length_s, n * length_s) for n in range(len(opened))]
        names = {number: name for name, number in opened.event_id.items()}
        events = [
            Event(segment.start_s - opened.tmin, (names[number], str(number)))
            for segment, number in zip(segments, opened.events[:, 2], strict=True)
        ]
        stored = volts * per_volt[:, None]
        return Source(
            channels, segments, lambda r, a, b: stored[list(r), a:b], events, mains_hz=mains_hz
        )

    check_size(len(channels), opened.n_times / rate_hz)
    segments = [Segment(0.0, opened.n_times / rate_hz, 0.0)]

    def as_given(rows: Sequence[int], start: int, stop: int) -> Array:
        with _explained("MNE"):
            return np.asarray(opened.get_data(list(rows), start, stop))

    def triggers() -> list[Event]:
        rows = [row for row, kind in enumerate(opened.get_channel_types()) if kind == "stim"]
        # A combined channel, where there is one, repeats the single lines.
        rows = [row for row in rows if channels[row].label in ("STI 014", "STI101")] or rows
        return [
            e for row in rows for e in trigger_events(partial(as_given, [row]), rate_hz, segments)
        ]

    def read(rows: Sequence[int], start: int, stop: int) -> Array:
        return np.asarray(as_given(rows, start, stop) * per_volt[list(rows), None])

    annotations = [
        Event(
            float(entry["onset"] - opened.first_time),
            _codes(str(entry["description"])),
            float(entry["duration"]),
        )
        for entry in opened.annotations
    ]
    return Source(channels, segments, read, annotations, triggers, opened.first_samp, mains_hz)


def _codes(description: str) -> tuple[str, ...]:
    """BrainVision's `Stimulus/S  1` also goes by `S  1`, `S1` and `1`."""
    if match := re.fullmatch(r"Stimulus/(S?\s*(\d+))", description):
        return description, match[1], f"S{match[2]}", match[2]
    return (description,)


@contextmanager
def _explained(reader: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        missing = Path(error.filename).name if error.filename else error
        raise EegloomError(
            f"a file that belongs to it is missing ({missing}). Put it beside it"
        ) from error
    except Exception as error:  # A reader fails in any way at all on a file that is not its kind.
        cause = " ".join(str(error).split()).rstrip(".") or type(error).__name__
        if isinstance(error, ImportError) or "install" in cause.lower():
            raise EegloomError(f"the {reader} reader needs another package: {cause}") from error
        raise EegloomError(
            f"the {reader} reader cannot read it ({cause:.200}). It may be damaged, or need "
            "preprocess.reader or preprocess.reader_options"
        ) from error
