"""A tokenizer's losses for each window, and its exact counts over a corpus."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from eegloom.core.arrays import Array
from eegloom.corpus.store import Corpus
from eegloom.metrics import perplexity
from eegloom.nn.distributed import all_reduce_sum
from eegloom.tokenizer.network import Tokenizer
from eegloom.tokenizer.spectra import amplitude_error
from eegloom.training.hardware import device_of
from eegloom.training.ranks import rank_batches

_TERMS = ("amplitude_loss", "phase_loss", "commitment_loss")


@dataclass(frozen=True)
class Reconstruction:
    counts: Array
    """(level, code) how many patches took each."""
    windows: dict[str, Array]
    """Each loss term, as (window,)."""

    @classmethod
    def joined(cls, parts: Collection["Reconstruction"]) -> "Reconstruction":
        windows = {term: np.concatenate([part.windows[term] for part in parts]) for term in _TERMS}
        return cls(np.sum([part.counts for part in parts], axis=0), windows)

    def metrics(self) -> dict[str, float]:
        """Of the first level."""
        means = {name: float(values.mean(dtype=float)) for name, values in self.windows.items()}
        return (
            {"amplitude_error": means.pop("amplitude_loss")} | means | usage_metrics(self.counts[0])
        )


def usage_metrics(counts: Array) -> dict[str, float]:
    unused = int(np.sum(counts == 0))
    return {
        "unused_codes": unused,
        "unused_share": unused / len(counts),
        "perplexity": perplexity(counts),
    }


def losses(
    tokenizer: Tokenizer, signals: Tensor, electrodes: Tensor
) -> tuple[dict[str, Tensor], Tensor, Tensor]:
    """Each window's loss terms, and its patches' latents and tokens."""
    latents = tokenizer.latents(signals, electrodes)
    tokens = tokenizer.codebook.nearest(latents)
    codes = tokenizer.codebook.codes[tokens]
    straight_through = (latents + (codes - latents).detach()).view(
        *signals.shape[:2], -1, codes.shape[1]
    )
    amplitude, phase = tokenizer.decoder(straight_through, electrodes)
    terms = {
        "amplitude_loss": amplitude_error(amplitude, tokenizer.config.amplitude(signals)),
        "phase_loss": tokenizer.decoder.phase_loss(phase, signals),
        "commitment_loss": (latents - codes).square().view(len(signals), -1).mean(1),
    }
    return terms, latents, tokens


@torch.no_grad()
def reconstruct(tokenizer: Tokenizer, corpus: Corpus) -> Reconstruction:
    """Nothing here is random, and a window's figures depend on no other window."""
    device, shape = device_of(tokenizer), tokenizer.config.shape
    counts = torch.zeros(shape.levels, shape.codes, dtype=torch.long)
    windows = torch.zeros(len(_TERMS), len(corpus))
    for channels, rows in corpus.montage_windows().items():
        electrodes = tokenizer.config.electrode_rows(channels).to(device)
        for own, batch in rank_batches(corpus.subset(rows), channels):
            terms, _, tokens = losses(tokenizer, signals := batch.to(device), electrodes)
            windows[:, rows[own]] = torch.stack([terms[name] for name in _TERMS]).cpu()
            levels = tokenizer.with_further_levels(
                tokens.view(*signals.shape[:2], -1), signals, electrodes
            )
            for level, codes in enumerate(levels.flatten(0, 2).T.cpu()):
                counts[level] += codes.bincount(minlength=shape.codes)
    return Reconstruction(
        all_reduce_sum(counts).numpy(),
        dict(zip(_TERMS, all_reduce_sum(windows).numpy(), strict=True)),
    )
