"""Someone else's weights, from a file, a folder or the Hugging Face hub."""

import json
import re
from collections.abc import Collection
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from eegloom.core.console import log
from eegloom.core.errors import EegloomError, format_list
from eegloom.embedder.foreign.build import BRAINDECODE_FACTS
from eegloom.embedder.foreign.files import CONFIG, find_weights
from eegloom.embedder.foreign.settings import NetworkSettings
from eegloom.recordings.channels import standard_name

_NO_ARGUMENTS = {*BRAINDECODE_FACTS, "input_window_seconds", "braindecode_version"}
_MAX_MISSING_SHARE = 0.1
_NAMED_WEIGHTS = 5


def add_saved_config(settings: NetworkSettings, channels: Collection[str]) -> NetworkSettings:
    """Take the arguments that braindecode saved with the weights, and their order of channels."""
    if not (settings.braindecode and settings.weights):
        return settings
    path = find_weights(settings.weights).with_name(CONFIG)
    if not path.is_file():
        return settings
    try:
        saved = dict(json.loads(path.read_bytes()))
        order = tuple(standard_name(row["ch_name"]) for row in saved.get("chs_info") or [])
    except (ValueError, TypeError, KeyError) as error:
        raise EegloomError(f"{path} is not a config that braindecode saved: {error}.") from error
    arguments = {name: value for name, value in saved.items() if name not in _NO_ARGUMENTS}
    changes: dict[str, Any] = {"arguments": arguments | settings.arguments}
    if not settings.channels and order and set(order) <= set(channels):
        changes["channels"] = order
    if not settings.rate_hz and saved.get("sfreq"):
        changes["rate_hz"] = round(saved["sfreq"])
    return settings.model_copy(update=changes)


def load_foreign_weights(network: nn.Module, source: str) -> None:
    """Load the weights that the network has a place for. A few may be missing, with a warning."""
    renames = getattr(network, "mapping", None) or {}  # braindecode's, of its earlier names.
    saved = {renames.get(name, name): values for name, values in _read(source).items()}
    weights, missing = network.state_dict(), []
    for name, own in weights.items():
        if name not in saved or not _copy_if_it_fits(name, saved[name], own):
            missing.append(name)
    listed = format_list(missing, _NAMED_WEIGHTS)
    lacking = sum(weights[name].numel() for name in missing)
    if lacking > _MAX_MISSING_SHARE * sum(values.numel() for values in weights.values()):
        raise EegloomError(
            f"The weights at {source} do not fit {type(network).__name__}: {listed} are missing or "
            "have other shapes. Check its name, arguments and channels."
        )
    if missing:
        log.warning("%s has no weights that fit %s, so those start at random.", source, listed)


def _copy_if_it_fits(name: str, saved: Tensor, own: Tensor) -> bool:
    """An embedding of time also fits if it was saved for longer windows, as LaBraM's is."""
    if re.search("(temporal|time)_embed", name) and saved.ndim == own.ndim:
        saved = saved[tuple(map(slice, own.shape))]
    if saved.shape == own.shape:
        own.copy_(saved)
    return saved.shape == own.shape


def _read(source: str) -> dict[str, Tensor]:
    file = find_weights(source)
    try:
        if file.suffix == ".safetensors":
            return load_file(file)
        return dict(torch.load(file, "cpu", weights_only=True))
    except Exception as error:  # What a damaged file raises depends on its bytes.
        raise EegloomError(
            f"{file} is damaged, or holds more than weights. Save the network's state_dict()."
        ) from error
