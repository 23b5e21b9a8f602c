"""From a path or an array to a recording."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from eegloom.core.arrays import Array
from eegloom.core.errors import EegloomError
from eegloom.recordings.bids import apply_sidecars
from eegloom.recordings.electrodes.bids_positions import read_bids_positions
from eegloom.recordings.electrodes.channels import Montage, shared_reference
from eegloom.recordings.electrodes.selection import name_channels, select_channels, select_positions
from eegloom.recordings.events.codes import marks_a_gap, remove_gaps
from eegloom.recordings.events.companions import find_events_files
from eegloom.recordings.events.files import read_events
from eegloom.recordings.events.triggers import find_label, find_unused_columns
from eegloom.recordings.formats.arrays import read_array
from eegloom.recordings.formats.bci2000 import read_bci2000
from eegloom.recordings.formats.edf import read_edf
from eegloom.recordings.formats.identify import choose_reader
from eegloom.recordings.formats.micromed import read_micromed
from eegloom.recordings.formats.physionet import read_wfdb
from eegloom.recordings.formats.xdf import read_xdf
from eegloom.recordings.missing import find_dropouts
from eegloom.recordings.options import ReadingOptions
from eegloom.recordings.recording import ChannelGroup, EventSources, Recording
from eegloom.recordings.source import Channel, Event, Source, back_to_back_segments
from eegloom.recordings.units import microvolts_per

# The limit over all channels. The filter holds about a minute of samples in memory.
_MAX_SAMPLES_PER_S = 2_000_000
_BUILT_IN_READERS = {
    "edf_or_bdf": read_edf,
    "array": read_array,
    "wfdb": read_wfdb,
    "micromed": read_micromed,
    "xdf": read_xdf,
    "bci2k": read_bci2000,
}
_DEFAULT_OPTIONS = ReadingOptions()


def read_recording(
    path: Path, options: ReadingOptions = _DEFAULT_OPTIONS, events: Path | None = None
) -> Recording:
    """Read a file with its companion files. `events` replaces any events file beside it.

    An error's message is worded to follow the file's name, as in "x.edf: it is empty".
    """
    try:
        source = _open(path, options)
        file_events: list[Event] = []
        if events_file := events or next(find_events_files(path), None):
            file_events, unused_columns = read_events(events_file, source, options)
            source = replace(source, unused_columns=[*unused_columns, *source.unused_columns])
        source = apply_sidecars(path, source)
        bids_positions = read_bids_positions(path)
        recording = assemble(source, options, file_events)
    except OSError as error:
        raise EegloomError(f"it cannot be read ({error.strerror})") from error
    positions = select_positions(bids_positions, recording.montage, source.channels)
    return replace(recording, positions=positions or recording.positions)


def from_array(
    microvolts: Array,
    rate_hz: float,
    labels: Sequence[str],
    options: ReadingOptions = _DEFAULT_OPTIONS,
) -> Recording:
    """Wrap (channel, sample) microvolts, or (segment, channel, sample) laid end to end."""
    if microvolts.ndim not in (2, 3) or microvolts.shape[-2] != len(labels) or not microvolts.size:
        raise EegloomError(
            f"its shape is {microvolts.shape}, but {len(labels)} channel names need "
            f"({len(labels)}, samples) or (windows, {len(labels)}, samples)"
        )
    segments = microvolts.reshape(-1, *microvolts.shape[-2:])
    joined = np.hstack(list(segments))
    recording = from_reader(
        lambda rows, start, stop: joined[list(rows), start:stop], rate_hz, labels, "uV", options
    )
    duration_s = segments.shape[-1] / rate_hz
    spans = back_to_back_segments(len(segments), duration_s)
    return replace(recording, segments=spans, end_s=spans[-1].stop_s)


def from_reader(
    read: Callable[[Sequence[int], int, int], Array],
    rate_hz: float,
    labels: Sequence[str],
    unit: str,
    options: ReadingOptions,
) -> Recording:
    """Wrap samples in memory, which `read(rows, start, stop)` gives. The caller sets `segments`."""
    channels = [Channel(label, unit, rate_hz) for label in labels]
    source = Source(channels, back_to_back_segments(1, 1), read)
    # The caller has stated the unit, so preprocess.unit does not apply.
    return replace(assemble(source, options.model_copy(update={"unit": None})), is_array=True)


def assemble(
    source: Source, options: ReadingOptions, file_events: Sequence[Event] = ()
) -> Recording:
    """Choose a source's channels, scale them and cut out the gaps.

    `file_events` are the events of a companion file.
    """
    usable = name_channels(source.channels, options)
    montage = select_channels(usable, options)
    groups = _group_by_rate(source, montage, options)
    missing = find_dropouts(source, usable.rows)
    segments = remove_gaps(source.segments, [*source.annotations, *file_events, *missing])
    if not segments:
        raise EegloomError("it has no samples, or all are marked BAD")
    labels, column = [channel.label for channel in source.channels], options.events_column
    # A channel that the settings name replaces the annotations.
    annotations = () if find_label(labels, column) else source.annotations
    has_file_events = not all(map(marks_a_gap, file_events))
    has_column = has_file_events or bool(find_label([*labels, *source.marker_streams], column))
    return Recording(
        montage=montage,
        groups=groups,
        segments=segments,
        event_sources=EventSources(lambda: file_events, lambda: annotations, source.triggers),
        unused_columns=[*source.unused_columns, *find_unused_columns(labels, column)],
        lacks_events_column=bool(column) and not has_column,
        mains_hz=source.mains_hz,
        simulated=source.simulated,
        positions=select_positions(source.positions, montage, source.channels),
        reference=source.reference or shared_reference(usable),
        cap=options.montage,
        end_s=source.segments[-1].stop_s,
    )


def _open(path: Path, options: ReadingOptions) -> Source:
    if not path.exists():
        raise EegloomError("there is no such file")
    if path.is_dir() and not path.suffix and not options.reader:
        raise EegloomError("it is a folder. Name a recording in it")
    if path.is_file() and not path.stat().st_size:
        raise EegloomError("it is empty")
    # preprocess.reader names one of MNE's readers, even for a format that has a built-in reader.
    reader = options.reader or choose_reader(path)
    if reader in _BUILT_IN_READERS:
        return _BUILT_IN_READERS[reader](path, options)
    if reader == "text":
        from eegloom.recordings.formats.text.reader import read_text  # Slow to import.

        return read_text(path, options)
    from eegloom.recordings.formats.mne_files import read_with_mne  # Slow to import.

    return read_with_mne(path, reader, options)


def _group_by_rate(source: Source, montage: Montage, options: ReadingOptions) -> list[ChannelGroup]:
    """Group the channels by sampling rate, with the largest group first."""
    rates_hz = [source.channels[row].rate_hz for row in montage.rows]
    if sum(rates_hz) > _MAX_SAMPLES_PER_S:
        raise EegloomError(
            f"it has more than {_MAX_SAMPLES_PER_S} samples a second over all channels. "
            "Choose fewer by preprocess.channels"
        )
    groups = []
    for rate_hz in dict.fromkeys(rates_hz):
        indices = [n for n, channel_hz in enumerate(rates_hz) if channel_hz == rate_hz]
        rows = [montage.rows[n] for n in indices]
        scales = np.array([_microvolt_scale(source, row, options) for row in rows], np.float32)
        groups.append(
            ChannelGroup(rate_hz, indices, partial(_read_microvolts, source, rows, scales))
        )
    return sorted(groups, key=lambda group: -len(group.channel_indices))


def _microvolt_scale(source: Source, row: int, options: ReadingOptions) -> float:
    """Return the factor that turns a channel's values into microvolts."""
    channel = source.channels[row]
    scale = microvolts_per(options.unit or channel.unit)
    if scale is None:
        stop = round(min(source.segments[0].duration_s, 10) * channel.rate_hz)
        raise EegloomError(
            f"channel {channel.label} states no unit, and its amplitude is "
            f"{source.read([row], 0, stop).std():.3g}. Set preprocess.unit to V, mV, uV or nV"
        )
    return scale * options.gain


def _read_microvolts(
    source: Source, rows: list[int], scales: Array, start: int, stop: int
) -> Array:
    with np.errstate(over="ignore"):  # Infinities are flagged, as missing values are.
        return np.multiply(source.read(rows, start, stop), scales[:, None], dtype=np.float32)
