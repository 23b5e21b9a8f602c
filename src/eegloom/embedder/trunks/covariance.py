"""The covariance and filter_bank trunks: each band's covariance, in Riemannian tangent space.

As in Barachant et al. (2012), IEEE Transactions on Biomedical Engineering 59:920.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

from eegloom.embedder.settings import TrunkSizes
from eegloom.embedder.trunks.bands import RHYTHM_EDGES_HZ, Bands
from eegloom.embedder.trunks.base import Trunk
from eegloom.embedder.trunks.components import MAX_COMPONENTS, MAX_FEATURES, strong_ridge
from eegloom.embedder.trunks.spread import SpreadChannels
from eegloom.nn.matrices import (
    LEAST_RIDGE,
    add_ridge,
    matrix_logarithm,
    tangent_vectors,
    whitening_filters,
)
from eegloom.nn.signal import SignalInfo

_MAX_BANDS = 20


class _BandTangentSpace(Trunk):
    """Each covariance's logarithm, relative to the training mean."""

    mixing: Tensor
    """The (band, component, channel) matrices that whiten the training mean."""

    def __init__(self, signal: SignalInfo, sizes: TrunkSizes, bands: Bands, ridge: float) -> None:
        super().__init__(signal)
        self.spread = SpreadChannels(signal, sizes.max_channels)
        channels = self.spread.count
        self.bands, self.ridge, self.rows = bands, ridge, len(bands)
        mixing = torch.eye(min(channels, MAX_COMPONENTS), channels)
        self.register_buffer("mixing", mixing.repeat(len(bands), 1, 1))

    def fit(self, batches: Iterable[Tensor]) -> None:
        """Centre on the log-Euclidean mean, which artefacts hardly sway."""
        total, count = torch.zeros(()), 0
        for signals in batches:
            total = total + matrix_logarithm(self._band_covariances(signals)).sum(0)
            count += len(signals)
        values, vectors = torch.linalg.eigh(total.double() / count)
        self.mixing.copy_(whitening_filters(vectors, values.exp(), self.mixing.shape[1]))

    def forward(self, signals: Tensor) -> Tensor:
        whitened = self.mixing @ self._band_covariances(signals) @ self.mixing.mT
        return tangent_vectors(whitened).flatten(1)

    def _band_covariances(self, signals: Tensor) -> Tensor:
        return add_ridge(self.bands.covariances(self.spread(signals)), self.ridge)


class Covariance(_BandTangentSpace):
    """Tangent-space covariances in 6 to 20 bands, with little shrinkage."""

    def __init__(self, signal: SignalInfo, sizes: TrunkSizes) -> None:
        size = min(len(signal.channels), MAX_COMPONENTS)
        count = min(MAX_FEATURES // (size * (size + 1) // 2), _MAX_BANDS)
        bands = Bands.widening(signal, count, sizes.highest_hz)
        super().__init__(signal, sizes, bands, LEAST_RIDGE)


class FilterBank(_BandTangentSpace):
    """Tangent-space covariances in the seven classical bands, with strong shrinkage.

    The shrinkage hides weak sources, which mostly tell people apart.
    """

    def __init__(self, signal: SignalInfo, sizes: TrunkSizes) -> None:
        ridge = strong_ridge(len(signal.channels))
        super().__init__(signal, sizes, Bands(signal, RHYTHM_EDGES_HZ), ridge)
