"""The spectrum trunk's views. Raw phase is noise, so each pools over short segments."""

import numpy as np
import torch
from torch import Tensor, nn

from eegloom.nn.spectra import fourier, magnitude

_AMPLITUDE_FLOOR = 1e-3
_MAX_DERIVATIONS = 16
_KNEE_HZ = 10  # Bands are about even below this, and widen above it.
_MAX_PAIRS = 256  # A dense cap has more pairs than a covariance could be estimated for.


class Bands(nn.Module):
    """Tapered, overlapping seconds of a window, and their pooling into frequency bands."""

    taper: Tensor
    pooling: Tensor

    def __init__(self, count: int, highest_hz: int, rate_hz: int) -> None:
        super().__init__()
        highest_hz = min(highest_hz, rate_hz // 2)
        edges = np.geomspace(1 + _KNEE_HZ, highest_hz + 1 + _KNEE_HZ, count + 1) - _KNEE_HZ
        edges, hz = np.unique(edges.round())[:, None], np.arange(1, highest_hz + 1)
        self.edges = [int(edge) for edge in edges[:, 0]]
        inside = torch.from_numpy((edges[:-1] <= hz) & (hz < edges[1:])).float()
        self.register_buffer("pooling", (inside / inside.sum(1, keepdim=True)).T, persistent=False)
        self.register_buffer("taper", torch.hann_window(rate_hz), persistent=False)

    def spectra(self, signals: Tensor, per_second: int = 4) -> Tensor:
        """(window, channel, sample) to (window, channel, segment, hertz from 1, 2)."""
        segments = signals.float().unfold(-1, len(self.taper), len(self.taper) // per_second)
        tapered = (segments - segments.mean(-1, keepdim=True)) * self.taper
        return fourier(tapered, slice(1, len(self.pooling) + 1))


class Amplitude(nn.Module):
    """Each electrode's spectrum and, where there are few, those of their differences."""

    pairs: Tensor

    def __init__(self, channels: int, bands: Bands) -> None:
        super().__init__()
        self.bands = bands
        self.register_buffer(
            "pairs", _pairs(channels, _MAX_DERIVATIONS - channels), persistent=False
        )
        self.rows = channels + self.pairs.shape[1]

    def forward(self, signals: Tensor) -> Tensor:
        if self.pairs.shape[1]:
            signals = torch.cat([signals, signals[:, self.pairs[0]] - signals[:, self.pairs[1]]], 1)
        # An artefact sways mean amplitude less than mean power.
        amplitude = magnitude(self.bands.spectra(signals)).mean(2) @ self.bands.pooling
        return (amplitude + _AMPLITUDE_FLOOR).log().flatten(1)


class Filtered(nn.Module):
    """The spectra of learned mixtures of electrodes, which can look past noise that they share.

    With `phase_only`, every amplitude is 1, so a mixture is strong where its electrodes are locked.
    """

    def __init__(
        self, channels: int, filters: int, bands: Bands, *, phase_only: bool = False
    ) -> None:
        super().__init__()
        self.bands, self.phase_only, self.rows = bands, phase_only, filters
        self.filters = nn.Parameter(torch.randn(filters, channels) / channels**0.5)

    def forward(self, signals: Tensor) -> Tensor:
        # Mixing after the transform spares its gradient, and half the segments are enough here.
        spectra = self.bands.spectra(signals, per_second=2)
        if self.phase_only:
            spectra = spectra / (magnitude(spectra)[..., None] + 1e-9)
        parts = spectra.movedim(-1, 2).flatten(2, 3)
        mixed = (self.filters @ parts.flatten(2)).unflatten(2, parts.shape[2:]).float()
        power = mixed.square().mean(2) @ self.bands.pooling
        return torch.flatten((power.float() + _AMPLITUDE_FLOOR**2).log() / 2, 1)


class Correlation(nn.Module):
    """Fisher's z of the correlation of each pair of electrodes, in each band."""

    pairs: Tensor

    def __init__(self, channels: int, bands: Bands) -> None:
        super().__init__()
        self.bands = bands
        self.register_buffer("pairs", _pairs(channels, _MAX_PAIRS), persistent=False)

    def forward(self, signals: Tensor) -> Tensor:
        # (window, hertz, channel, segment x real or imaginary)
        parts = self.bands.spectra(signals).permute(0, 3, 1, 2, 4).flatten(3)
        power = parts.square().mean(-1)
        first, second = self.pairs[0], self.pairs[1]
        products = (parts @ parts.mT).flatten(2)
        cross = products[..., first * parts.shape[2] + second] / parts.shape[-1]
        # Every hertz of a band counts alike, however steeply the spectrum falls.
        weights = 1 / (power.mean(-1, keepdim=True) + 1e-10)
        cross, power = ((v * weights).mT @ self.bands.pooling for v in (cross, power))
        correlation = cross / (power[:, first] * power[:, second] + 1e-12).sqrt()
        return torch.atanh(0.999 * correlation.clamp(-1, 1)).flatten(1)


def _pairs(channels: int, most: int) -> Tensor:
    """(2, pair): all of them, or an even sample."""
    pairs = torch.triu_indices(channels, channels, 1)
    kept = np.linspace(0, pairs.shape[1] - 1, max(0, min(pairs.shape[1], most))).round()
    return pairs[:, kept.astype(int)]
