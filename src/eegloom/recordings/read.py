"""From a path or an array to a recording."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from eegloom.core.arrays import Array
from eegloom.core.errors import EegloomError
from eegloom.recordings.bids import stated_mains_hz, unusable_channels
from eegloom.recordings.caps import cap_electrodes
from eegloom.recordings.channels import Montage, choose_montage, standard_name
from eegloom.recordings.companions import events_beside
from eegloom.recordings.events import read_events, without_gaps
from eegloom.recordings.formats.edf import read_edf
from eegloom.recordings.formats.text import read_text
from eegloom.recordings.options import ReadingOptions
from eegloom.recordings.recording import Recording, Stream
from eegloom.recordings.source import Channel, Event, Segment, Source
from eegloom.recordings.units import microvolts_per

RATES_HZ = (50, 50_000)
MAX_SAMPLES_PER_S = 2_000_000
"""Of all channels together: the filter needs about a minute of them in memory."""

_READERS = {".edf": read_edf, ".bdf": read_edf} | dict.fromkeys((".csv", ".tsv", ".txt"), read_text)
_AS_THEY_ARE = ReadingOptions()


def read_recording(
    path: Path, options: ReadingOptions = _AS_THEY_ARE, events: Path | None = None
) -> Recording:
    """Read a file. An error's message continues the file's name: "x.edf: it is empty"."""
    try:
        source = _open(path, options)
        events = events or events_beside(path)
        rate_hz = max((channel.rate_hz for channel in source.channels), default=1)
        listed = read_events(events, rate_hz, source.first_sample) if events else []
        return assemble(source, options, listed, unusable_channels(path), stated_mains_hz(path))
    except OSError as error:
        raise EegloomError(f"it cannot be read ({error.strerror})") from error


def from_array(
    microvolts: Array, rate_hz: float, labels: Sequence[str], options: ReadingOptions = _AS_THEY_ARE
) -> Recording:
    """Wrap (channel, sample) microvolts, or (segment, channel, sample) laid end to end."""
    if microvolts.ndim not in (2, 3) or microvolts.shape[-2] != len(labels) or not microvolts.size:
        raise EegloomError(
            f"its shape is {microvolts.shape}, but {len(labels)} channel names need "
            f"({len(labels)}, samples) or (windows, {len(labels)}, samples)"
        )
    if not rate_hz > 0:
        raise EegloomError(f"its sampling rate is {rate_hz:g} Hz, but must be positive")
    parts = microvolts.reshape(-1, *microvolts.shape[-2:])
    joined, length_s = np.hstack(list(parts)), parts.shape[-1] / rate_hz
    source = Source(
        channels=[Channel(label, "uV", rate_hz) for label in labels],
        segments=[Segment(n * length_s, length_s, n * length_s) for n in range(len(parts))],
        read=lambda rows, start, stop: joined[list(rows), start:stop],
    )
    # The caller has stated the unit, so a correction for the study's files does not apply.
    as_stated = options.model_copy(update={"unit": None, "gain": 1.0})
    return replace(assemble(source, as_stated), is_array=True)


def assemble(
    source: Source,
    options: ReadingOptions,
    listed: Sequence[Event] = (),
    unusable: Mapping[str, str] | None = None,
    mains_hz: float | None = None,
) -> Recording:
    """Choose the channels and cut out the gaps. The last three arguments come from sidecars."""
    montage = _montage(source.channels, options, unusable or {})
    channels = [source.channels[row] for row in montage.rows]
    if sum(channel.rate_hz for channel in channels) > MAX_SAMPLES_PER_S:
        raise EegloomError(
            f"it has more than {MAX_SAMPLES_PER_S} samples a second over all channels. "
            "Choose fewer by preprocess.channels"
        )
    streams = []
    for rate_hz in dict.fromkeys(channel.rate_hz for channel in channels):
        positions = [n for n, channel in enumerate(channels) if channel.rate_hz == rate_hz]
        scales = np.array([_scale(source, montage.rows[n], options) for n in positions], np.float32)
        rows = [montage.rows[n] for n in positions]
        streams.append(Stream(rate_hz, positions, partial(_microvolts, source, rows, scales)))
    if not (segments := without_gaps(source.segments, [*source.annotations, *listed])):
        raise EegloomError("it has no samples, or all are marked BAD")
    return Recording(
        montage=montage,
        streams=sorted(streams, key=lambda stream: -len(stream.positions)),
        segments=segments,
        event_sources=[lambda: listed, lambda: source.annotations, source.triggers],
        mains_hz=mains_hz or source.mains_hz,
        simulated=source.simulated,
    )


def _open(path: Path, options: ReadingOptions) -> Source:
    if not path.exists():
        raise EegloomError("there is no such file")
    if path.is_dir() and not path.suffix and not options.reader:
        raise EegloomError("it is a folder. Name a recording in it")
    if path.is_file() and not path.stat().st_size:
        raise EegloomError("it is empty")
    if not options.reader and (reader := _READERS.get(path.suffix.lower())):
        return reader(path, options)
    from eegloom.recordings.formats.mne_files import read_with_mne  # Slow to import.

    return read_with_mne(path, options)


def _montage(
    channels: Sequence[Channel], options: ReadingOptions, ruled_out: Mapping[str, str]
) -> Montage:
    renames = {label.strip().lower(): name for label, name in options.rename.items()}
    sockets = cap_electrodes(options.montage) if options.montage else {}
    names, unusable = {}, {}
    for row, channel in enumerate(channels):
        label = channel.label.strip().lower()
        if why := _fault(channel, options) or ruled_out.get(channel.label) or channel.unusable:
            unusable[row] = why
        # A rename overrules what a channel seems to be, but not that it is broken.
        if (
            label in renames
            and not _fault(channel, options)
            and why not in ("marked bad", "no calibration")
        ):
            names[row] = renames[label]
        elif label in sockets and not why:
            names[row] = sockets[label]
    if sockets and not names:
        raise EegloomError(
            f"none of its channels is a socket of {options.montage} (preprocess.montage)"
        )
    for row in set(range(len(channels))) - names.keys() if sockets else ():
        unusable.setdefault(row, f"at no standard place of {options.montage}")
    montage = choose_montage([channel.label for channel in channels], names, unusable)

    references = [] if isinstance(options.reference, str) else options.reference
    if missing := [r for r in references if standard_name(r) not in montage.channels]:
        raise EegloomError(f"it lacks {', '.join(missing)}, which preprocess.reference names")
    if options.channels is None:
        return montage
    if not (chosen := set(map(standard_name, options.channels))) & set(montage.channels):
        raise EegloomError(
            f"it has none of preprocess.channels, but {', '.join(montage.channels):.300}"
        )
    return montage.only(chosen | set(map(standard_name, references)), "not in preprocess.channels")


def _fault(channel: Channel, options: ReadingOptions) -> str:
    if not RATES_HZ[0] <= channel.rate_hz <= RATES_HZ[1]:
        return f"sampled at {channel.rate_hz:g} Hz, outside {RATES_HZ[0]} to {RATES_HZ[1]} Hz"
    if channel.unit and not options.unit and not microvolts_per(channel.unit):
        return f"its unit, {channel.unit}, is no voltage; preprocess.unit overrides it"
    return ""


def _scale(source: Source, row: int, options: ReadingOptions) -> float:
    channel = source.channels[row]
    if (scale := microvolts_per(options.unit or channel.unit)) is None:
        stop = round(min(source.segments[0].duration_s, 10) * channel.rate_hz)
        raise EegloomError(
            f"channel {channel.label} states no unit, and its amplitude is "
            f"{source.read([row], 0, stop).std():.3g}. Set preprocess.unit to V, mV, uV or nV"
        )
    return scale * options.gain


def _microvolts(source: Source, rows: list[int], scales: Array, start: int, stop: int) -> Array:
    with np.errstate(over="ignore"):  # Infinities are flagged, as missing values are.
        return np.multiply(source.read(rows, start, stop), scales[:, None], dtype=np.float32)
