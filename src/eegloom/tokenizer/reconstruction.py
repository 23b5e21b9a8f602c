"""Exact counts and errors of a tokenizer over every window of a corpus."""

from dataclasses import dataclass

import numpy as np
import torch

from eegloom.core.arrays import Array
from eegloom.corpus.store import Corpus
from eegloom.metrics import perplexity
from eegloom.tokenizer.network import Tokenizer
from eegloom.tokenizer.spectra import amplitude_error, patch_spectra, phase_error, standardised
from eegloom.training.hardware import device_of


@dataclass(frozen=True)
class Reconstruction:
    counts: Array
    """(code,) how many patches took each."""
    amplitude_error: float
    phase_error: float

    def figures(self) -> dict[str, float]:
        errors = {"amplitude_error": self.amplitude_error, "phase_error": self.phase_error}
        return errors | usage_figures(self.counts)


def usage_figures(counts: Array) -> dict[str, float]:
    unused = int(np.sum(counts == 0))
    return {
        "unused_codes": unused,
        "unused_share": unused / len(counts),
        "perplexity": perplexity(counts),
    }


@torch.no_grad()
def reconstruct(tokenizer: Tokenizer, corpus: Corpus) -> Reconstruction:
    """Errors are means over windows."""
    device = device_of(tokenizer)
    counts, errors = np.zeros(tokenizer.config.shape.codes, int), np.zeros(2)
    for channels, part in corpus.by_montage().items():
        electrodes = tokenizer.config.electrode_rows(channels).to(device)
        for batch in part.batches(channels):
            signals = torch.from_numpy(batch).to(device)
            tokens, spectra = tokenizer.tokenize(signals, electrodes), patch_spectra(signals)
            amplitude, phase = tokenizer.decode(tokens, electrodes)
            counts += np.bincount(tokens.flatten().cpu().numpy(), minlength=len(counts))
            errors[0] += amplitude_error(amplitude, standardised(spectra.abs())).sum().item()
            errors[1] += phase_error(phase, spectra).sum().item()
    return Reconstruction(counts, *(errors / len(corpus)).tolist())
