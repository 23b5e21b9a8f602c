"""A closed-form layer that shrinks the directions in which windows of one label differ."""

from functools import reduce
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from eegloom.core.arrays import Array

_TABLE_TRUST = 0.8


class Whitening(nn.Module):
    """It first reins in each feature's outliers, so that one loose electrode decides less."""

    median: Tensor
    spread: Tensor
    centre: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("median", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))
        self.register_buffer("centre", torch.zeros(width))
        self.project = nn.Linear(width, width, bias=False).requires_grad_(False)
        nn.init.eye_(self.project.weight)

    def forward(self, features: Tensor) -> Tensor:
        """(window, width) to unit vectors of the same shape."""
        return F.normalize(self.project(self.squashed(features) - self.centre))

    def squashed(self, features: Tensor) -> Tensor:
        return ((features - self.median) / self.spread).asinh() * self.spread

    def fit(
        self,
        features: Tensor,
        labels: Array,
        *,
        between: float = 0,
        ridge: float = 0,
        rows: int = 1,
    ) -> Self:
        """Whiten by the within-label covariance, shrunk as Ledoit and Wolf do.

        A share of the covariance `between` labels, and a `ridge` in units of the mean variance, may
        be added to it. Features that make a table of `rows`, such as electrodes by bands, are taken
        to vary mostly as their row does times their column, which takes far fewer people to learn.
        """
        self.median.copy_(features.median(0).values)
        self.spread.copy_(features.std(0) + 1e-6)
        features = self.squashed(features)
        names, numbers = np.unique(labels, return_inverse=True)
        owners = torch.from_numpy(numbers)
        sums = features.new_zeros(len(names), features.shape[1]).index_add_(0, owners, features)
        means = sums / owners.bincount()[:, None]
        covariance = shrunk_covariance(features - means[owners])
        if rows > 1:
            table = covariance.view(rows, -1, rows, len(covariance) // rows)
            factors = (torch.einsum(kept, table).contiguous() for kept in ("ikjk->ij", "kikj->ij"))
            covariance = covariance.lerp(torch.kron(*factors) / covariance.trace(), _TABLE_TRUST)
        covariance.diagonal().add_(ridge * covariance.diagonal().mean())
        offsets = (means - means.mean(0)).double()
        covariance.addmm_(offsets.T, offsets, alpha=between / len(means))
        self.centre.copy_(means.mean(0))
        self.project.weight.copy_(torch.linalg.inv(torch.linalg.cholesky(covariance)))
        return self


def shrunk_covariance(residuals: Tensor) -> Tensor:
    """Of centred (sample, width). It is invertible, however few or alike the samples are."""
    pieces = (piece.double() for piece in residuals.split(512))
    covariance = reduce(torch.add, (piece.T @ piece for piece in pieces)) / len(residuals)
    target = torch.eye(len(covariance)).to(covariance) * covariance.diag().mean().clamp(min=1e-12)
    fourth_moment = residuals.norm(dim=1).double().pow(4).mean()
    sampling_error = (fourth_moment - covariance.square().sum()) / len(residuals)
    distance = (covariance - target).square().sum().clamp(min=1e-30)
    return torch.lerp(covariance, target, (sampling_error / distance).clamp(1e-4, 1))
