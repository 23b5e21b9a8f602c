"""The band_power trunk: the power of each rhythm under each electrode.

A fall of it is the event-related desynchronisation of motor imagery, as in Pfurtscheller and Lopes
da Silva (1999), Clinical Neurophysiology 110:1842.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

from eegloom.embedder.settings import TrunkSizes
from eegloom.embedder.trunks.bands import AMPLITUDE_FLOOR, RHYTHM_EDGES_HZ, Bands
from eegloom.embedder.trunks.base import Trunk
from eegloom.embedder.trunks.components import strong_ridge, typical_covariance
from eegloom.embedder.trunks.spread import SpreadChannels
from eegloom.nn.matrices import add_ridge, inverse_square_root
from eegloom.nn.signal import SignalInfo


class BandPower(Trunk):
    """Each channel's log power in the seven classical bands, after ZCA whitening of each band.

    Like a surface Laplacian, the whitening removes what a channel shares with its neighbours.
    """

    whitening: Tensor
    """The (band, channel, channel) matrices."""

    def __init__(self, signal: SignalInfo, sizes: TrunkSizes) -> None:
        super().__init__(signal)
        self.spread = SpreadChannels(signal, sizes.max_channels)
        self.bands, self.rows = Bands(signal, RHYTHM_EDGES_HZ), self.spread.count
        self.register_buffer("whitening", torch.eye(self.rows).repeat(len(self.bands), 1, 1))

    def fit(self, batches: Iterable[Tensor]) -> None:
        typical = typical_covariance(map(self._band_covariances, batches))
        self.whitening.copy_(inverse_square_root(add_ridge(typical, strong_ridge(self.rows))))

    def forward(self, signals: Tensor) -> Tensor:
        power = (self.whitening @ self._band_covariances(signals) * self.whitening).sum(3)
        return (power.clamp(min=0) + AMPLITUDE_FLOOR**2).log().mT.flatten(1)

    def _band_covariances(self, signals: Tensor) -> Tensor:
        return self.bands.covariances(self.spread(signals))
