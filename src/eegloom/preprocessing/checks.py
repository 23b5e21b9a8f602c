"""Warnings about a recording that can be used, but may have been misread or badly set up.

Each warning continues the file's name, as in "x.edf: its spectrum is flat".
"""

from eegloom.core.arrays import Array
from eegloom.preprocessing.settings import PreprocessSettings
from eegloom.preprocessing.signal import Signal
from eegloom.preprocessing.spectrum import detect_mains, is_white
from eegloom.recordings.electrodes.channels import standard_name
from eegloom.recordings.recording import Recording


def recording_warnings(
    recording: Recording, spectrum: Array, signal: Signal, settings: PreprocessSettings
) -> list[str]:
    """Check the channels, and the recording's `spectrum` from before the filter."""
    warnings = []
    if not signal.montage.standard:
        warnings.append(
            "it has channels that are no standard electrodes and keep their own names; "
            "preprocess.montage or preprocess.rename can map them"
        )
    if is_white(spectrum):
        warnings.append(
            "its spectrum is flat, like that of noise or of a misread file; check "
            "preprocess.reader_options"
        )
    if settings.mains_hz not in ("auto", ()):
        for hz in detect_mains(recording, spectrum):
            if hz not in settings.mains_hz and hz < settings.low_pass_hz:
                warnings.append(f"it has {hz:g} Hz mains, which preprocess.mains_hz leaves in")
    if recording.lacks_events_column and not recording.is_array:
        others = ", ".join(recording.unused_columns)
        warnings.append(
            f"it has no events under '{settings.events_column}' (preprocess.events_column)"
            + (f", but it has the columns {others}" if others else "")
        )
    wanted = {standard_name(name) for name in settings.channels or ()}
    lacking = wanted - set(recording.montage.channels)
    if lacking:
        warnings.append(f"it lacks {', '.join(sorted(lacking))} of preprocess.channels")
    return warnings


def window_warnings(flagged: Array) -> list[str]:
    """Check the flags of a recording's windows, which are (window, channel).

    One noisy window is no sign of a fault, and scikit-learn hands Epochs over one at a time.
    """
    if len(flagged) > 1 and flagged.any(axis=1).all():
        return [
            "every window has a flat, missing, clipped or too large channel. If the samples are "
            "no microvolts, set preprocess.unit or preprocess.gain"
        ]
    return []
