"""The partial_correlation trunk: how two channels vary together, given all the others."""

import torch
from torch import Tensor

from eegloom.embedder.trunks.bands import RHYTHM_EDGES_HZ, Bands, channel_pairs
from eegloom.embedder.trunks.base import Trunk
from eegloom.embedder.trunks.components import MAX_COMPONENTS
from eegloom.nn.matrices import add_ridge, diagonal, inverse_square_root
from eegloom.nn.signal import SignalInfo


class PartialCorrelation(Trunk):
    """Partial correlations by band and pair. They do not change with a channel's gain.

    Of a dense cap it reads channels that lie far apart, since a window is too short for them all.
    """

    pairs: Tensor

    def __init__(self, signal: SignalInfo) -> None:
        super().__init__(signal)
        self.picked = _spread_over_scalp(signal, MAX_COMPONENTS)
        self.bands = Bands(signal, RHYTHM_EDGES_HZ)
        self.rows = len(self.bands)
        pairs = channel_pairs(len(self.picked), at_most=MAX_COMPONENTS**2)
        self.register_buffer("pairs", pairs, persistent=False)

    def forward(self, signals: Tensor) -> Tensor:
        root = inverse_square_root(add_ridge(self.bands.covariances(signals[:, self.picked])))
        precision = root @ root
        scale = diagonal(precision).rsqrt()
        correlations = -precision * scale[..., None] * scale[..., None, :]
        entries = self.pairs[0] * len(self.picked) + self.pairs[1]
        return correlations.flatten(2)[..., entries].flatten(1)


def _spread_over_scalp(signal: SignalInfo, count: int) -> list[int]:
    """Pick channels one by one, each the farthest from those before. Without places, by order."""
    if len(signal.channels) <= count:
        return list(range(len(signal.channels)))
    if all(name in signal.positions for name in signal.channels):
        places = torch.tensor([signal.positions[name] for name in signal.channels])
    else:
        places = torch.arange(len(signal.channels)).float()[:, None]
    distances, picked = torch.cdist(places, places), [0]
    while len(picked) < count:
        nearest = distances[picked].amin(0).index_fill(0, torch.tensor(picked), -1)
        picked.append(int(nearest.argmax()))
    return sorted(picked)
