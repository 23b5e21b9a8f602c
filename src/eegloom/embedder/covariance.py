"""The spectrum trunk's view of each band's covariance, in tangent space."""

from collections.abc import Iterable
from itertools import pairwise

import torch
from torch import Tensor, nn

from eegloom.embedder.spectrum import Bands

MAX_COMPONENTS = 20  # A dense cap's covariances would have more entries than there are windows.
_MAX_FEATURES = 1260
_MAX_BANDS = 20
_RIDGE = 2.5e-4  # Of the trace. The weakest directions are mostly noise.
_ITERATIONS = 15


class Covariance(nn.Module):
    """The logarithm of each, relative to its mean in training. Few electrodes get many bands."""

    mixing: Tensor
    """(band, component, channel) whitens the mean."""
    entries: Tensor
    weights: Tensor

    def __init__(self, channels: int, highest_hz: int, rate_hz: int) -> None:
        super().__init__()
        size = min(channels, MAX_COMPONENTS)
        rows, columns = torch.triu_indices(size, size)
        self.bands = Bands(min(_MAX_FEATURES // len(rows), _MAX_BANDS), highest_hz, rate_hz)
        self.register_buffer(
            "mixing", torch.eye(size, channels).repeat(len(self.bands.edges) - 1, 1, 1)
        )
        self.register_buffer("entries", rows * size + columns, persistent=False)
        self.register_buffer("weights", torch.where(rows == columns, 1, 2**0.5), persistent=False)

    def fit(self, batches: Iterable[Tensor]) -> None:
        """By the mean of logarithms, which artefacts hardly sway."""
        total, count = torch.zeros(()), 0
        for signals in batches:
            total, count = total + logarithm(self._products(signals)).sum(0), count + len(signals)
        values, vectors = torch.linalg.eigh(total.double() / count)
        self.mixing.copy_((vectors.mT * (-values[..., None] / 2).exp())[:, -self.mixing.shape[1] :])

    def forward(self, signals: Tensor) -> Tensor:
        logs = logarithm(self.mixing @ self._products(signals) @ self.mixing.mT)
        return (logs.flatten(2)[..., self.entries] * self.weights).flatten(1)

    def _products(self, signals: Tensor) -> Tensor:
        """(window, band, channel, channel)"""
        spectra = self.bands.spectra(signals)
        parts = (spectra[..., a - 1 : b - 1, :].flatten(2) for a, b in pairwise(self.bands.edges))
        products = torch.stack([part @ part.mT for part in parts], dim=1)
        return products + (_RIDGE * _trace(products) + 1e-7) * _identity(products)


def logarithm(matrices: Tensor) -> Tensor:
    """Of positive definite ones, by matrix products alone, since eigenvalues do not export.

    Newton and Schulz's factors I + D, each used twice, take a matrix to I. So its logarithm is
    minus twice the sum of theirs, and with D between 0 and 1/2 a cubic gives those to 3 digits.
    """
    trace, identity = _trace(matrices), _identity(matrices)
    step, total = (identity - matrices / trace) / 2, trace.log() * identity
    for _ in range(_ITERATIONS):
        cube = (square := step @ step) @ step
        total = total - 2 * (step - 0.485 * square + 0.2137 * cube)
        step = 1.5 * square + cube
    return total


def _trace(matrices: Tensor) -> Tensor:
    """Shaped to divide them."""
    return matrices.flatten(-2)[..., :: matrices.shape[-1] + 1].sum(-1)[..., None, None]


def _identity(matrices: Tensor) -> Tensor:
    return torch.eye(matrices.shape[-1], device=matrices.device)
