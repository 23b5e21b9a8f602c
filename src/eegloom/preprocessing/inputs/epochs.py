"""MNE Epochs as the estimators take them: which channels count, where they lie, and their unit."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from eegloom.core.arrays import Array
from eegloom.core.errors import EegloomError, format_list, prefix_errors
from eegloom.preprocessing.inputs.sources import ArrayInfo, Mne, find_trial_span
from eegloom.preprocessing.settings import PreprocessSettings
from eegloom.recordings.electrodes.channels import names_an_electrode
from eegloom.recordings.electrodes.head_frame import to_head_frame

_INTRACRANIAL = ("ecog", "seeg", "dbs")
_TYPES = (("eeg",), ("csd",), _INTRACRANIAL)
"""MNE's types of channel in order of preference. Those of one entry can be used together."""

# MNE holds a current source density in V/m², and 1 mV/m² is to a typical CSD about what 1 uV is
# to scalp EEG.
_CSD_GAIN = 1e-3
_PEAK_UV = 5000.0  # A good intracranial channel or CSD often passes the limit for the scalp.


def list_epochs(X: Any) -> list[Any]:
    """Return the Epochs in `X`, which cross-validation splits into a list. An array has none."""
    parts = X if isinstance(X, list | tuple) else [X]
    return list(parts) if all(isinstance(part, Mne) for part in parts) else []


def choose_channels(parts: Sequence[Any], known: Sequence[str] = ()) -> dict[str, str]:
    """Return the type of each channel to use. None of them is marked bad.

    Channels count if their type is in the first entry of `_TYPES` that the Epochs have, or if
    they are `known` from training or the settings.
    """
    first, bads = parts[0], {name for epochs in parts for name in epochs.info["bads"]}
    types = dict(zip(first.ch_names, first.get_channel_types(), strict=True))
    good = {name: kind for name, kind in types.items() if name not in bads}
    wanted = next((kinds for kinds in _TYPES if set(kinds) & set(good.values())), ())
    return {name: kind for name, kind in good.items() if kind in wanted or name in known}


def adapt_to_types(settings: PreprocessSettings, types: dict[str, str]) -> PreprocessSettings:
    """Return settings that read channels of these types, from Epochs, a Raw or a file alike.

    Settings that are not at their defaults stay.
    """
    # A channel of another type than eeg is read only if preprocess.rename names it.
    # The contact T3 of a strip is not the electrode T3 on the scalp.
    rename = {
        label: f"contact {label}" if kind in _INTRACRANIAL and names_an_electrode(label) else label
        for label, kind in types.items()
        if kind == "csd" or kind in _INTRACRANIAL
    }
    if not rename:
        return settings
    changes = {"peak_uv": _PEAK_UV, "gain": _CSD_GAIN if "csd" in types.values() else 1.0}
    changes_by_user = settings.model_dump(include=set(changes), exclude_defaults=True)
    return settings.model_copy(
        update={**changes, **changes_by_user, "rename": rename | settings.rename}
    )


def describe_epochs(epochs: Any, types: dict[str, str]) -> ArrayInfo:
    """Describe the channels that `types` lists, with the scalp positions of the Epochs' montage."""
    if not hasattr(epochs, "events"):
        raise EegloomError(f"X is a {type(epochs).__name__}. Cut it into trials with mne.Epochs.")
    if not types:
        raise EegloomError(
            f"The Epochs have no channel of the type eeg, csd, ecog, seeg or dbs that is not "
            f"marked bad, among {format_list(epochs.ch_names)}. set_channel_types can make them so."
        )
    kinds = zip(epochs.info["chs"], epochs.get_channel_types(), strict=True)
    on_scalp = {ch["ch_name"]: ch["loc"][:3] for ch, kind in kinds if kind in ("eeg", "csd")}
    return ArrayInfo(epochs.info["sfreq"], tuple(types), "V", to_head_frame(on_scalp))


def stack_epochs(parts: Sequence[Any], names: Sequence[str], settings: PreprocessSettings) -> Array:
    """Return (trial, channel, sample), at the times around the event that `settings` has."""
    with prefix_errors("X"):
        spans = [find_trial_span(epochs, settings) for epochs in parts]
    trials = (epochs.get_data(list(names), verbose="error") for epochs in parts)
    return np.concatenate([part[..., span] for part, span in zip(trials, spans, strict=True)])
