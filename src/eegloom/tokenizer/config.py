"""What a saved tokenizer says of itself."""

from collections.abc import Sequence
from typing import ClassVar

import torch
from torch import Tensor

from eegloom.core.provenance import Provenance
from eegloom.core.storage import Stored
from eegloom.corpus.settings import PreprocessSettings
from eegloom.nn.positions import UNKNOWN_ELECTRODE
from eegloom.recordings.channels import modern_name
from eegloom.tokenizer.settings import TokenizerShape
from eegloom.tokenizer.spectra import patch_spectra, standardised


class TokenizerConfig(Stored):
    FORMAT: ClassVar[str] = "tokenizer"
    VERSION: ClassVar[int] = 2

    shape: TokenizerShape
    electrodes: tuple[str, ...]
    preprocess: PreprocessSettings
    provenance: Provenance = Provenance()

    @property
    def bins(self) -> int:
        return self.preprocess.rate_hz // 2 + 1

    def spectra(self, signals: Tensor) -> Tensor:
        return patch_spectra(signals, self.preprocess.rate_hz)

    def amplitude(self, signals: Tensor) -> Tensor:
        """What the tokenizer predicts: (window, channel, patch, bin), standardised by window."""
        return standardised(self.spectra(signals).abs())

    def name_of(self, channel: str) -> str:
        """LaBraM has a row for T3 and another for T7, so only there does the old spelling count."""
        return channel if self.shape.architecture == "labram" else modern_name(channel)

    def electrode_rows(self, channels: Sequence[str]) -> Tensor:
        rows = {name.upper(): row for row, name in enumerate(self.electrodes, 1)}
        return torch.tensor(
            [rows.get(self.name_of(c).upper(), UNKNOWN_ELECTRODE) for c in channels]
        )
