"""Trunks turn windows into features. To add one, write its file and give it a line in `TRUNKS`."""

from collections.abc import Callable, Mapping
from functools import partial

import torch
from pydantic import Field
from torch import Tensor, nn

from eegloom.core.errors import EegloomError
from eegloom.embedder.foreign.settings import SettledNetwork
from eegloom.embedder.settings import TrunkSizes
from eegloom.embedder.trunks.amplitude import Amplitude
from eegloom.embedder.trunks.backbone import Backbone
from eegloom.embedder.trunks.band_power import BandPower
from eegloom.embedder.trunks.bands import sharing_spectra
from eegloom.embedder.trunks.base import SupervisedTrunk, Trunk
from eegloom.embedder.trunks.compact import Compact
from eegloom.embedder.trunks.convolution import ConvolutionEnergy
from eegloom.embedder.trunks.correlation import Correlation
from eegloom.embedder.trunks.covariance import Covariance, FilterBank
from eegloom.embedder.trunks.csp import CommonSpatialPatterns
from eegloom.embedder.trunks.dynamics import Dynamics
from eegloom.embedder.trunks.encoder import EncoderTrunk, EncoderTrunkConfig
from eegloom.embedder.trunks.evoked import EvokedCovariance, Waveform
from eegloom.embedder.trunks.flicker import CanonicalCorrelation, NarrowBand
from eegloom.embedder.trunks.foreign import ForeignNetwork
from eegloom.embedder.trunks.partial_correlation import PartialCorrelation
from eegloom.embedder.trunks.spatial_filters import PhaseLocking, SpatialFilters
from eegloom.embedder.trunks.time_course import TimeCourse
from eegloom.embedder.trunks.tokenizer import TokenizerEncoder, TokenizerTrunkConfig
from eegloom.nn.signal import SignalInfo

__all__ = ["CustomTrunks", "SignalInfo", "SupervisedTrunk", "Trunk", "TrunkConfig", "Trunks"]

CustomTrunks = Mapping[str, Callable[..., nn.Module]]
"""A user's trunks by name. A `Trunk` class gets the `SignalInfo`, any other the channel count."""


class TrunkConfig(TrunkSizes):
    """Which trunks an embedder has, and their sizes."""

    names: tuple[str, ...]
    """Those of `TRUNKS`."""
    custom: tuple[str, ...] = ()
    """A Python user's trunks, whose code is not stored."""
    tokenizer: TokenizerTrunkConfig | None = None
    """Only the tokenizer trunk needs one."""
    encoder: EncoderTrunkConfig | None = None
    """Only the encoder trunk needs one."""
    networks: dict[str, SettledNetwork] = Field(default_factory=dict)
    """Other people's networks, each with all the arguments that it takes to build it."""
    network_outputs: int = 1
    """How many numbers those are asked for."""
    outputs: int = 1
    """The number of classes, or 1 for a value."""
    time_locked: bool = False
    """Whether the windows are trials, in which it matters when something happens."""


TRUNKS: dict[str, Callable[[SignalInfo, TrunkConfig], Trunk]] = {
    "time": ConvolutionEnergy,
    "dynamics": Dynamics,
    "spectrum": SpatialFilters,
    "amplitude": Amplitude,
    "covariance": Covariance,
    "phase": PhaseLocking,
    "correlation": Correlation,
    "tokenizer": lambda signal, config: TokenizerEncoder(signal, config.tokenizer, config),
    "encoder": lambda signal, config: EncoderTrunk(
        signal, config.encoder, time_locked=config.time_locked
    ),
    "waveform": lambda signal, config: Waveform(signal),
    "evoked": lambda signal, config: EvokedCovariance(signal),
    "canonical": CanonicalCorrelation,
    "narrow_band": NarrowBand,
    "filter_bank": FilterBank,
    "band_power": BandPower,
    "time_course": TimeCourse,
    "csp": lambda signal, config: CommonSpatialPatterns(signal),
    "partial_correlation": lambda signal, config: PartialCorrelation(signal),
    "compact": lambda signal, config: Compact(
        signal, config.outputs, time_locked=config.time_locked
    ),
}


class Trunks(nn.ModuleDict):
    """All trunks of one embedder, by name."""

    signal: SignalInfo
    with_parameters: list[str]
    """The trunks that have parameters."""
    trained: list[str]
    """Those that are not frozen, and so are trained on the labels."""
    in_sample: list[str]
    """The trained trunks that see all training windows, and so have no out-of-fold scores."""
    supervised: list[str]
    """The trunks that are fitted to the labels in closed form."""
    widths: dict[str, int]
    rows: dict[str, int]

    def __init__(self, signal: SignalInfo, config: TrunkConfig, custom: CustomTrunks) -> None:
        super().__init__({name: TRUNKS[name](signal, config) for name in config.names})
        for name, network in config.networks.items():
            self[name] = ForeignNetwork(
                name,
                signal,
                network,
                outputs=config.network_outputs,
                time_locked=config.time_locked,
            )
        if missing := [name for name in config.custom if name not in custom]:
            raise EegloomError(
                f"This model was trained with trunks of its own ({', '.join(missing)}), and a "
                "model stores no code. Pass them: eegloom.load(MODEL, trunks={NAME: CLASS})."
            )
        for name in config.custom:
            if name in self:
                raise EegloomError(
                    f"The embedder has a trunk named '{name}' already. Rename yours."
                )
            self[name] = _build_custom(custom[name], signal)
        if not self:
            raise EegloomError(f"embedder.trunks is empty. Name some of: {', '.join(TRUNKS)}.")
        self.signal = signal
        self.with_parameters = [name for name, trunk in self.items() if list(trunk.parameters())]
        frozen = [name for name, trunk in self.backbones().items() if trunk.is_frozen]
        self.trained = [name for name in self.with_parameters if name not in frozen]
        self.in_sample = [n for n in self.trained if not isinstance(self[n], Compact)]
        self.supervised = [n for n, trunk in self.items() if isinstance(trunk, SupervisedTrunk)]
        self.widths = {name: self._count_features(name) for name in self}
        self.rows = {name: getattr(trunk, "rows", 1) for name, trunk in self.items()}

    def backbones(self) -> dict[str, Backbone]:
        return {name: trunk for name, trunk in self.items() if isinstance(trunk, Backbone)}

    def forward(self, signals: Tensor) -> dict[str, Tensor]:
        """Map (window, channel, sample) to each trunk's (window, feature)."""
        with sharing_spectra():
            return {name: trunk(signals) for name, trunk in self.items()}

    @torch.no_grad()
    def _count_features(self, name: str) -> int:
        shape = 2, len(self.signal.channels), self.signal.samples
        try:
            features = self[name].eval()(torch.zeros(shape))
        except RuntimeError as error:
            raise EegloomError(
                f"The trunk '{name}' cannot read windows of {shape[1]} channels and {shape[2]} "
                f"samples ({error}). Raise preprocess.window_s, or leave that trunk out."
            ) from error
        self[name].train()
        if features.ndim != 2:
            raise EegloomError(
                f"The trunk '{name}' returns the shape {tuple(features.shape)} for 2 windows, "
                "but must return (window, feature)."
            )
        return int(features.shape[1])


def _build_custom(build: Callable[..., nn.Module], signal: SignalInfo) -> nn.Module:
    made = build.func if isinstance(build, partial) else build
    takes_signal = isinstance(made, type) and issubclass(made, Trunk)
    return build(signal if takes_signal else len(signal.channels))
