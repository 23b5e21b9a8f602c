"""The tokenizer: each second of each electrode becomes a code, from which its spectrum is told."""

from pathlib import Path
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from eegloom.core.storage import check_checksums, write_checksums
from eegloom.tokenizer import labram, spectral
from eegloom.tokenizer.config import TokenizerConfig
from eegloom.tokenizer.quantizer import Codebook
from eegloom.tokenizer.spectra import two_sided
from eegloom.tokenizer.waveform import Sample, WaveformCoder
from eegloom.training.weights import load_weights, save_weights


def new_encoder(config: TokenizerConfig) -> labram.Encoder | spectral.Encoder:
    return (labram.Encoder if config.shape.architecture == "labram" else spectral.Encoder)(config)


class Tokenizer(nn.Module):
    """Signals are scaled (window, channel, sample), and `electrodes` their rows in the config."""

    def __init__(self, config: TokenizerConfig) -> None:
        super().__init__()
        self.config, is_labram = config, config.shape.architecture == "labram"
        self.encoder = new_encoder(config)
        self.to_code = labram.ToCode(config) if is_labram else spectral.ToCode(config)
        self.codebook = Codebook(config.shape.codes, config.shape.code_width)
        self.decoder = labram.Decoder(config) if is_labram else spectral.Decoder(config)
        self.waveform = WaveformCoder(config) if config.shape.levels > 1 else None

    def latents(self, signals: Tensor, electrodes: Tensor) -> Tensor:
        """Return unit (window x channel x patch, code width), in float32."""
        return F.normalize(self.to_code(self.encoder(signals, electrodes)))

    def first_level(self, signals: Tensor, electrodes: Tensor) -> Tensor:
        """(window, channel, patch)"""
        return self.codebook.nearest(self.latents(signals, electrodes)).view(*signals.shape[:2], -1)

    def tokenize(self, signals: Tensor, electrodes: Tensor) -> Tensor:
        """(window, channel, patch, level)"""
        return self.with_further_levels(self.first_level(signals, electrodes), signals, electrodes)

    def with_further_levels(self, first: Tensor, signals: Tensor, electrodes: Tensor) -> Tensor:
        if self.waveform is None:
            return first[..., None]
        rest = torch.from_numpy(self.waveform.encode(self.sample(signals, first, electrodes)))
        return torch.cat([first[..., None], _by_window(rest, len(signals)).to(first)], dim=-1)

    def sample(self, signals: Tensor, first_level: Tensor, electrodes: Tensor) -> Sample:
        patches = signals.unflatten(-1, (-1, self.config.preprocess.rate_hz))
        parts = (_by_second(patches), _by_second(first_level), electrodes)
        return Sample(*(part.cpu().numpy() for part in parts))

    def predict(self, tokens: Tensor, electrodes: Tensor) -> tuple[Tensor, Tensor]:
        """The decoder's amplitude and phase, from the first level."""
        return self.decoder.forward(self.codebook.codes[tokens[..., 0]], electrodes)

    def signals(self, tokens: Tensor, electrodes: Tensor) -> Tensor | None:
        """The waveform, on the CPU. One level does not hold it."""
        if self.waveform is None or tokens.shape[-1] == 1:
            return None
        patches = self.waveform.decode(_by_second(tokens).cpu().numpy(), electrodes.cpu().numpy())
        return _by_window(torch.from_numpy(patches), len(tokens)).flatten(2)

    def amplitude(self, tokens: Tensor, electrodes: Tensor, signals: Tensor | None) -> Tensor:
        """Standardised (window, channel, patch, two-sided bin): the waveform's, if there is one."""
        if signals is not None:
            return two_sided(self.config.amplitude(signals))
        amplitude = self.predict(tokens, electrodes)[0]
        return two_sided(amplitude) if amplitude.shape[-1] == self.config.bins else amplitude

    def save(self, folder: Path) -> None:
        self.config.save(folder)
        save_weights(self, folder)
        write_checksums(folder)

    @classmethod
    def load(cls, folder: Path) -> Self:
        tokenizer = cls(TokenizerConfig.load(folder))
        check_checksums(folder)
        load_weights(tokenizer, folder)
        return tokenizer.eval()


def _by_second(values: Tensor) -> Tensor:
    """(window, channel, patch, ...) to (second, channel, ...)."""
    return values.transpose(1, 2).flatten(0, 1)


def _by_window(values: Tensor, windows: int) -> Tensor:
    return torch.unflatten(values, 0, (windows, -1)).transpose(1, 2)
