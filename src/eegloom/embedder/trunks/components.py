"""Spatial filters that are found in closed form, which several trunks start from."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from eegloom.nn.matrices import (
    LEAST_RIDGE,
    add_ridge,
    identity,
    inverse_square_root,
    trace,
    whitening_filters,
)

MAX_COMPONENTS = 20
"""A dense cap's covariances would have more entries than there are windows."""
MAX_FEATURES = 1260
"""A trunk's features stay near this number, since the readout's time grows with its cube."""
_STRONG_RIDGE = 0.05  # As a share of the channels' mean power.


class Components(nn.Module):
    """The channels, whitened so that a typical training window has unit covariance.

    More than `at_most` channels are cut down to their principal components.
    """

    mixing: Tensor
    """The (component, channel) matrix."""

    def __init__(self, channels: int, at_most: int = MAX_COMPONENTS) -> None:
        super().__init__()
        self.count = min(channels, at_most)
        self.register_buffer("mixing", torch.eye(self.count, channels))

    def fit(self, batches: Iterable[Tensor]) -> None:
        """Fit to (window, channel, sample) batches."""
        typical = typical_covariance(
            signals @ signals.mT / signals.shape[-1] for signals in batches
        )
        values, vectors = torch.linalg.eigh(add_ridge(typical).double())
        self.mixing.copy_(whitening_filters(vectors, values, self.count))

    def forward(self, signals: Tensor) -> Tensor:
        return self.mixing @ signals


def strong_ridge(channels: int) -> float:
    """Return the share of the trace, for `add_ridge`, that hides a covariance's weak sources."""
    return max(_STRONG_RIDGE / channels, LEAST_RIDGE)


def typical_covariance(batches: Iterable[Tensor]) -> Tensor:
    """Return the trace-normalised mean of (window, ..., n, n) covariances, at the median power."""
    shapes, powers = [], []
    for batch in batches:
        covariances = add_ridge(batch, 0)
        powers.append(trace(covariances))
        shapes.append((covariances / powers[-1]).sum(0))
    power = torch.cat(powers)
    return torch.stack(shapes).sum(0) / len(power) * power.median(0).values


def whiten_each_window(signals: Tensor, floor: float = 0) -> Tensor:
    """Whiten (window, component, sample) by each window's own covariance, plus `floor` times I."""
    covariances = add_ridge(signals @ signals.mT / signals.shape[-1])
    return inverse_square_root(covariances + floor * identity(covariances)) @ signals


def strongest_directions(patterns: Tensor, count: int) -> Tensor:
    """Return the (..., count, component) leading singular vectors of (..., component, n)."""
    patterns = patterns.cpu().double()  # Apple's GPUs lack both float64 and this decomposition.
    axes: Tensor = torch.linalg.eigh(patterns @ patterns.mT).eigenvectors
    return axes[..., -count:].mT.float()
