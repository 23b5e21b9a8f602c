"""A closed-form layer that shrinks the directions in which windows of one label differ."""

from functools import reduce
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from eegloom.core.arrays import Array


class Whitening(nn.Module):
    """Whitening that first squashes outliers, so that one loose electrode decides less."""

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
        """Map (window, width) to unit vectors of the same shape."""
        return F.normalize(self.project(self.squash(features) - self.centre))

    def squash(self, features: Tensor) -> Tensor:
        return ((features - self.median) / self.spread).asinh() * self.spread

    def fit(self, features: Tensor, labels: Array, *, between: float = 0) -> Self:
        """Fit to the covariance of (window, width) within labels, shrunk as Ledoit and Wolf do.

        The multiple `between` of the covariance of the labels' means is whitened too.
        """
        self.median.copy_(features.median(0).values)
        self.spread.copy_(features.std(0) + 1e-6)
        features = self.squash(features)
        names, ids = np.unique(labels, return_inverse=True)
        label_ids = torch.from_numpy(ids)
        sums = features.new_zeros(len(names), features.shape[1]).index_add_(0, label_ids, features)
        means = sums / label_ids.bincount()[:, None]
        covariance = shrunk_covariance(features.sub_(means[label_ids]))  # It spares a copy.
        offsets = (means - means.mean(0)).double()
        covariance.addmm_(offsets.T, offsets, alpha=between / len(means))
        self.centre.copy_(means.mean(0))
        cholesky, identity = torch.linalg.cholesky(covariance), torch.eye(len(covariance)).double()
        self.project.weight.copy_(torch.linalg.solve_triangular(cholesky, identity, upper=False))
        return self


def shrunk_covariance(residuals: Tensor) -> Tensor:
    """Estimate an invertible covariance of centred (sample, width), however few the samples."""
    pieces = (piece.double() for piece in residuals.split(512))
    covariance = reduce(torch.add, (piece.T @ piece for piece in pieces)) / len(residuals)
    target = torch.eye(len(covariance)).to(covariance) * covariance.diag().mean().clamp(min=1e-12)
    fourth_moment = residuals.norm(dim=1).double().pow(4).mean()
    sampling_error = (fourth_moment - covariance.square().sum()) / len(residuals)
    distance = (covariance - target).square().sum().clamp(min=1e-30)
    return torch.lerp(covariance, target, (sampling_error / distance).clamp(1e-4, 1))
