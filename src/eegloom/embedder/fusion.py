"""Joins the views into one vector, whose cosine is a weighted mean of the views' own cosines."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy.optimize import nnls
from torch import Tensor, nn

from eegloom.corpus.store import Corpus
from eegloom.embedder.scoring import label_trials
from eegloom.embedder.whitening import Whitening
from eegloom.metrics import Trials

Views = dict[str, Tensor]
"""Each is (window, outputs)."""

# A few validation people say little about how views overlap, so that is only half believed.
_OVERLAP_TRUST = 0.5


@dataclass(frozen=True)
class Seen:
    """A corpus, and its windows' views on the CPU."""

    corpus: Corpus
    views: Views


class Fusion(nn.Module):
    """Each view is whitened alone: one covariance over all of them would need far more windows."""

    shares: Tensor

    def __init__(self, widths: Mapping[str, int]) -> None:
        super().__init__()
        self.whitenings = nn.ModuleDict({name: Whitening(width) for name, width in widths.items()})
        self.register_buffer("shares", torch.full((len(widths),), 1 / len(widths)))

    def forward(self, views: Views) -> Tensor:
        whitened = (whitening(views[name]) for name, whitening in self.whitenings.items())
        return torch.cat([v * s for v, s in zip(whitened, self.shares.sqrt(), strict=True)], dim=1)

    def fit(self, label: str, training: Seen, validation: Seen) -> Self:
        """Whiten on training people. Weigh on validation people, as learned views overfit."""
        trials = []
        for name, view in training.views.items():
            whiten = self.whitenings[name] = Whitening(view.shape[1]).fit(
                view, training.corpus.labels(label)
            )
            vectors = whiten(validation.views[name]).numpy()
            trials.append(
                label_trials(
                    vectors, validation.corpus, label, whiten(view).numpy(), training.corpus
                )
            )
        self.shares = discriminant_shares(trials)
        return self


def discriminant_shares(trials: list[Trials]) -> Tensor:
    """Fisher's weights, none negative, for the views' scores. They sum to 1."""
    scores, genuine = np.stack([t.scores.ravel() for t in trials], 1), trials[0].genuine.ravel()
    weights = np.zeros(len(trials))
    if min(genuine.sum(), (~genuine).sum()) > 1:
        gap = scores[genuine].mean(0) - scores[~genuine].mean(0)
        spread = np.atleast_2d(np.cov(scores[genuine].T) + np.cov(scores[~genuine].T))
        spread = _OVERLAP_TRUST * spread + np.diag((1 - _OVERLAP_TRUST) * spread.diagonal() + 1e-9)
        root = np.linalg.cholesky(spread)
        weights = nnls(root.T, np.linalg.solve(root, gap))[0]
    if not weights.any():
        weights = np.ones(len(trials))
    return torch.tensor(weights / weights.sum(), dtype=torch.float32)
