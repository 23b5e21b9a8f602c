"""Someone else's network as a trunk, with its own channels, rate and scale."""

import inspect
import warnings
from typing import Any

import torch
from torch import Tensor, nn

from eegloom.core.errors import EegloomError
from eegloom.embedder.foreign.build import build_network, find_backbone, interpolation_targets
from eegloom.embedder.foreign.feeder import Feeder
from eegloom.embedder.foreign.settings import SettledNetwork
from eegloom.embedder.trunks.backbone import Backbone
from eegloom.nn.signal import SignalInfo
from eegloom.nn.transformer import count_attention_chunks

_SHORTEST_STRIDE = 32  # In samples: that of EEGPT, whose attention takes each patch as a sequence.


class ForeignNetwork(Backbone):
    """A pretrained braindecode model gives its features, since its own head knew other labels.

    Any other network's output is taken as it is: as scores if it has as many numbers as were asked
    for, and else as features.
    """

    def __init__(
        self,
        name: str,
        signal: SignalInfo,
        settings: SettledNetwork,
        *,
        outputs: int,
        time_locked: bool,
    ) -> None:
        super().__init__(signal)
        self.feeder = Feeder(signal, settings)
        fed = self.feeder.signal
        try:
            with warnings.catch_warnings(action="ignore"):
                self._build(settings, fed, outputs, time_locked=time_locked)
        except EegloomError:
            raise
        except Exception as error:  # It is someone else's code, which may raise anything.
            raise EegloomError(
                f"The network '{name}' does not work for windows of {len(fed.channels)} channels "
                f"and {fed.samples} samples at {fed.rate_hz} Hz ({type(error).__name__}: "
                f"{' '.join(str(error).split()):.300}). Check its arguments, channels and rate_hz, "
                "and preprocess.window_s."
            ) from error
        if settings.is_frozen:
            self.freeze()

    def encode(self, signals: Tensor) -> Tensor:
        features = self._run_body(self.feeder(signals))
        flat, channels = features.reshape(features.shape[0], -1), len(self.channels)
        if self.gives_scores:
            return flat
        if features.ndim == 3 and self.tokens == "time":
            return features[:, None]
        if features.ndim == 3 and self.tokens == "time_then_channels":
            return torch.unflatten(features, 1, (-1, channels)).transpose(1, 2)
        if features.ndim == 3 and self.tokens == "channels" and features.shape[1] % channels == 0:
            return torch.unflatten(features, 1, (channels, -1))
        if features.ndim == 4 and self.tokens == "channels" and features.shape[1] == channels:
            return features
        return flat[:, None, None]

    def _run_body(self, inputs: Tensor) -> Tensor:
        """A transformer may attend within each channel or patch, as one sequence of its batch."""
        sequences = max(len(self.channels), self.feeder.signal.samples // _SHORTEST_STRIDE)
        if (chunks := count_attention_chunks(inputs, sequences)) > 1:
            return torch.cat([self._run_body(chunk) for chunk in inputs.tensor_split(chunks)])
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Using padding='same'")  # It remarks on a copy.
            warnings.filterwarnings("ignore", "A window was not provided")  # BIOT means to.
            output = self.body(inputs, **self.options)
        features: Tensor = output["features"] if isinstance(output, dict) else output
        return features

    def _build(
        self, settings: SettledNetwork, fed: SignalInfo, outputs: int, *, time_locked: bool
    ) -> None:
        self.body = build_network(settings, fed, outputs)
        if settings.braindecode == "EEGNet":  # On a CPU, its convolutions are then twice as fast.
            self.body.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.channels = tuple(each.channel or each.name for each in self.feeder.inputs)
        """The channels that the tokens stand for."""
        positions = self.signal.positions
        accepted = set(inspect.signature(self.body.forward).parameters)
        if settings.tokens and (targets := interpolation_targets(type(self.body))):
            positions = {row["ch_name"]: tuple(row["loc"][:3]) for row in targets}
            self.channels = tuple(positions)
            # The wrapper's forward hides the arguments that it passes on.
            hidden = inspect.signature(find_backbone(type(self.body)).forward).parameters
            accepted |= hidden.keys() & {"return_features"}
        self.options: dict[str, Any] = {}
        if "ch_names" in accepted:
            self.options["ch_names"] = list(fed.channels)
        self.gives_scores, self.tokens = False, "neither" if settings.braindecode else "channels"
        if settings.braindecode and settings.weights:
            if "return_features" in accepted:
                self.options["return_features"], self.tokens = True, settings.tokens or "channels"
            self.body.final_layer = _pass_through(self.body.final_layer)
        elif self.encode_example()[0].numel() == outputs:
            self.gives_scores = True
            return
        self.add_head(self.channels, positions, time_locked=time_locked)


def _pass_through(final_layer: object) -> nn.Module:
    """Return a stand-in that changes nothing. ATCNet has a list of final layers."""
    if isinstance(final_layer, nn.ModuleList):
        return nn.ModuleList(nn.Identity() for _ in final_layer)
    return nn.Identity()
