"""Finding a network's class, and making it for the signal at hand."""

import inspect
import pkgutil
import warnings
from collections.abc import Callable, Collection, Iterable
from contextlib import nullcontext
from typing import Any, cast

import numpy as np
from torch import nn

from eegloom.core.errors import EegloomError, suggest_spelling
from eegloom.embedder.foreign.files import import_error, search_present_folder
from eegloom.embedder.foreign.settings import NetworkSettings
from eegloom.nn.signal import SignalInfo
from eegloom.recordings.mne_log import quiet_mne

TrustedCode = bool | Collection[str]
"""Whether a saved model may import the code that it names, or the import paths that it may."""

BRAINDECODE_FACTS = {"n_chans", "n_times", "sfreq", "n_outputs", "chs_info"}
_EEG_CHANNEL = 2  # MNE's number for that kind of channel.


def check_trust(networks: Iterable[NetworkSettings], trusted: TrustedCode) -> None:
    """Refuse to import code for a saved model, unless its caller has allowed that."""
    for path in (network.module for network in networks if network.module):
        if trusted is not True and path not in (trusted or ()):
            raise EegloomError(
                f"This model needs the Python code {path}, and importing code runs it. If you "
                "trust the model, give --trust-code, or call eegloom.load(MODEL, trust_code=True)."
            )


def find_class(settings: NetworkSettings) -> Callable[..., nn.Module]:
    if settings.module:
        return _import(settings.module)
    try:
        with warnings.catch_warnings(action="ignore"):
            from braindecode import models
    except (ImportError, OSError) as error:
        raise EegloomError(
            f"{settings.braindecode} needs braindecode, which does not import ({error!s:.200}). "
            "Run `pip install 'eegloom[braindecode]'`, with a torchaudio that matches torch."
        ) from error
    known = {
        name.lower(): model
        for name, model in inspect.getmembers(models, inspect.isclass)
        if issubclass(model, models.EEGModuleMixin) and issubclass(model, nn.Module)
    }
    name = str(settings.braindecode)
    if name.lower() not in known:
        advice = suggest_spelling(name, [model.__name__ for model in known.values()])
        raise EegloomError(f"braindecode has no model '{name}'. {advice}")
    return known[name.lower()]


def build_network(settings: NetworkSettings, signal: SignalInfo, outputs: int) -> nn.Module:
    """Call the class with those facts of the signal that it names, and the user's arguments."""
    make = find_class(settings)
    facts = _list_facts(signal, outputs)
    accepted = inspect.signature(make).parameters
    arguments = {name: value for name, value in facts.items() if name in accepted}
    if settings.braindecode:  # Some of its models have other uses for our own names.
        arguments = {name: arguments[name] for name in arguments.keys() & BRAINDECODE_FACTS}
    arguments |= {name: _as_layer(value) for name, value in settings.arguments.items()}
    with quiet_mne() if settings.braindecode else nullcontext():
        network = make(**arguments)
    if not isinstance(network, nn.Module):
        raise TypeError(f"it gives a {type(network).__name__}, which is no torch module")
    return network


def _list_facts(signal: SignalInfo, outputs: int) -> dict[str, Any]:
    """Return what a network may ask for, under braindecode's names and under ours."""
    chs_info = [
        {
            "ch_name": name,
            "kind": _EEG_CHANNEL,
            "loc": np.pad(signal.positions.get(name, (0.0, 0.0, 0.0)), (0, 9)),
        }
        for name in signal.channels
    ]
    return {
        **dict.fromkeys(["n_chans", "channels"], len(signal.channels)),
        **dict.fromkeys(["n_times", "samples"], signal.samples),
        **dict.fromkeys(["sfreq", "rate_hz"], signal.rate_hz),
        **dict.fromkeys(["n_outputs", "outputs"], outputs),
        "chs_info": chs_info,
        "signal": signal,
    }


def _import(path: str) -> Callable[..., nn.Module]:
    search_present_folder()
    try:
        return cast(Callable[..., nn.Module], pkgutil.resolve_name(path))
    except (ImportError, AttributeError, SyntaxError) as error:
        raise import_error(path, error) from error


def _as_layer(value: Any) -> Any:
    """Turn text such as torch.nn.ELU into that class. No other name in an argument is looked up."""
    if isinstance(value, str) and value.startswith("torch.nn."):
        layer = getattr(nn, value.rpartition(".")[2], None)
        return layer if isinstance(layer, type) else value
    return value
