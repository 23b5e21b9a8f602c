"""Short-time spectra and frequency bands, which several trunks start from."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from eegloom.nn.signal import SignalInfo
from eegloom.nn.spectra import fourier

AMPLITUDE_FLOOR = 1e-3
"""Added before a logarithm, so that a flat channel stays finite."""

_KNEE_HZ = 10  # Bands are about even below this, and widen above it.


class Bands(nn.Module):
    """Up to `count` bands between 1 Hz and `highest_hz`, each at least a hertz wide."""

    taper: Tensor
    pooling: Tensor
    """A (hertz, band) matrix that takes the mean over each band."""

    def __init__(self, signal: SignalInfo, count: int, highest_hz: int) -> None:
        super().__init__()
        self.rate_hz = signal.rate_hz
        self.has_part_second = signal.samples % signal.rate_hz > 0
        highest_hz = min(highest_hz, signal.rate_hz // 2)
        edges = np.geomspace(1 + _KNEE_HZ, highest_hz + 1 + _KNEE_HZ, count + 1) - _KNEE_HZ
        edges = np.unique(edges.round())[:, None]
        self.edges_hz = [int(edge) for edge in edges[:, 0]]
        hz = np.arange(1, highest_hz + 1)
        inside = torch.from_numpy((edges[:-1] <= hz) & (hz < edges[1:])).float()
        self.register_buffer("pooling", (inside / inside.sum(1, keepdim=True)).T, persistent=False)
        taper = torch.hann_window(min(signal.rate_hz, signal.samples))
        self.register_buffer("taper", taper, persistent=False)

    def spectra(self, signals: Tensor, overlap: int = 4) -> Tensor:
        """Transform (window, channel, sample) to (window, channel, segment, hertz from 1, 2).

        Segments last a second, and `overlap` of them cover each sample. A shorter window is one
        segment, padded with zeros, and a window of 1.2 s gets a last segment that reaches its end.
        The last axis holds the real and the imaginary part.
        """
        length = len(self.taper)
        segments = signals.float().unfold(-1, length, length // overlap)
        if self.has_part_second and (signals.shape[-1] - length) % (length // overlap):
            segments = torch.cat([segments, signals.float()[:, :, None, -length:]], dim=2)
        tapered = (segments - segments.mean(-1, keepdim=True)) * self.taper
        if length < self.rate_hz:
            tapered = F.pad(tapered, (0, self.rate_hz - length))
        return fourier(tapered, slice(1, len(self.pooling) + 1))


def channel_pairs(channels: int, at_most: int) -> Tensor:
    """Return every pair of channel numbers as (2, pair), or an even sample of the pairs."""
    pairs = torch.triu_indices(channels, channels, 1)
    count = max(0, min(pairs.shape[1], at_most))
    return pairs[:, np.linspace(0, pairs.shape[1] - 1, count).round().astype(int)]
