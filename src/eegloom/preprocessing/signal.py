"""Filtering, referencing, flagging and scaling a recording, block by block, into a file.

The corpus and saved models both come through here, so they cannot differ.
"""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from eegloom.core.arrays import Array
from eegloom.core.errors import EegloomError
from eegloom.preprocessing.blocks import (
    BLOCK_SAMPLES,
    Block,
    filter_block,
    filter_blocks,
    stored_seconds,
)
from eegloom.preprocessing.settings import PreprocessSettings
from eegloom.recordings.electrodes.channels import Montage, standard_name
from eegloom.recordings.recording import Recording
from eegloom.recordings.source import Segment
from eegloom.recordings.units import DEAD_UV, check_amplitude

_OUTLIER_FACTOR = 5
_ROBUST_UV = 20


@dataclass(frozen=True)
class Timeline:
    """All that is needed to place windows in a preprocessed recording."""

    segments: list[Segment]
    """The gapless parts of the recording. Each is stored from a whole second on."""
    flagged: Array
    """Where the signal is flat, missing, clipped or too large, as (second, channel)."""


@dataclass(frozen=True)
class Signal(Timeline):
    """A preprocessed recording."""

    samples: Array
    """The scaled samples as (sample, channel), mapped from disk. Flat seconds are exactly 0."""
    file: Path
    flat: Array
    """Whether each channel is flat throughout, as (channel,)."""
    montage: Montage

    def require_signal(self) -> None:
        """Refuse a recording in which every channel is flat."""
        if self.flat.all():
            raise EegloomError(
                "every channel is flat or missing. If its unit is wrong, set preprocess.unit"
            )


def preprocess(
    recording: Recording, settings: PreprocessSettings, file: Path, *, filtered: bool = False
) -> Signal:
    """Preprocess a recording into the .npy `file`. A `filtered` one is only flagged and scaled."""
    if filtered and recording.rate_hz != settings.rate_hz:
        raise EegloomError(
            f"its rate is {recording.rate_hz:g} Hz, but preprocessed signals have "
            f"{settings.rate_hz}"
        )
    montage = recording.montage if filtered else drop_references(recording.montage, settings)
    flagged, deviations_uv = _write_samples(recording, montage, settings, file, filtered)
    if deviations_uv.any():
        check_amplitude(deviations_uv, settings.gain, is_array=recording.is_array)
    if settings.scaling == "robust" and not filtered:
        _scale_each_channel(file, deviations_uv)
    segments, stored_s = [], 0
    for segment in recording.segments:
        segments.append(replace(segment, stored_s=stored_s))
        stored_s += stored_seconds(segment)
    return Signal(
        segments=segments,
        flagged=flagged,
        samples=np.load(file, mmap_mode="r"),
        file=file,
        flat=deviations_uv.max(axis=0) == 0,
        montage=montage,
    )


def filter_seconds(
    recording: Recording, montage: Montage, settings: PreprocessSettings, start_s: float
) -> tuple[Array, Array]:
    """Filter the whole seconds that hold one window, in a recording of one segment and one rate.

    Return (channel, second, sample) microvolts, and (channel, second) flags.
    """
    (group,), (segment,) = recording.groups, recording.segments
    block = filter_block(group, segment, start_s, math.ceil(settings.window_s), settings, False)
    microvolts, flagged, _ = _finish_block(block, recording, montage, settings, filtered=False)
    return microvolts, flagged


def robust_gains(deviations_uv: Array) -> Array:
    """Return the factor that scales each channel by the median of (second, channel) deviations."""
    typical_uv = [
        np.median(channel[channel > 0]) if channel.any() else _ROBUST_UV
        for channel in deviations_uv.T
    ]
    return np.asarray(_ROBUST_UV / np.array(typical_uv))


def describe_reference(recording: Recording, settings: PreprocessSettings) -> str | None:
    """Name the reference of the preprocessed samples, or return None if it is unknown."""
    if settings.reference == "average":
        return "average"
    if settings.reference == "recorded" or not settings.reference:
        return recording.reference
    return ", ".join(map(standard_name, settings.reference))


