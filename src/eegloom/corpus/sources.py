"""What a model is given, as a recording: a file, an MNE Raw or Epochs, or an array."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from eegloom.core.arrays import Array
from eegloom.core.errors import EegloomError
from eegloom.corpus.settings import PreprocessSettings
from eegloom.recordings.caps import cap_electrodes
from eegloom.recordings.channels import electrode
from eegloom.recordings.read import assemble, from_array, read_recording
from eegloom.recordings.recording import Recording
from eegloom.recordings.units import microvolts_per


@runtime_checkable
class Mne(Protocol):
    """A Raw or Epochs, known by its looks, since MNE is slow to import."""

    @property
    def ch_names(self) -> list[str]: ...

    def get_channel_types(self) -> list[str]: ...


Source = str | PathLike[str] | Array | Mne


class ArrayInfo(NamedTuple):
    """What an array does not say of itself."""

    rate_hz: float | None = None
    channels: Sequence[str] | None = None
    unit: str = "uV"


def name_of(source: Source) -> str:
    return str(source) if isinstance(source, str | PathLike) else f"The {_kind(source)}"


def recording_of(
    source: Source,
    settings: PreprocessSettings,
    described: ArrayInfo,
    filtered: bool,
    events: Path | None,
) -> Recording:
    if isinstance(source, str | PathLike):
        return read_recording(Path(source), settings, events)
    if isinstance(source, Mne):
        return _from_mne(source, _options(settings, source.ch_names, filtered))
    (rate_hz, labels, unit), values = described, np.asarray(source)
    if values.dtype.kind not in "fiu":
        raise EegloomError("it holds no numbers. Give one file, Raw or Epochs at a time")
    if rate_hz is None or labels is None:
        raise EegloomError("it needs rate_hz and channels")
    if (scale := microvolts_per(unit)) is None:
        raise EegloomError(f"its unit is {unit!r}, but should be V, mV, uV or nV")
    if values.ndim == 3:
        _check_length(values.shape[2], rate_hz, settings, "Correct rate_hz, or cut them to that")
    microvolts = values if scale == 1 else values * scale
    return from_array(microvolts, float(rate_hz), labels, _options(settings, labels, filtered))


def epoch_classes(source: Any) -> Array | None:
    """The name of each epoch's event, if `source` is an Epochs."""
    if not hasattr(source, "event_id"):
        return None
    names = {number: name for name, number in source.event_id.items()}
    return np.array([names[number] for number in source.events[:, 2]])


def _kind(source: Source) -> str:
    return type(source).__name__ if isinstance(source, Mne) else "array"


def _from_mne(source: Any, settings: PreprocessSettings) -> Recording:
    from eegloom.recordings.formats.mne_files import from_mne  # Slow to import.

    if hasattr(source, "events"):
        _check_length(len(source.times), source.info["sfreq"], settings, "Cut them to that")
    elif not hasattr(source, "n_times"):
        raise EegloomError("it is neither a Raw nor an Epochs")
    return assemble(from_mne(source), settings)


def _check_length(samples: int, rate_hz: float, settings: PreprocessSettings, remedy: str) -> None:
    """Each of them must give one window. MNE's epochs include their last sample."""
    if not -0.5 < samples - settings.window_s * rate_hz <= 1:
        raise EegloomError(
            f"its windows have {samples} samples, but the model's {settings.window_s} s take "
            f"{settings.window_s * rate_hz:g} at {rate_hz:g} Hz. {remedy}"
        )


def _options(
    settings: PreprocessSettings, labels: Sequence[str], filtered: bool
) -> PreprocessSettings:
    changes: dict[str, object] = {"reference": "recorded"} if filtered else {}
    if (
        settings.montage
        and not set(map(str.lower, labels)) <= cap_electrodes(settings.montage).keys()
        and all(map(electrode, labels))
    ):
        changes["montage"] = None  # These are the model's own names, and no sockets.
    return settings.model_copy(update=changes)
