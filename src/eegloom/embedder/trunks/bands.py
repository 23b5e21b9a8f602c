"""Short-time spectra and frequency bands, which several trunks start from."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from eegloom.core.arrays import spread_evenly
from eegloom.nn.signal import SignalInfo
from eegloom.nn.spectra import fourier

AMPLITUDE_FLOOR = 1e-3
"""Added before a logarithm, so that a flat channel stays finite."""

RHYTHM_EDGES_HZ = (1, 4, 8, 10, 13, 20, 30, 46)
"""Delta, theta, lower and upper alpha, lower and upper beta, and gamma."""

_KNEE_HZ = 10  # Bands are about even below this, and widen above it.

_shared_spectra = ContextVar[dict[tuple[int, int], tuple[Tensor, Tensor]]]("shared_spectra")


@contextmanager
def sharing_spectra() -> Iterator[None]:
    """Within the block, the trunks of one embedder transform a tensor of signals only once."""
    token = _shared_spectra.set({})
    try:
        yield
    finally:
        _shared_spectra.reset(token)


class Bands(nn.Module):
    """The bands between some edges, less the frequencies that preprocessing removed."""

    taper: Tensor
    pooling: Tensor
    """A (hertz, band) matrix that takes the mean over each band."""

    def __init__(self, signal: SignalInfo, edges_hz: Sequence[int]) -> None:
        super().__init__()
        self.rate_hz = signal.rate_hz
        self.has_part_second = signal.samples % signal.rate_hz > 0
        hz, edges = np.arange(1, edges_hz[-1]), np.array(edges_hz)[:, None]
        inside = (edges[:-1] <= hz) & (hz < edges[1:])
        inside[:, hz >= edges_hz[0]] &= signal.passes(hz[hz >= edges_hz[0]])
        inside = inside[inside.any(1)]
        self.spans = [slice(int(hz[band][0]) - 1, int(hz[band][-1])) for band in inside]
        """Each band's place along the hertz of `spectra`."""
        pooling = torch.from_numpy(inside / inside.sum(1, keepdims=True)).float().T
        self.register_buffer("pooling", pooling, persistent=False)
        taper = torch.hann_window(min(signal.rate_hz, signal.samples))
        self.register_buffer("taper", taper, persistent=False)

    @classmethod
    def widening(cls, signal: SignalInfo, count: int, highest_hz: int) -> Self:
        """Return up to `count` bands that widen with frequency, each at least a hertz wide."""
        lowest_hz = max(1, math.ceil(signal.band_hz[0]))
        highest_hz = max(lowest_hz, int(min(highest_hz, signal.rate_hz // 2, signal.band_hz[1])))
        edges = np.geomspace(lowest_hz + _KNEE_HZ, highest_hz + 1 + _KNEE_HZ, count + 1) - _KNEE_HZ
        return cls(signal, [int(edge) for edge in np.unique(edges.round())])

    def __len__(self) -> int:
        return len(self.spans)

    def covariances(self, signals: Tensor) -> Tensor:
        """Map (window, channel, sample) to (window, band, channel, channel)."""
        spectra = self.spectra(signals).flatten(3)
        spectra = spectra * (self.pooling.sum(1) > 0).repeat_interleave(2)  # This cuts notches out.
        bands = [spectra[..., 2 * span.start : 2 * span.stop].flatten(2) for span in self.spans]
        return torch.stack([band @ band.mT for band in bands], dim=1)

    def spectra(self, signals: Tensor, overlap: int = 4) -> Tensor:
        """Transform (window, channel, sample) to (window, channel, segment, hertz from 1, 2).

        Segments last a second, and `overlap` of them cover each sample. A shorter window is one
        segment, padded with zeros, and a window of 1.2 s gets a last segment that reaches its end.
        The last axis holds the real and the imaginary part.
        """
        shared = _shared_spectra.get({})
        if (key := (id(signals), overlap)) not in shared:
            # Holding the signals keeps their id from passing to another tensor.
            shared[key] = signals, self._transform(signals, overlap)
        return shared[key][1][..., 1 : len(self.pooling) + 1, :]

    def _transform(self, signals: Tensor, overlap: int) -> Tensor:
        length = len(self.taper)
        segments = signals.float().unfold(-1, length, length // overlap)
        if self.has_part_second and (signals.shape[-1] - length) % (length // overlap):
            segments = torch.cat([segments, signals.float()[:, :, None, -length:]], dim=2)
        tapered = (segments - segments.mean(-1, keepdim=True)) * self.taper
        if length < self.rate_hz:
            tapered = F.pad(tapered, (0, self.rate_hz - length))
        return fourier(tapered)


def channel_pairs(channels: int, at_most: int) -> Tensor:
    """Return every pair of channel numbers as (2, pair), or an even sample of the pairs."""
    pairs = torch.triu_indices(channels, channels, 1)
    return pairs[:, spread_evenly(pairs.shape[1], max(0, at_most))]