def _write_samples(
    recording: Recording, montage: Montage, settings: PreprocessSettings, file: Path, filtered: bool
) -> tuple[Array, Array]:
    """Write the channels of `montage` to `file`.

    Return the flags and the standard deviations in microvolts, both as (second, channel).
    """
    channels = len(montage.channels)
    shape = sum(map(stored_seconds, recording.segments)) * settings.rate_hz, channels
    limit = float(np.finfo(settings.store_as).max)
    flags, deviations_uv = [], []
    with file.open("wb") as out:
        header = {"descr": np.dtype(settings.store_as).str, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(out, header)
        for block in filter_blocks(recording, settings, filtered):
            microvolts, flagged, peak_uv = _finish_block(
                block, recording, montage, settings, filtered
            )
            flags.append(flagged.T)
            deviations_uv.append(microvolts[..., ::4].std(-1).T)
            microvolts /= settings.scale_uv
            if peak_uv > limit * settings.scale_uv / 2:
                microvolts.clip(-limit, limit, out=microvolts)
            # Time comes first, so that a window is contiguous in the file.
            out.write(microvolts.reshape(channels, -1).T.astype(settings.store_as, order="C").data)
    return np.concatenate(flags), np.concatenate(deviations_uv)


def _finish_block(
    block: Block,
    recording: Recording,
    montage: Montage,
    settings: PreprocessSettings,
    filtered: bool,
) -> tuple[Array, Array, float]:
    """Subtract the reference. Return the microvolts of `montage`, their flags and their peak."""
    rows = [recording.montage.channels.index(name) for name in montage.channels]
    microvolts = block.microvolts
    if not filtered and settings.reference != "recorded":
        block = replace(block, flat=block.flat | _find_dead(microvolts))
        microvolts = _subtract_reference(block, recording.montage, settings)
    microvolts[block.flat] = 0
    if len(rows) < len(microvolts):
        microvolts = microvolts[rows]
    peaks = np.maximum(microvolts.max(-1), -microvolts.min(-1))
    flagged = (block.flat | block.broken)[rows] | (peaks > settings.peak_uv)
    return microvolts, flagged, float(peaks.max())


def _find_dead(microvolts: Array) -> Array:
    """Return the dead seconds of (channel, second, sample), which a new reference would hide."""
    deviations_uv = microvolts.std(-1)
    far_below_others = _OUTLIER_FACTOR * deviations_uv < np.median(deviations_uv, axis=0)
    return np.asarray(far_below_others & (deviations_uv < 2 * DEAD_UV))


def _subtract_reference(block: Block, montage: Montage, settings: PreprocessSettings) -> Array:
    """Subtract, in each second, the mean of those reference channels that are not flat.

    The average leaves out a noisy channel too, which would otherwise spoil all the others.
    """
    is_eeg = ~np.isin(montage.channels, settings.other_channels)[:, None]
    in_reference = ~block.flat
    if settings.reference == "average":
        roughness = np.diff(block.microvolts).std(-1)
        typical = np.median(np.where(block.flat, np.inf, roughness)[is_eeg[:, 0]], axis=0)
        in_reference &= is_eeg & (roughness <= _OUTLIER_FACTOR * typical)
    else:
        names = [standard_name(name) for name in settings.reference]
        in_reference &= np.isin(montage.channels, names)[:, None]
    weights = (in_reference / np.maximum(in_reference.sum(0), 1)).astype(np.float32)
    referenced = block.microvolts - np.einsum("cs,cst->st", weights, block.microvolts)
    np.copyto(referenced, block.microvolts, where=~is_eeg[..., None])
    return np.asarray(referenced)


def drop_references(montage: Montage, settings: PreprocessSettings) -> Montage:
    """Leave out a lone reference, which becomes 0, and channels read only to be references."""
    if isinstance(settings.reference, str):
        return montage
    wanted = *(settings.channels or montage.channels), *settings.extra_channels
    kept = set(map(standard_name, (*wanted, *settings.eye_channels))) & set(montage.channels)
    references = set(map(standard_name, settings.reference))
    if len(references) == 1:
        kept -= references
    if not kept:
        raise EegloomError("it has no channel but the reference")
    return montage.select(kept, "the reference")


def _scale_each_channel(file: Path, deviations_uv: Array) -> None:
    """Scale each channel in `file` by the median of its deviations, which are (second, channel)."""
    gains = robust_gains(deviations_uv)
    samples = np.load(file, mmap_mode="r+")
    limit, step = np.finfo(samples.dtype).max, BLOCK_SAMPLES // len(gains)
    for start in range(0, len(samples), step):
        block = samples[start : start + step]
        block[:] = (block * gains).clip(-limit, limit)
    samples.flush()
