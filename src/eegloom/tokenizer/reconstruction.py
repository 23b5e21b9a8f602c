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
from eegloom.training.ranks import own_batches, summed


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
    counts, errors = torch.zeros(tokenizer.config.shape.codes, dtype=torch.long), []
    for channels, part in corpus.by_montage().items():
        electrodes = tokenizer.config.electrode_rows(channels).to(device)
        errors.append(torch.zeros(len(part), 2))
        for windows, batch in own_batches(part, channels):
            signals = batch.to(device)
            tokens, spectra = tokenizer.tokenize(signals, electrodes), patch_spectra(signals)
            amplitude, phase = tokenizer.decode(tokens, electrodes)
            counts += tokens.flatten().cpu().bincount(minlength=len(counts))
            errors[-1][windows, 0] = amplitude_error(amplitude, standardised(spectra.abs())).cpu()
            errors[-1][windows, 1] = phase_error(phase, spectra).cpu()
    means = summed(torch.cat(errors)).double().mean(0)
    return Reconstruction(summed(counts).numpy(), *means.tolist())
