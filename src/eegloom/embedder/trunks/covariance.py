"""The covariance trunk: each band's covariance of the channels, in tangent space."""

from collections.abc import Iterable
from itertools import pairwise

import torch
from torch import Tensor

from eegloom.embedder.trunks.bands import Bands
from eegloom.embedder.trunks.base import Trunk
from eegloom.nn.signal import SignalInfo

_MAX_COMPONENTS = 20  # A dense cap's covariances would have more entries than there are windows.
_MAX_FEATURES = 1260
_MAX_BANDS = 20
_RIDGE = 2.5e-4  # As a share of the trace. The weakest directions are mostly noise.
_ITERATIONS = 15


class Covariance(Trunk):
    """Each covariance's logarithm, relative to the training mean. Few channels get many bands."""

    mixing: Tensor
    """The (band, component, channel) matrices that whiten the training mean."""
    entries: Tensor
    """The flat positions of a matrix's upper triangle."""
    weights: Tensor

    def __init__(self, signal: SignalInfo, highest_hz: int) -> None:
        super().__init__(signal)
        channels = len(signal.channels)
        size = min(channels, _MAX_COMPONENTS)
        rows, columns = torch.triu_indices(size, size)
        self.bands = Bands(signal, min(_MAX_FEATURES // len(rows), _MAX_BANDS), highest_hz)
        band_count = len(self.bands.edges_hz) - 1
        self.register_buffer("mixing", torch.eye(size, channels).repeat(band_count, 1, 1))
        self.register_buffer("entries", rows * size + columns, persistent=False)
        self.register_buffer("weights", torch.where(rows == columns, 1, 2**0.5), persistent=False)

    def fit(self, batches: Iterable[Tensor]) -> None:
        """Centre on the log-Euclidean mean, which artefacts hardly sway."""
        total, count = torch.zeros(()), 0
        for signals in batches:
            total = total + matrix_logarithm(self._band_covariances(signals)).sum(0)
            count += len(signals)
        values, vectors = torch.linalg.eigh(total.double() / count)
        whitening = vectors.mT * (-values[..., None] / 2).exp()
        self.mixing.copy_(whitening[:, -self.mixing.shape[1] :])

    def forward(self, signals: Tensor) -> Tensor:
        logs = matrix_logarithm(self.mixing @ self._band_covariances(signals) @ self.mixing.mT)
        return (logs.flatten(2)[..., self.entries] * self.weights).flatten(1)

    def _band_covariances(self, signals: Tensor) -> Tensor:
        """Return (window, band, channel, channel)."""
        spectra = self.bands.spectra(signals)
        bands = [
            spectra[..., low - 1 : high - 1, :].flatten(2)
            for low, high in pairwise(self.bands.edges_hz)
        ]
        products = torch.stack([band @ band.mT for band in bands], dim=1)
        return products + (_RIDGE * _trace(products) + 1e-7) * _identity(products)


def matrix_logarithm(matrices: Tensor) -> Tensor:
    """Take the logarithm of positive definite matrices by products alone, which export to ONNX.

    Newton and Schulz's factors I + D, each used twice, take a matrix to I. So its logarithm is
    minus twice the sum of theirs, and with D between 0 and 1/2 a cubic gives those to 3 digits.
    """
    trace, identity = _trace(matrices), _identity(matrices)
    step = (identity - matrices / trace) / 2
    total = trace.log() * identity
    for _ in range(_ITERATIONS):
        square = step @ step
        cube = square @ step
        total = total - 2 * (step - 0.485 * square + 0.2137 * cube)
        step = 1.5 * square + cube
    return total


def _trace(matrices: Tensor) -> Tensor:
    """Return each matrix's trace, as (..., 1, 1)."""
    return matrices.flatten(-2)[..., :: matrices.shape[-1] + 1].sum(-1)[..., None, None]


def _identity(matrices: Tensor) -> Tensor:
    return torch.eye(matrices.shape[-1], device=matrices.device)
