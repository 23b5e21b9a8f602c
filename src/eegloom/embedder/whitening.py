"""A closed-form layer that shrinks the directions in which windows of one label differ."""

from functools import reduce
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from eegloom.core.arrays import Array


class Whitening(nn.Module):
    centre: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(width))
        self.project = nn.utils.skip_init(nn.Linear, width, width, bias=False).requires_grad_(False)
        nn.init.eye_(self.project.weight)

    def forward(self, features: Tensor) -> Tensor:
        """(window, width) to unit vectors of the same shape."""
        return F.normalize(self.project(features - self.centre))

    def fit(self, features: Tensor, labels: Array, *, between: float = 0, ridge: float = 0) -> Self:
        """Whiten by the within-label covariance, shrunk as Ledoit and Wolf do.

        A share of the covariance `between` labels, and a `ridge` in units of the mean variance, may
        be added to it.
        """
        names, numbers = np.unique(labels, return_inverse=True)
        owners = torch.from_numpy(numbers)
        sums = features.new_zeros(len(names), features.shape[1]).index_add_(0, owners, features)
        means = sums / owners.bincount()[:, None]
        covariance = shrunk_covariance(features - means[owners])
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
