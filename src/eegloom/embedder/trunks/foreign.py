"""Someone else's network as a trunk, with its own channels, rate and scale."""

import inspect
import warnings
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from eegloom.core.errors import EegloomError, format_list
from eegloom.embedder.foreign.build import build_network
from eegloom.embedder.foreign.settings import NetworkSettings
from eegloom.embedder.trunks.backbone import Backbone
from eegloom.nn.resampling import Resample
from eegloom.nn.signal import SignalInfo


class ForeignNetwork(Backbone):
    """A pretrained braindecode model gives its features, since its own head knew other labels.

    Any other network's output is taken as it is: as scores if it has as many numbers as were asked
    for, and else as features.
    """

    def __init__(
        self,
        name: str,
        signal: SignalInfo,
        settings: NetworkSettings,
        *,
        outputs: int,
        time_locked: bool,
    ) -> None:
        super().__init__(signal)
        self.channels = settings.channels or signal.channels
        if lacking := [channel for channel in self.channels if channel not in signal.channels]:
            raise EegloomError(
                f"The network '{name}' is to read {', '.join(lacking)}, but the embedder has only "
                f"{format_list(signal.channels)}."
            )
        self.picked = [signal.channels.index(channel) for channel in self.channels]
        self.gain, rate_hz = signal.scale_uv / settings.scale_uv, settings.rate_hz or signal.rate_hz
        self.resample = Resample(signal.samples, signal.rate_hz, rate_hz)
        own = replace(
            signal,
            channels=self.channels,
            rate_hz=rate_hz,
            samples=self.resample.samples,
            scale_uv=settings.scale_uv,
        )
        try:
            with warnings.catch_warnings(action="ignore"):
                self._build(settings, own, outputs, time_locked=time_locked)
        except EegloomError:
            raise
        except Exception as error:  # It is someone else's code, which may raise anything.
            raise EegloomError(
                f"The network '{name}' does not work for windows of {len(own.channels)} channels "
                f"and {own.samples} samples at {rate_hz} Hz ({type(error).__name__}: "
                f"{' '.join(str(error).split()):.300}). Check its arguments, channels and rate_hz, "
                "and preprocess.window_s."
            ) from error
        if settings.is_frozen:
            self.freeze()

    def encode(self, signals: Tensor) -> Tensor:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Using padding='same'")  # It remarks on a copy.
            output = self.body(self.resample(signals[:, self.picked]) * self.gain, **self.options)
        features: Tensor = output["features"] if isinstance(output, dict) else output
        flat = features.reshape(features.shape[0], -1)
        if self.gives_scores:
            return flat
        channels = len(self.channels)
        if features.ndim == 3 and self.gives_tokens and features.shape[1] % channels == 0:
            return torch.unflatten(features, 1, (channels, -1))
        if features.ndim == 4 and self.gives_tokens and features.shape[1] == channels:
            return features
        return flat[:, None, None]

    def _build(
        self, settings: NetworkSettings, own: SignalInfo, outputs: int, *, time_locked: bool
    ) -> None:
        self.body = build_network(settings, own, outputs)
        accepted = inspect.signature(self.body.forward).parameters
        self.options: dict[str, Any] = {}
        if "ch_names" in accepted:
            self.options["ch_names"] = list(self.channels)
        self.gives_scores, self.gives_tokens = False, not settings.braindecode
        if settings.braindecode and settings.weights:
            if "return_features" in accepted:
                self.options["return_features"] = self.gives_tokens = True
            self.body.final_layer = _pass_through(self.body.final_layer)
        elif self.encode_example()[0].numel() == outputs:
            self.gives_scores = True
            return
        self.add_head(self.channels, time_locked=time_locked)


def _pass_through(final_layer: object) -> nn.Module:
    """Return a stand-in that changes nothing. ATCNet has a list of final layers."""
    if isinstance(final_layer, nn.ModuleList):
        return nn.ModuleList(nn.Identity() for _ in final_layer)
    return nn.Identity()
