"""Training the compact trunk on the labels themselves, with augmentation and weight averaging."""

import copy
import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from eegloom.embedder.trunks.compact import Compact

_GAIN_SPREAD = 0.1
_MIXING = 0.2
_SEGMENT_S = 0.5
_SHORTEST_CROP_S = 2
_AVERAGE_SPAN = 0.1  # The average is over about this share of the steps so far.


class EndToEnd(nn.Module):
    """Train a copy of a compact trunk, while the trunk keeps a moving average of its weights."""

    def __init__(self, trunk: Compact) -> None:
        super().__init__()
        self.learner = copy.deepcopy(trunk).requires_grad_(True)
        trunk.requires_grad_(False)

    def forward(self, signals: Tensor, labels: Tensor, folds: Tensor) -> Tensor:
        """Return the members' mean loss. No member sees the windows of its own fold.

        `labels` are class numbers, or z-scores of a value.
        """
        prepared = self.learner.prepare(signals)
        if self.learner.time_locked:
            segments = math.ceil(self.learner.signal.seconds / _SEGMENT_S)
            prepared = recombine_segments(prepared, labels, folds, segments)
        scores = self.learner.score_by_member(self._augment(prepared))
        members = scores.shape[1]
        losses = prediction_losses(scores.mT, labels[:, None].expand(-1, members))
        is_seen = folds[:, None] != torch.arange(members, device=folds.device)
        return (losses * is_seen).mean() * members / (members - 1)

    @torch.no_grad()
    def update_average(self, trunk: nn.Module, step: int) -> None:
        pairs = zip(trunk.state_dict().values(), self.learner.state_dict().values(), strict=True)
        for average, latest in pairs:
            if average.is_floating_point():
                average.lerp_(latest, 1 / (1 + _AVERAGE_SPAN * step))

    def _augment(self, prepared: Tensor) -> Tensor:
        """Vary (window, component, sample) as another head and cap would, and shift it in time.

        The times are drawn on the CPU, so nothing waits for the device.
        """
        windows, components, samples = prepared.shape
        if self.learner.time_locked:
            prepared = prepared.roll(int(torch.randint(-1, 2, ())), -1)
        else:  # Any part of the window has its label, and a part is quicker.
            length = min(samples, max(samples // 4, round(_SHORTEST_CROP_S * self.learner.rate_hz)))
            prepared = prepared.narrow(-1, int(torch.randint(samples - length + 1, ())), length)
        gains = (_GAIN_SPREAD * torch.randn_like(prepared[..., :1])).exp()
        mixing = torch.randn(windows, components, components, device=prepared.device)
        return gains * (prepared + _MIXING / math.sqrt(components) * mixing @ prepared)


def recombine_segments(trials: Tensor, labels: Tensor, folds: Tensor, segments: int) -> Tensor:
    """Rebuild about half of (trial, channel, sample) from segments of trials with their label.

    Donors come from the trial's own fold, which the member of that fold must not see.
    Lotte (2015), Proceedings of the IEEE 103:871.
    """
    may_give = (labels[:, None] == labels) & (folds[:, None] == folds)
    draws = torch.rand(segments + 1, *may_give.shape, device=trials.device)
    itself = torch.arange(len(trials), device=trials.device)
    donors = torch.where(draws[0, 0] < 0.5, itself, ((1 + draws[1:]) * may_give).argmax(2))
    parts = trials.tensor_split(segments, dim=2)
    return torch.cat([part[rows] for part, rows in zip(parts, donors, strict=True)], dim=2)


def prediction_losses(scores: Tensor, labels: Tensor) -> Tensor:
    """Return the loss of (window, output, ...) scores for each of (window, ...) labels."""
    if labels.is_floating_point():
        return (scores[:, 0] - labels).square() / 2
    return F.cross_entropy(scores, labels, reduction="none")
