"""What the pipeline makes of one file, for `eegloom inspect`."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from eegloom.core.arrays import Array
from eegloom.core.errors import EegloomError
from eegloom.core.temporary import temporary_folder
from eegloom.preprocessing.blocks import BLOCK_SAMPLES
from eegloom.preprocessing.checks import recording_warnings, window_warnings
from eegloom.preprocessing.settings import PreprocessSettings
from eegloom.preprocessing.signal import Signal, preprocess
from eegloom.preprocessing.spectrum import detect_mains, raw_spectrum
from eegloom.preprocessing.trials.cutting import cut_trials, event_warnings
from eegloom.preprocessing.trials.events import find_trial_events
from eegloom.preprocessing.windows import require_one_window, strided_windows
from eegloom.recordings.events.codes import find_events
from eegloom.recordings.read import read_recording

_LISTED_SEGMENTS = 10


def inspect(path: Path, settings: PreprocessSettings) -> dict[str, Any]:
    """Preprocess one file, and describe its channels, segments, windows, trials and warnings."""
    recording = read_recording(path, settings)
    spectrum = raw_spectrum(recording)
    mains_hz = sorted(detect_mains(recording, spectrum))
    if settings.mains_hz == "auto" and mains_hz:
        settings = settings.model_copy(update={"mains_hz": tuple(mains_hz)})
    with temporary_folder() as folder:
        signal = preprocess(recording, settings, folder / "signal.npy")
        signal.require_signal()
        rms_uv = _channel_rms(signal, settings.rate_hz) * settings.scale_uv
    windows, warnings = strided_windows(signal, settings), []
    try:
        require_one_window(signal, settings)
    except EegloomError as error:
        warnings.append(str(error))
    warnings += recording_warnings(recording, spectrum, signal, settings)
    warnings += window_warnings(windows.flagged)
    code_counts = Counter(event.label for event in find_events(recording.event_sources, {}))
    if settings.events:  # A trigger's 0 or idle level is an event once it is named.
        idle = (event.codes[0] for event in recording.event_sources.triggers() if event.is_idle)
        code_counts.update(code for code in idle if code in settings.events)
    trials = Counter[str]()
    if settings.has_classes:
        events = find_trial_events(recording.event_sources, signal.segments, settings)
        warnings += event_warnings(recording.event_sources, events, settings)
        try:
            trials.update(cut_trials(signal, settings, events).windows.classes.tolist())
        except EegloomError as error:
            warnings.append(str(error))
    if recording.unused_columns and not settings.events_column:
        warnings.append(
            f"it has columns that are not read as events: {', '.join(recording.unused_columns)}. "
            "preprocess.events_column can name one"
        )
    return {
        "sampling_rate_hz": recording.rate_hz,
        "channels": list(signal.montage.channels),
        "dropped": signal.montage.dropped,
        "segments_s": [[round(s.start_s, 6), round(s.stop_s, 6)] for s in signal.segments],
        "rms_uv": dict(zip(signal.montage.channels, rms_uv.tolist(), strict=True)),
        "mains_hz": mains_hz,
        "windows": len(windows),
        "clean_windows": int((~windows.flagged.any(axis=1)).sum()),
        "events": dict(sorted(code_counts.items())),
        "trials": dict(sorted(trials.items())),
        "simulated": recording.simulated,
        "warnings": warnings,
    }


def format_inspection(report: dict[str, Any]) -> str:
    """Turn what `inspect` returns into lines for a person to read."""
    rate = f"{report['sampling_rate_hz']:g} Hz"
    if report["simulated"]:
        rate += " (simulated)"
    spans = [f"{start:g} to {stop:g} s" for start, stop in report["segments_s"]]
    if len(spans) > _LISTED_SEGMENTS:
        spans = [*spans[:_LISTED_SEGMENTS], "..."]
    facts = {
        "Rate": rate,
        "Segments": ", ".join(spans),
        "Windows": f"{report['windows']}, of which {report['clean_windows']} are clean",
        "Mains": ", ".join(f"{hz:g} Hz" for hz in report["mains_hz"]),
        "Channels (RMS in uV)": ", ".join(f"{n} {uv:.1f}" for n, uv in report["rms_uv"].items()),
        "Left out": ", ".join(f"{label} ({why})" for label, why in report["dropped"].items()),
        "Events": ", ".join(f"{code} x{count}" for code, count in report["events"].items()),
    }
    if report["trials"]:
        facts["Trials"] = ", ".join(f"{name} x{n}" for name, n in report["trials"].items())
    lines = [f"{name}: {value or 'none'}" for name, value in facts.items()]
    lines += [f"Warning: {warning}." for warning in report["warnings"]]
    return "\n".join(lines)


def _channel_rms(signal: Signal, rate_hz: int) -> Array:
    """Return each channel's root mean square over all segments, reading a block at a time."""
    energy, count = np.zeros(signal.samples.shape[1]), 0
    step = BLOCK_SAMPLES // len(energy)
    for segment in signal.segments:
        first = round(segment.stored_s * rate_hz)
        samples = signal.samples[first : first + round(segment.duration_s * rate_hz)]
        for start in range(0, len(samples), step):
            energy += np.square(samples[start : start + step], dtype=float).sum(0)
        count += len(samples)
    return np.asarray(np.sqrt(energy / count))
