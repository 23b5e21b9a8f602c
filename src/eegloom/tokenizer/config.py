"""What a saved tokenizer says of itself."""

import hashlib
from collections.abc import Sequence, Set
from typing import ClassVar

import torch
from torch import Tensor

from eegloom.core.storage import Stored
from eegloom.corpus.settings import PreprocessSettings
from eegloom.corpus.store import Entry
from eegloom.recordings.channels import modern_name
from eegloom.tokenizer.settings import TokenizerShape
from eegloom.tokenizer.spectra import patch_spectra, standardised

UNKNOWN_ELECTRODE = 0


class TokenizerConfig(Stored):
    FORMAT: ClassVar[str] = "tokenizer"

    shape: TokenizerShape
    electrodes: tuple[str, ...]
    preprocess: PreprocessSettings
    simulated: bool
    seen: tuple[str, ...] = ()
    """Hashes of the people and the signals that it was trained or validated on."""
    trained_on: tuple[str, ...] = ()
    """Those of them that shaped its weights."""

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


def marks_of(entry: Entry) -> list[str]:
    """A person is known by name, and a file by content, as another study may name it anew."""
    names = ("/".join(entry.row.person), entry.source or entry.file)
    return [hashlib.sha256(name.encode()).hexdigest()[:12] for name in names]


def is_among(entry: Entry, held_out: str, marks: Set[str]) -> bool:
    """Names count only where people are held out."""
    return not marks.isdisjoint(marks_of(entry)[held_out != "subject" :])
