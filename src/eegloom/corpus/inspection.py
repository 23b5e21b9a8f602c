"""What the pipeline makes of one file, and what it warns of."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from eegloom.core.arrays import Array
from eegloom.core.errors import EegloomError
from eegloom.corpus.settings import PreprocessSettings
from eegloom.corpus.signal import BLOCK_SAMPLES, Signal, preprocess
from eegloom.corpus.spectrum import is_white, mains_of, raw_spectrum
from eegloom.corpus.windows import Windows, strided_windows
from eegloom.recordings.channels import standard_name
from eegloom.recordings.events import find_trials
from eegloom.recordings.read import read_recording
from eegloom.recordings.recording import Recording


def inspect(path: Path, settings: PreprocessSettings) -> dict[str, Any]:
    recording = read_recording(path, settings)
    spectrum = raw_spectrum(recording)
    if settings.mains_hz == "auto" and (mains_hz := mains_of(recording, spectrum)):
        settings = settings.model_copy(update={"mains_hz": tuple(sorted(mains_hz))})
    with tempfile.TemporaryDirectory() as folder:
        signal = preprocess(recording, settings, Path(folder) / "signal.npy")
        rms_uv = _rms(signal, settings.rate_hz) * settings.scale_uv
    windows, problems = None, []
    try:
        windows = strided_windows(signal, settings)
    except EegloomError as error:
        problems.append(str(error))
    codes = [code for _, code in find_trials(recording.event_sources, {})]
    return {
        "sampling_rate_hz": recording.rate_hz,
        "channels": list(signal.montage.channels),
        "dropped": signal.montage.dropped,
        "segments_s": [[round(s.start_s, 6), round(s.stop_s, 6)] for s in signal.segments],
        "rms_uv": dict(zip(signal.montage.channels, rms_uv.tolist(), strict=True)),
        "mains_hz": sorted(mains_of(recording, spectrum)),
        "windows": len(windows) if windows else 0,
        "clean_windows": int((~windows.flagged.any(axis=1)).sum()) if windows else 0,
        "events": {code: codes.count(code) for code in sorted(set(codes))},
        "simulated": recording.simulated,
        "warnings": problems + warnings_about(recording, spectrum, signal, windows, settings),
    }


def format_inspection(found: dict[str, Any]) -> str:
    spans = ", ".join(f"{start:g} to {stop:g} s" for start, stop in found["segments_s"][:10])
    parts = {
        "Rate": f"{found['sampling_rate_hz']:g} Hz" + " (simulated)" * found["simulated"],
        "Segments": spans + ", ..." * (len(found["segments_s"]) > 10),
        "Windows": f"{found['windows']}, of which {found['clean_windows']} are clean",
        "Mains": ", ".join(f"{hz:g} Hz" for hz in found["mains_hz"]),
        "Channels (RMS in uV)": ", ".join(f"{n} {uv:.1f}" for n, uv in found["rms_uv"].items()),
        "Left out": ", ".join(f"{label} ({why})" for label, why in found["dropped"].items()),
        "Events": ", ".join(f"{code} x{count}" for code, count in found["events"].items()),
    }
    lines = [f"{name}: {value or 'none'}" for name, value in parts.items()]
    return "\n".join([*lines, *(f"Warning: {warning}." for warning in found["warnings"])])


def warnings_about(
    recording: Recording,
    spectrum: Array,
    signal: Signal,
    windows: Windows | None,
    settings: PreprocessSettings,
) -> list[str]:
    """Each continues the file's name."""
    found = []
    if not signal.montage.standard:
        found.append(
            "its channels are no standard electrodes and keep their own names; "
            "preprocess.montage or preprocess.rename can map them"
        )
    if is_white(spectrum):
        found.append(
            "its spectrum is flat, like that of noise or of a misread file; check "
            "preprocess.reader_options"
        )
    if windows and windows.flagged.any(axis=1).all():
        found.append("every window has a flat, missing, clipped or too large channel")
    if settings.mains_hz not in ("auto", ()):
        unfiltered = (hz for hz in mains_of(recording, spectrum) if hz not in settings.mains_hz)
        found += [
            f"it has {hz:g} Hz mains, which preprocess.mains_hz leaves in"
            for hz in unfiltered
            if hz < settings.low_pass_hz
        ]
    lacking = {*map(standard_name, settings.channels or ())} - {*recording.montage.channels}
    if lacking:
        found.append(f"it lacks {', '.join(sorted(lacking))} of preprocess.channels")
    return found


def about_classes(
    recording: Recording, found: Sequence[tuple[float, str]], settings: PreprocessSettings
) -> list[str]:
    """A misspelt code would otherwise drop its class without a word."""
    met = {name for _, name in found}
    if not (absent := [code for code, name in settings.events.items() if name not in met]):
        return []
    codes = ", ".join(sorted({code for _, code in find_trials(recording.event_sources, {})}))
    others = f", but {codes:.200}" if codes else ""
    return [f"it has none of the events {', '.join(absent)} (preprocess.events){others}"]


def _rms(signal: Signal, rate_hz: int) -> Array:
    energy, count = np.zeros(signal.samples.shape[1]), 0
    step = BLOCK_SAMPLES // len(energy)
    for segment in signal.segments:
        first = round(segment.stored_s * rate_hz)
        own = signal.samples[first : first + round(segment.duration_s * rate_hz)]
        energy += sum(
            np.square(own[at : at + step], dtype=float).sum(0) for at in range(0, len(own), step)
        )
        count += len(own)
    return np.asarray(np.sqrt(energy / count))
