"""A readout of classes with a second prediction, for a person whose mean is known.

Its heads are fitted on features from which each person's own mean is subtracted. In tangent space
that is, to first order, the recentring of Zanini et al. (2018), IEEE Transactions on Biomedical
Engineering 65:1107. The prediction is linear, so centring it on a new person is the same as
centring their features, and calibration needs only their vectors.
"""

from collections.abc import Mapping, Sequence
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from eegloom.core.arrays import Array
from eegloom.embedder.readouts.base import Features
from eegloom.embedder.readouts.head import Hyperparameters, centre_by_group
from eegloom.embedder.readouts.predictive import ClassReadout, root_mean_square, scored_windows
from eegloom.embedder.readouts.problem import Problem
from eegloom.embedder.readouts.stacking import correlate, fit_weights
from eegloom.targets.classes.classifier import ALIGNED_SCALE
from eegloom.targets.folds import Fold

_MIN_RELATIVE_SKILL = 0.5  # A trunk with less of the best one's skill is not aligned.
_SKILL_POWER = 2  # A flatter prior, since weak trunks are already dropped.


class AlignedReadout(ClassReadout):
    """The vector ends in each class's aligned score, uncentred and too small to sway a cosine."""

    def __init__(self, widths: Mapping[str, int], rows: Mapping[str, int], outputs: int) -> None:
        super().__init__(widths, rows, outputs)
        layers = {name: nn.Linear(width, outputs) for name, width in widths.items()}
        self.aligned = nn.ModuleDict(layers).requires_grad_(False)
        for values in self.aligned.parameters():
            values.zero_()
        self.dimensions += outputs
        self._aligned_heads: dict[str, tuple[Hyperparameters, float]] = {}
        """The hyperparameters and the stacking weight of each trunk that takes part."""

    def forward(self, features: Mapping[str, Tensor]) -> Tensor:
        by_trunk = [layer(self._head(n).squash(features[n])) for n, layer in self.aligned.items()]
        scores = torch.stack(by_trunk).sum(0) * ALIGNED_SCALE
        return F.normalize(torch.cat([super().forward(features), scores], dim=1))

    @torch.no_grad()
    def search_alignment(
        self, features: Features, labels: Array, groups: Array, folds: Sequence[Fold]
    ) -> Array | None:
        """Cross-validate the aligned heads, after `fit`, and see whether they beat the plain ones.

        If so, return the (true class, class) means of their held-out scores.
        """
        scored = scored_windows(folds)
        problem, people = self.new_problem(labels[scored], self.outputs), groups[scored]
        found = {
            name: self._search_grid(name, features[name], labels, folds, centre_by=groups)
            for name in self._select_trunks(problem, people)
        }
        if not found:
            return None
        spreads = np.array([root_mean_square(scores) for _, scores in found.values()])
        held_out = np.stack([scores for _, scores in found.values()])
        of_one_size = held_out / spreads[:, None, None]
        weights = fit_weights(of_one_size, problem, people, None, _SKILL_POWER) / spreads
        summed = np.tensordot(weights, held_out, 1)
        if not weights.any() or problem.loss(summed)[0] >= self._plain_loss(problem, people):
            return None
        for (name, (chosen, _)), weight in zip(found.items(), weights, strict=True):
            self._aligned_heads[name] = chosen, weight
        return np.asarray(problem.coded.T @ summed / problem.coded.sum(0).clip(min=1)[:, None])

    @torch.no_grad()
    def fit_alignment(
        self, features: Features, labels: Array, groups: Array, fitted: Array
    ) -> None:
        """Fit the heads that `search_alignment` chose, after `refit` on the same windows."""
        problem = self.new_problem(labels[fitted], self.outputs)
        for name, (chosen, weight) in self._aligned_heads.items():
            head, layer = self._head(name), cast(nn.Linear, self.aligned[name])
            squashed = head.squash(self._in_fold(features[name], -1)[fitted])
            centred = centre_by_group(squashed * head.spread, groups[fitted])
            weights = head.fit_weights(centred, problem, chosen).T * head.spread * weight
            layer.weight.copy_(weights - weights.mean(0))  # What all classes share says nothing.
            layer.bias.copy_(-layer.weight @ squashed.mean(0))

    def _plain_loss(self, problem: Problem, groups: Array) -> float:
        """Return the plain heads' held-out loss, with scores centred by person if that helps."""
        plain = self.held_out_metrics["held_out_loss"]
        if len(self._summed) < len(groups):
            return plain
        shifted = centre_by_group(torch.from_numpy(self._summed), groups).numpy()
        return min(plain, problem.loss(shifted + self._summed.mean(0))[0])

    def _select_trunks(self, problem: Problem, groups: Array) -> list[str]:
        """Return the trunks whose plain scores have some skill once they are centred by person."""
        skills = {}
        for name, scores in self._held_out.items():
            if len(scores) == len(groups):  # Otherwise the trunk was trained on some of the folds.
                centred = centre_by_group(torch.from_numpy(scores), groups).numpy()
                skills[name] = correlate(centred[None], problem).item()
        least = _MIN_RELATIVE_SKILL * max([0, *skills.values()])
        return [name for name, skill in skills.items() if skill > least]
