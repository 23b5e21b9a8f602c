"""The head and the loss that train the views."""

from collections.abc import Mapping
from typing import Any

import torch
from pytorch_metric_learning.losses import SupConLoss
from pytorch_metric_learning.reducers import MeanReducer
from torch import Tensor, nn
from torch.nn import functional as F


class Head(nn.Module):
    """Centres and weighs each feature, then fuses the views.

    A linear layer here would learn the few training people by heart, and leave the views nothing
    to learn that holds for new ones.
    """

    def __init__(self, widths: Mapping[str, int]) -> None:
        super().__init__()
        self.log_gains = nn.ParameterDict({name: torch.zeros(n) for name, n in widths.items()})

    def forward(self, views: Mapping[str, Tensor]) -> Tensor:
        weighed = ((v - v.mean(0)) * self.log_gains[name].exp() for name, v in views.items())
        return torch.cat([F.normalize(view) for view in weighed], dim=1)


class MaskedSupConLoss(SupConLoss):  # type: ignore[misc]
    """The library's loss, by masks. Its own lists the pairs, which waits for the device."""

    def compute_loss(self, embeddings: Tensor, labels: Tensor, pairs: Any, *others: Any) -> Any:
        if pairs is not None:
            return super().compute_loss(embeddings, labels, pairs, *others)
        itself = torch.eye(len(labels), dtype=torch.bool, device=labels.device)
        positive = (labels[:, None] == labels) & ~itself
        similarity = self.distance(embeddings).float() / self.temperature
        log_odds = similarity.masked_fill(itself, -1e9).log_softmax(1)
        losses = -(log_odds * positive).sum(1) / positive.sum(1).clamp(min=1)
        return {
            "loss": {"losses": losses.mean(), "indices": None, "reduction_type": "already_reduced"}
        }

    def get_default_reducer(self) -> Any:
        return MeanReducer()
