"""A recording filtered, referenced, flagged and scaled, block by block, into a file.

The corpus and saved models both come through here, so they cannot differ.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from eegloom.core.arrays import Array
from eegloom.core.errors import EegloomError
from eegloom.corpus.filtering import Filter
from eegloom.corpus.settings import PreprocessSettings
from eegloom.recordings.channels import Montage, standard_name
from eegloom.recordings.recording import Recording, Stream
from eegloom.recordings.source import Segment
from eegloom.recordings.units import check_amplitude

BLOCK_SAMPLES = 2**23
"""Of all channels together. It bounds the memory that a recording of any length takes."""

_ABSURD_UV = 1e12  # Taken as missing, as NaN is: its square would overflow.
_CLIPPED_SHARE = 0.25
_ROBUST_UV = 20


@dataclass(frozen=True)
class Signal:
    samples: Array
    """(sample, channel), scaled, mapped from disk. Flat seconds are exactly 0."""
    segments: list[Segment]
    """Each is stored from a whole second on."""
    flagged: Array
    """(second, channel): flat, missing, clipped or too large."""
    flat: Array
    """(channel,) flat throughout."""
    montage: Montage


@dataclass(frozen=True)
class _Block:
    """Each array is (channel, second, ...)."""

    microvolts: Array
    flat: Array
    broken: Array


def preprocess(
    recording: Recording, settings: PreprocessSettings, file: Path, *, filtered: bool = False
) -> Signal:
    """Write `file` as .npy. A recording that is `filtered` already is only flagged and scaled."""
    if filtered and recording.rate_hz != settings.rate_hz:
        raise EegloomError(
            f"its rate is {recording.rate_hz:g} Hz, but preprocessed signals have "
            f"{settings.rate_hz}"
        )
    montage = recording.montage if filtered else _after_reference(recording.montage, settings)
    rows = [recording.montage.channels.index(name) for name in montage.channels]
    lengths = [math.ceil(segment.duration_s - 1e-6) for segment in recording.segments]
    shape = sum(lengths) * settings.rate_hz, len(rows)
    limit = float(np.finfo(settings.store_as).max)
    flags, spreads = [], []
    with file.open("wb") as out:
        header = {"descr": np.dtype(settings.store_as).str, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(out, header)
        for block in _blocks(recording, lengths, settings, filtered):
            microvolts = (
                block.microvolts if filtered else _referenced(block, recording.montage, settings)
            )
            microvolts[block.flat] = 0
            microvolts = microvolts[rows] if len(rows) < len(microvolts) else microvolts
            peaks = np.maximum(microvolts.max(-1), -microvolts.min(-1))
            flags.append(((block.flat | block.broken)[rows] | (peaks > settings.peak_uv)).T)
            spreads.append(microvolts[..., ::4].std(-1).T)
            microvolts /= settings.scale_uv
            if float(peaks.max()) > limit * settings.scale_uv / 2:
                microvolts.clip(-limit, limit, out=microvolts)
            # Time first, so that a window is one stretch of the file.
            out.write(microvolts.reshape(len(rows), -1).T.astype(settings.store_as, order="C").data)

    spread = np.concatenate(spreads)
    if not spread.any():
        raise EegloomError(
            "every channel is flat or missing. If its unit is wrong, set preprocess.unit"
        )
    gain = None if recording.is_array else settings.gain
    check_amplitude(float(np.median(spread[spread > 0])), gain)
    if settings.scaling == "robust" and not filtered:
        _scale_each_channel(file, spread)
    stored_s = np.cumsum([0, *lengths[:-1]]).tolist()
    segments = [
        Segment(s.start_s, s.duration_s, at)
        for s, at in zip(recording.segments, stored_s, strict=True)
    ]
    return Signal(
        np.load(file, mmap_mode="r"),
        segments,
        np.concatenate(flags),
        spread.max(axis=0) == 0,
        montage,
    )


def _blocks(
    recording: Recording, lengths: list[int], settings: PreprocessSettings, filtered: bool
) -> Iterator[_Block]:
    per_second = sum(len(s.positions) * max(s.rate_hz, settings.rate_hz) for s in recording.streams)
    block_s = int(np.clip(BLOCK_SAMPLES / per_second, 30, 600))
    order = np.argsort([position for stream in recording.streams for position in stream.positions])
    for segment, length in zip(recording.segments, lengths, strict=True):
        for first_s in range(0, length, block_s):
            seconds = min(block_s, length - first_s)
            parts = [
                _block(s, segment, first_s, seconds, settings, filtered) for s in recording.streams
            ]
            fields = zip(*(vars(part).values() for part in parts), strict=True)
            yield (
                parts[0] if len(parts) == 1 else _Block(*(np.concatenate(f)[order] for f in fields))
            )


def _block(
    stream: Stream,
    segment: Segment,
    first_s: int,
    seconds: int,
    settings: PreprocessSettings,
    filtered: bool,
) -> _Block:
    filter_, rate_hz = Filter.of(stream.rate_hz, settings), stream.rate_hz
    margin_s, (low, high) = filter_.margin_s, stream.span(segment)
    start, lead = divmod((first_s - margin_s) * rate_hz, 1)
    start, stop = low + int(start), low + math.ceil((first_s + seconds + margin_s) * rate_hz)
    raw = stream.read(max(start, low), min(stop, high))
    missing = None if max(raw.max(), -raw.min()) < _ABSURD_UV else ~(np.abs(raw) < _ABSURD_UV)
    widths = (0, 0), (max(low - start, 0), max(stop - high, 0))
    # Odd reflection continues an offset or a drift, so the ends do not ring.
    raw = np.pad(
        raw if missing is None else _bridged(raw, missing), widths, "reflect", reflect_type="odd"
    )

    # Flat and clipped stretches are judged before the filter, which would smear them.
    edges = ((margin_s + np.arange(seconds)) * rate_hz + lead).astype(int)

    def by_second(values: Array) -> Array:
        if rate_hz.is_integer():  # No copy.
            return values[:, edges[0] : edges[-1] + int(rate_hz)].reshape(len(values), seconds, -1)
        return np.asarray(sliding_window_view(values, int(rate_hz), axis=1)[:, edges])

    own = by_second(raw)
    highest, lowest = own.max(-1, keepdims=True), own.min(-1, keepdims=True)
    # A wrong unit makes everything tiny, and that has its own message.
    flat_uv = settings.flat_uv if np.median(highest - lowest) >= settings.flat_uv else 0
    flat = (highest - lowest)[..., 0] <= flat_uv
    sample = own[..., ::4]
    broken = ((sample == highest) | (sample == lowest)).mean(-1) > _CLIPPED_SHARE
    broken |= (highest - lowest)[..., 0] < settings.flat_uv
    if missing is not None:
        gone = by_second(np.pad(missing, widths))
        flat, broken = flat | gone.all(-1), broken | gone.any(-1)
    microvolts = (
        own.copy() if filtered else filter_(raw, lead, seconds).reshape(len(raw), seconds, -1)
    )
    return _Block(microvolts, flat, broken)


def _bridged(microvolts: Array, missing: Array) -> Array:
    """Replace missing values by straight lines, since one NaN would spread through a filter."""
    bridged = np.zeros_like(microvolts)
    for channel in np.flatnonzero(~missing.all(axis=1)):
        known = np.flatnonzero(~missing[channel])
        bridged[channel] = np.interp(np.arange(missing.shape[1]), known, microvolts[channel, known])
    return bridged


def _referenced(block: _Block, montage: Montage, settings: PreprocessSettings) -> Array:
    if settings.reference == "recorded":
        return block.microvolts
    counts = ~block.flat
    if settings.reference != "average":
        counts = (
            counts
            & np.isin(montage.channels, list(map(standard_name, settings.reference)))[:, None]
        )
    weights = (counts / np.maximum(counts.sum(0), 1)).astype(np.float32)
    return np.asarray(block.microvolts - np.einsum("cs,cst->st", weights, block.microvolts))


def _after_reference(montage: Montage, settings: PreprocessSettings) -> Montage:
    """A lone reference becomes 0, and others may have been read for the reference's sake only."""
    if isinstance(settings.reference, str):
        return montage
    chosen = set(map(standard_name, settings.channels or montage.channels)) & set(montage.channels)
    if len(references := set(map(standard_name, settings.reference))) == 1:
        chosen -= references
    if not chosen:
        raise EegloomError("it has no channel but the reference")
    return montage.only(chosen, "the reference")


def _scale_each_channel(file: Path, spread: Array) -> None:
    """`spread` is each second's deviation, as (second, channel) microvolts."""
    typical = np.array([np.median(own[own > 0]) if own.any() else _ROBUST_UV for own in spread.T])
    samples = np.load(file, mmap_mode="r+")
    limit, step = np.finfo(samples.dtype).max, BLOCK_SAMPLES // len(typical)
    for start in range(0, len(samples), step):
        part = samples[start : start + step]
        part[:] = (part * (_ROBUST_UV / typical)).clip(-limit, limit)
    samples.flush()
