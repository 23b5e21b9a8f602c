"""Exact counts and errors of a tokenizer over every window of a corpus."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import torch

from eegloom.core.arrays import Array
from eegloom.corpus.store import Corpus
from eegloom.metrics import perplexity
from eegloom.tokenizer.network import Tokenizer
from eegloom.tokenizer.spectra import amplitude_error, phase_error, standardised
from eegloom.training.hardware import device_of
from eegloom.training.ranks import own_batches, summed


@dataclass(frozen=True)
class Reconstruction:
    counts: Array
    """(code,) how many patches took each."""
    errors: Array
    """(window, amplitude or phase)"""

    @classmethod
    def joined(cls, parts: Collection["Reconstruction"]) -> "Reconstruction":
        return cls(np.sum([p.counts for p in parts], 0), np.concatenate([p.errors for p in parts]))

    def figures(self) -> dict[str, float]:
        amplitude, phase = self.errors.mean(axis=0, dtype=float).tolist()
        return {"amplitude_error": amplitude, "phase_error": phase} | usage_figures(self.counts)


def usage_figures(counts: Array) -> dict[str, float]:
    unused = int(np.sum(counts == 0))
    return {
        "unused_codes": unused,
        "unused_share": unused / len(counts),
        "perplexity": perplexity(counts),
    }


@torch.no_grad()
def reconstruct(tokenizer: Tokenizer, corpus: Corpus) -> Reconstruction:
    device = device_of(tokenizer)
    counts, errors = torch.zeros(tokenizer.config.shape.codes, dtype=torch.long), []
    for channels, part in corpus.by_montage().items():
        electrodes = tokenizer.config.electrode_rows(channels).to(device)
        errors.append(torch.zeros(len(part), 2))
        for windows, batch in own_batches(part, channels):
            signals = batch.to(device)
            tokens, spectra = (
                tokenizer.tokenize(signals, electrodes),
                tokenizer.config.spectra(signals),
            )
            amplitude, phase = tokenizer.decode(tokens, electrodes)
            counts += tokens.flatten().cpu().bincount(minlength=len(counts))
            errors[-1][windows, 0] = amplitude_error(amplitude, standardised(spectra.abs())).cpu()
            errors[-1][windows, 1] = phase_error(phase, spectra).cpu()
    return Reconstruction(summed(counts).numpy(), summed(torch.cat(errors)).numpy())
