"""The spectrum trunk's view of each classical band's covariance."""

from collections.abc import Iterable
from itertools import pairwise

import torch
from torch import Tensor, nn

from eegloom.embedder.spectrum import Bands

_EDGES_HZ = (1, 4, 8, 13, 30, 45)
_MAX_COMPONENTS = 20  # A dense cap's covariances would have more entries than there are windows.
_ROOT_ITERATIONS = 10


class Covariance(nn.Module):
    """Its square root, relative to the mean in training, and the logarithm of its size.

    The root works as the matrix logarithm does, but makes less of the weakest directions, which
    are mostly noise. It also takes only matrix products, so it exports.
    """

    mixing: Tensor
    """(band, component, channel) whitens the mean."""
    entries: Tensor
    weights: Tensor

    def __init__(self, channels: int, bands: Bands) -> None:
        super().__init__()
        highest = len(bands.pooling)
        self.bands, self.edges = bands, [e - 1 for e in _EDGES_HZ if e < highest] + [highest]
        size = min(channels, _MAX_COMPONENTS)
        self.register_buffer("mixing", torch.eye(size, channels).repeat(len(self.edges) - 1, 1, 1))
        rows, columns = torch.triu_indices(size, size)
        self.register_buffer("entries", rows * size + columns, persistent=False)
        self.register_buffer("weights", torch.where(rows == columns, 1, 2**0.5), persistent=False)

    def fit(self, batches: Iterable[Tensor]) -> None:
        """Each window counts alike, however large its artefacts."""
        products = map(self._products, batches)
        mean = torch.stack([(own / _size(own)).sum(0) for own in products]).sum(0)
        values, vectors = torch.linalg.eigh((mean / _size(mean)).double())
        whitening = vectors.mT / (values[..., None] + 1e-3).sqrt()
        self.mixing.copy_(whitening[:, -self.mixing.shape[1] :])

    def forward(self, signals: Tensor) -> Tensor:
        relative = self.mixing @ self._products(signals) @ self.mixing.mT
        size, count = _size(relative), relative.shape[-1]
        identity = torch.eye(count, device=signals.device)
        # Newton and Schulz's iteration, which needs eigenvalues of at most 1.
        root, inverse = relative / (size * count), identity
        for _ in range(_ROOT_ITERATIONS):
            step = 1.5 * identity - 0.5 * inverse @ root
            root, inverse = root @ step, step @ inverse
        shape = 2 * count**0.5 * root + size.log() * identity
        return (shape.flatten(2)[..., self.entries] * self.weights).flatten(1)

    def _products(self, signals: Tensor) -> Tensor:
        """(window, band, channel, channel)"""
        spectra = self.bands.spectra(signals)
        parts = (spectra[..., low:high, :].flatten(2) for low, high in pairwise(self.edges))
        return torch.stack([part @ part.mT for part in parts], dim=1)


def _size(matrices: Tensor) -> Tensor:
    """The mean of the diagonal, shaped to divide them."""
    diagonal = matrices.flatten(-2)[..., :: matrices.shape[-1] + 1]
    return diagonal.mean(-1)[..., None, None] + 1e-8
