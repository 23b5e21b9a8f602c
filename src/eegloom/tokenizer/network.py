"""The tokenizer: each second of each electrode becomes one code, from which its spectrum is told.

Three choices keep the codebook in use on a few hours of EEG. The encoder reads spectra, not raw
samples. The code is narrow. And it is centred by batch norm before it is put on the unit sphere,
since otherwise all latents point the same way.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from eegloom.core.storage import Stored
from eegloom.corpus.settings import PreprocessSettings
from eegloom.tokenizer.quantizer import Codebook
from eegloom.tokenizer.settings import TokenizerShape
from eegloom.tokenizer.spectra import patch_spectra, standardised
from eegloom.tokenizer.transformer import UNKNOWN_ELECTRODE, PatchTransformer
from eegloom.training.ranks import SharedBatchNorm
from eegloom.training.weights import load_weights, save_weights

_PHASE_BINS = 16


class TokenizerConfig(Stored):
    FORMAT: ClassVar[str] = "tokenizer"

    shape: TokenizerShape
    electrodes: tuple[str, ...]
    preprocess: PreprocessSettings
    simulated: bool

    @property
    def bins(self) -> int:
        return self.preprocess.rate_hz // 2 + 1

    def spectra(self, signals: Tensor) -> Tensor:
        return patch_spectra(signals, self.preprocess.rate_hz)

    def electrode_rows(self, channels: Sequence[str]) -> Tensor:
        rows = {name: row for row, name in enumerate(self.electrodes, 1)}
        return torch.tensor([rows.get(name, UNKNOWN_ELECTRODE) for name in channels])


class Encoder(nn.Module):
    def __init__(self, config: TokenizerConfig) -> None:
        super().__init__()
        inputs = 2 * config.bins + 2 * _PHASE_BINS
        self.transformer = _transformer(config, inputs, config.shape.encoder_blocks)

    def forward(self, spectra: Tensor, electrodes: Tensor) -> Tensor:
        """Complex (window, channel, patch, bin) to (window, channel, patch, width)."""
        amplitude = spectra.abs()
        # Only slow waves hold their phase long enough for one code a second to carry it.
        slow = torch.view_as_real(spectra[..., :_PHASE_BINS]).flatten(-2)
        slow = slow / slow.square().mean((1, 2, 3), keepdim=True).sqrt().clamp(min=1e-6)
        features = [standardised(amplitude), (amplitude + 0.1).log() / 4, slow / 4]
        return torch.as_tensor(self.transformer(torch.cat(features, dim=-1), electrodes))


class Decoder(nn.Module):
    def __init__(self, config: TokenizerConfig) -> None:
        super().__init__()
        shape = config.shape
        self.transformer = _transformer(config, shape.code_width, shape.decoder_blocks)
        self.head = nn.Linear(shape.width, 3 * config.bins)

    def forward(self, codes: Tensor, electrodes: Tensor) -> tuple[Tensor, Tensor]:
        """Return amplitude (window, channel, patch, bin) and phase (..., bin, 2)."""
        predicted = self.head(self.transformer(codes * codes.shape[-1] ** 0.5, electrodes)).float()
        bins = predicted.shape[-1] // 3
        return predicted[..., :bins], predicted[..., bins:].unflatten(-1, (bins, 2))


class Tokenizer(nn.Module):
    def __init__(self, config: TokenizerConfig) -> None:
        super().__init__()
        self.config = config
        shape = config.shape
        self.encoder = Encoder(config)
        self.to_code = nn.Linear(shape.width, shape.code_width, bias=False)
        self.centre = SharedBatchNorm(shape.code_width, affine=False)
        self.codebook = Codebook(shape.codes, shape.code_width)
        self.decoder = Decoder(config)

    def latents(self, spectra: Tensor, electrodes: Tensor) -> Tensor:
        """Return unit (window x channel x patch, code width), in float32."""
        encoded = self.to_code(self.encoder(spectra, electrodes)).flatten(0, 2)
        return F.normalize(self.centre(encoded.float()))

    def tokenize(self, signals: Tensor, electrodes: Tensor) -> Tensor:
        """(window, channel, sample) to (window, channel, patch, level)."""
        spectra = self.config.spectra(signals)
        tokens = self.codebook.nearest(self.latents(spectra, electrodes))
        return tokens.view(*spectra.shape[:3], 1)

    def decode(self, tokens: Tensor, electrodes: Tensor) -> tuple[Tensor, Tensor]:
        """(window, channel, patch, level) to standardised amplitude, and phase."""
        return self.decoder.forward(self.codebook.codes[tokens[..., 0]], electrodes)

    def save(self, folder: Path) -> None:
        self.config.save(folder)
        save_weights(self, folder)

    @classmethod
    def load(cls, folder: Path) -> Self:
        tokenizer = cls(TokenizerConfig.load(folder))
        load_weights(tokenizer, folder)
        return tokenizer.eval()


def _transformer(config: TokenizerConfig, inputs: int, blocks: int) -> PatchTransformer:
    shape, electrodes = config.shape, len(config.electrodes)
    return PatchTransformer(
        inputs=inputs, width=shape.width, heads=shape.heads, blocks=blocks, electrodes=electrodes
    )
