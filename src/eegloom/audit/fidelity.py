"""How much of the signal the tokens keep, beside the mean spectrum and k-means of the same size."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from eegloom.core.arrays import Array
from eegloom.corpus.store import Corpus
from eegloom.tokenizer.config import TokenizerConfig
from eegloom.tokenizer.kmeans import kmeans, nearest
from eegloom.tokenizer.network import Tokenizer
from eegloom.tokenizer.spectra import phase_error, two_sided
from eegloom.training.hardware import device_of

_BANDS_HZ = {
    "delta": (0, 4),
    "theta": (4, 8),
    "alpha": (8, 13),
    "beta": (13, 30),
    "gamma": (30, None),
}
_KMEANS_PATCHES = 50_000
_NOISE_SHARE = 0.01


@dataclass(frozen=True)
class Baselines:
    mean: Array
    """(bin,)"""
    centres: Array
    """(code, bin)"""

    def quantized(self, amplitude: Tensor) -> Tensor:
        patches = amplitude.flatten(0, 2).numpy()
        owners = nearest(patches, _bin_weights(patches.shape[1]), self.centres)
        return torch.from_numpy(self.centres[owners]).view_as(amplitude)


def fit_baselines(
    training: Corpus, config: TokenizerConfig, patches: int = _KMEANS_PATCHES
) -> Baselines:
    sample = training.usable().at_most_patches(patches)
    spectra = np.concatenate(
        [config.amplitude(signals).flatten(0, 2) for signals, *_ in batches(sample)]
    )
    return Baselines(
        spectra.mean(0), kmeans(spectra, _bin_weights(config.bins), config.shape.codes, 15)
    )


def batches(corpus: Corpus) -> Iterator[tuple[Tensor, tuple[str, ...], Array]]:
    """Signals, their channels, and their windows' numbers."""
    for channels, windows in corpus.montage_windows().items():
        for start in range(0, len(windows), 32):
            own = windows[start : start + 32]
            yield torch.from_numpy(corpus.read(own, channels)), channels, own


@torch.no_grad()
def fidelity(tokenizer: Tokenizer, corpus: Corpus, baselines: Baselines) -> dict[str, Any]:
    """Sums are taken over all windows first, and then divided."""
    config, device = tokenizer.config, device_of(tokenizer)
    sums: dict[str, Any] = defaultdict(float)
    for signals, channels, windows in batches(corpus):
        electrodes, true = config.electrode_rows(channels).to(device), config.amplitude(signals)
        tokens = tokenizer.tokenize(signals.to(device), electrodes)
        guesses = {
            "tokenizer": tokenizer.amplitude(tokens, electrodes, None).cpu(),
            "kmeans": two_sided(baselines.quantized(true)),
            "mean_spectrum": two_sided(torch.from_numpy(baselines.mean)),
        }
        for name, guess in guesses.items():
            sums[name] += (guess - two_sided(true)).square().mean((1, 2)).sum(0).double().numpy()
        direction = tokenizer.decoder.direction(tokenizer.predict(tokens, electrodes)[1]).cpu()
        sums["phase"] += phase_error(direction, config.spectra(signals)).sum().item()
        if (decoded := tokenizer.signals(tokens, electrodes)) is not None:
            sums["error"] += (decoded - signals).square().sum().item()
            sums["energy"] += signals.square().sum().item()
        noisy = tokenizer.tokenize(
            _with_noise(signals, corpus.subset(windows)).to(device), electrodes
        )
        sums["unchanged"] += (noisy == tokens).float().mean((1, 2)).sum(0).double().cpu().numpy()

    names = ("tokenizer", "kmeans", "mean_spectrum")
    return {
        "windows": len(corpus),
        "amplitude_error": {name: _by_band(sums[name] / len(corpus)) for name in names},
        # Neither baseline has a phase, and that scores 1.
        "phase_error": {"tokenizer": sums["phase"] / len(corpus), "no_phase": 1.0},
        "unchanged_by_noise": {
            f"level_{n}": s / len(corpus) for n, s in enumerate(sums["unchanged"].tolist())
        },
    } | ({"waveform_error": sums["error"] / sums["energy"]} if sums["energy"] else {})


def _bin_weights(bins: int) -> Array:
    """The first and the last bin have no mirror."""
    return np.pad(np.full(bins - 2, 2, np.float32), 1, constant_values=1)


def _by_band(errors: Array) -> dict[str, float]:
    """From each two-sided bin's error."""
    hz = np.abs(np.fft.fftfreq(len(errors), 1 / len(errors)))
    bands = {name: (low <= hz) & (hz < (high or np.inf)) for name, (low, high) in _BANDS_HZ.items()}
    return {"all": float(errors.mean())} | {
        name: float(errors[own].mean()) for name, own in bands.items()
    }


def _with_noise(signals: Tensor, windows: Corpus) -> Tensor:
    """White noise of a hundredth of each window's RMS, seeded by its content and place."""
    seeds = (
        [int(windows.entries[e].file[:8], 16), at]
        for e, at in windows.table[["entry", "offset"]].tolist()
    )
    noise = np.stack(
        [np.random.default_rng(s).standard_normal(signals.shape[1:], "f") for s in seeds]
    )
    return signals + torch.from_numpy(noise) * _NOISE_SHARE * signals.std((1, 2), keepdim=True)
