"""The time_course trunk: how each rhythm's power rises and falls around the centre of a window.

The other trunks average over the window, and so cannot say where in it a brief event lies.
"""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from eegloom.embedder.settings import TrunkSizes
from eegloom.embedder.trunks.bands import AMPLITUDE_FLOOR, Bands
from eegloom.embedder.trunks.base import Trunk
from eegloom.embedder.trunks.components import strong_ridge, typical_covariance
from eegloom.embedder.trunks.spread import SpreadChannels
from eegloom.nn.matrices import add_ridge, inverse_square_root
from eegloom.nn.signal import SignalInfo
from eegloom.nn.spectra import fourier

_EDGES_HZ = (1, 3, 5, 8, 11, 13, 16, 20, 30, 46)  # Slow and fast spindles have their own.
_SEGMENT_S = 0.5
_STEP_S = 0.125
_MOST_CHANNELS = 32


class TimeCourse(Trunk):
    """Each channel's log band power in spans of time that double in length from the centre out."""

    whitening: Tensor
    """ZCA, which removes what a channel shares with the others."""
    taper: Tensor
    spans: Tensor
    """A (span, segment) matrix that takes the mean over each span."""

    def __init__(self, signal: SignalInfo, sizes: TrunkSizes) -> None:
        super().__init__(signal)
        self.spread = SpreadChannels(signal, min(sizes.max_channels or 1024, _MOST_CHANNELS))
        self.rows, self.bands = self.spread.count, Bands(signal, _EDGES_HZ)
        length = min(round(_SEGMENT_S * signal.rate_hz), signal.samples)
        self.step = round(_STEP_S * signal.rate_hz)
        reach = (signal.samples - length) // 2 // self.step
        self.first = (signal.samples - length) // 2 - reach * self.step
        self.stop = self.first + 2 * reach * self.step + length
        steps = np.arange(-reach, reach + 1)
        numbers = np.sign(steps) * np.ceil(np.log2(np.abs(steps) / 2 + 1))
        inside = np.unique(numbers)[:, None] == numbers
        spans = torch.from_numpy(inside / inside.sum(1, keepdims=True)).float()
        self.register_buffer("whitening", torch.eye(self.rows))
        self.register_buffer("spans", spans, persistent=False)
        self.register_buffer("taper", torch.hann_window(length), persistent=False)

    def fit(self, batches: Iterable[Tensor]) -> None:
        slopes = (self.spread(signals).float().diff() for signals in batches)
        typical = typical_covariance((each @ each.mT)[:, None] for each in slopes)
        whitening = inverse_square_root(add_ridge(typical, strong_ridge(self.rows)))[0]
        self.whitening.copy_(whitening / whitening.diagonal().mean())

    def forward(self, signals: Tensor) -> Tensor:
        signals, length = self.spread(signals).float(), len(self.taper)
        signals = self.whitening @ (signals - signals.mean(-1, keepdim=True))
        segments = signals[..., self.first : self.stop].unfold(-1, length, self.step) * self.taper
        padded = F.pad(segments, (0, self.signal.rate_hz - length))
        squares = fourier(padded, slice(1, len(self.bands.pooling) + 1)).square()
        power = self.spans @ ((squares[..., 0] + squares[..., 1]) @ self.bands.pooling)
        return (power + AMPLITUDE_FLOOR**2).log().flatten(1)
