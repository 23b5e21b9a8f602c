"""The tokenizer's network: a VQ-VAE that reconstructs each patch's spectrum from its code.

A patch is one second of one channel. Its first-level code comes from the encoder and the codebook.
Any additional levels come from the waveform coder. As in LaBraM: Jiang et al. (2024), ICLR.
"""

from pathlib import Path
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from eegloom.tokenizer.config import TokenizerConfig
from eegloom.tokenizer.labram import LabramDecoder, LabramEncoder, LabramProjection
from eegloom.tokenizer.quantizer import Codebook
from eegloom.tokenizer.spectra import two_sided
from eegloom.tokenizer.spectral import SpectralDecoder, SpectralEncoder, SpectralProjection
from eegloom.tokenizer.waveform import Seconds, WaveformCoder
from eegloom.training.weights import load_weights, save_weights


def new_patch_encoder(config: TokenizerConfig) -> LabramEncoder | SpectralEncoder:
    """Make an untrained encoder of the config's architecture."""
    if config.shape.architecture == "labram":
        return LabramEncoder(config)
    return SpectralEncoder(config)


class Tokenizer(nn.Module):
    """A tokenizer turns signals into tokens, and tokens back into spectra or signals.

    In its methods, `signals` is (window, channel, sample) in units of `preprocess.scale_uv`,
    `tokens` is (window, channel, patch, level), and `electrodes` is (channel,), from
    `config.electrode_rows`.
    """

    def __init__(self, config: TokenizerConfig) -> None:
        super().__init__()
        self.config = config
        is_labram = config.shape.architecture == "labram"
        self.encoder = new_patch_encoder(config)
        self.to_code = LabramProjection(config) if is_labram else SpectralProjection(config)
        self.codebook = Codebook(config.shape.codes, config.shape.code_width)
        self.decoder = LabramDecoder(config) if is_labram else SpectralDecoder(config)
        self.waveform = WaveformCoder(config) if config.shape.levels > 1 else None

    def latents(self, signals: Tensor, electrodes: Tensor) -> Tensor:
        """Return each patch's unit vector, as float32 (window x channel x patch, code width)."""
        return F.normalize(self.to_code(self.encoder(signals, electrodes)))

    def first_level(self, signals: Tensor, electrodes: Tensor) -> Tensor:
        """Return each patch's first-level code, as (window, channel, patch)."""
        return self.codebook.nearest(self.latents(signals, electrodes)).view(*signals.shape[:2], -1)

    def tokenize(self, signals: Tensor, electrodes: Tensor) -> Tensor:
        """Return each patch's codes, as (window, channel, patch, level)."""
        return self.add_waveform_levels(self.first_level(signals, electrodes), signals, electrodes)

    def add_waveform_levels(self, first: Tensor, signals: Tensor, electrodes: Tensor) -> Tensor:
        """Extend first-level (window, channel, patch) codes to (window, channel, patch, level)."""
        if self.waveform is None:
            return first[..., None]
        codes = self.waveform.encode(self.split_into_seconds(signals, first, electrodes))
        additional = _by_window(torch.from_numpy(codes), len(signals)).to(first)
        return torch.cat([first[..., None], additional], dim=-1)

    def split_into_seconds(self, signals: Tensor, first: Tensor, electrodes: Tensor) -> Seconds:
        """Arrange signals and their first-level codes as the waveform coder takes them."""
        patches = signals.unflatten(-1, (-1, self.config.preprocess.rate_hz))
        return Seconds(
            patches=_by_second(patches).cpu().numpy(),
            first_level=_by_second(first).cpu().numpy(),
            electrodes=electrodes.cpu().numpy(),
        )

    def predict(self, tokens: Tensor, electrodes: Tensor) -> tuple[Tensor, Tensor]:
        """Return the amplitude and phase that the decoder predicts from the first level."""
        return self.decoder.forward(self.codebook.codes[tokens[..., 0]], electrodes)

    def decode_signals(self, tokens: Tensor, electrodes: Tensor) -> Tensor | None:
        """Decode tokens to (window, channel, sample) on the CPU, or None if they have one level."""
        if self.waveform is None or tokens.shape[-1] == 1:
            return None
        patches = self.waveform.decode(_by_second(tokens).cpu().numpy(), electrodes.cpu().numpy())
        return _by_window(torch.from_numpy(patches), len(tokens)).flatten(2)

    def decode_amplitude(
        self, tokens: Tensor, electrodes: Tensor, signals: Tensor | None
    ) -> Tensor:
        """Return the tokens' standardised spectra, as (window, channel, patch, two-sided bin).

        They are measured from the decoded `signals` if there are any, and otherwise predicted from
        the first level.
        """
        if signals is not None:
            return two_sided(self.config.amplitude(signals))
        amplitude, _ = self.predict(tokens, electrodes)
        is_one_sided = amplitude.shape[-1] == self.config.bins
        return two_sided(amplitude) if is_one_sided else amplitude

    def save(self, folder: Path) -> None:
        self.config.save(folder)
        save_weights(self, folder)

    @classmethod
    def load(cls, folder: Path) -> Self:
        tokenizer = cls(TokenizerConfig.load(folder))
        load_weights(tokenizer, folder)
        return tokenizer.eval()


def _by_second(values: Tensor) -> Tensor:
    """Rearrange (window, channel, patch, ...) to (second, channel, ...)."""
    return values.transpose(1, 2).flatten(0, 1)


def _by_window(values: Tensor, windows: int) -> Tensor:
    """Rearrange (second, channel, ...) to (window, channel, patch, ...)."""
    return torch.unflatten(values, 0, (windows, -1)).transpose(1, 2)
