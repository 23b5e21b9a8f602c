"""The tokenizer trunk: the pretrained encoder's output, before it is quantized."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from eegloom.core.errors import EegloomError
from eegloom.core.section import Section
from eegloom.embedder.settings import TrunkSizes
from eegloom.embedder.trunks.base import Trunk
from eegloom.embedder.trunks.spread import SpreadChannels
from eegloom.nn.signal import SignalInfo
from eegloom.tokenizer.config import TokenizerConfig
from eegloom.tokenizer.network import new_patch_encoder


class TokenizerTrunkConfig(Section):
    """What it takes to rebuild a tokenizer's encoder for the embedder's channels."""

    tokenizer: TokenizerConfig
    recorded_names: tuple[str, ...]
    """The channels as most training files name them, since LaBraM tells T3 from T7."""


class TokenizerEncoder(Trunk):
    """A projection of each channel's encoded patches, averaged over the window."""

    electrodes: Tensor

    def __init__(
        self, signal: SignalInfo, config: TokenizerTrunkConfig | None, sizes: TrunkSizes
    ) -> None:
        super().__init__(signal)
        if config is None:
            raise EegloomError(
                "embedder.trunks names tokenizer, but none was given. Pass one, or leave it out."
            )
        self.encoder = new_patch_encoder(config.tokenizer)
        self.narrow = nn.Linear(config.tokenizer.shape.width, sizes.tokenizer_outputs)
        self.spread = SpreadChannels(signal, sizes.max_channels)
        electrodes = self.spread.select(config.tokenizer.electrode_rows(config.recorded_names))
        self.register_buffer("electrodes", electrodes, persistent=False)

    def forward(self, signals: Tensor) -> Tensor:
        if missing := -self.signal.samples % self.signal.rate_hz:  # A patch lasts a whole second.
            signals = F.pad(signals, (0, missing))
        encoded = self.encoder(self.spread(signals), self.electrodes)
        return torch.flatten(self.narrow(encoded.mean(2)).float(), 1)
