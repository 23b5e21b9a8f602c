"""Joins the views into one unit vector.

For people it stays wide, and its cosine is a weighted mean of the views' own. For classes it is
narrow, with a score for each class: a wide vector would mostly tell whose window it is.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from eegloom.core.arrays import Array
from eegloom.corpus.store import Corpus
from eegloom.embedder.scoring import Embedded, Protocol
from eegloom.embedder.shares import weighed
from eegloom.embedder.whitening import Whitening
from eegloom.metrics import Trials

Views = dict[str, Tensor]
"""Each is (window, feature)."""

# A few traits tell the training people apart best, and would drown those that new people need.
_BETWEEN_PEOPLE = 0.3
_DOUBT_FOR_PEOPLE = 2
_DOUBT_FOR_CLASSES = 8  # All of a person's windows share one bias, so chance gains are common.


class _Usual(NamedTuple):
    """A view's weights, unless validation shows better ones, and its whitening for classes."""

    for_people: float = 0.3
    for_classes: float = 0.2
    ridge: float = 3
    """What varies within a class is mostly who it is, and a few dozen people show little of it."""


_USUAL = {
    "amplitude": _Usual(1, 1, ridge=0.5),
    "covariance": _Usual(1.2, 0.7, ridge=30),
    "correlation": _Usual(0.3, 0.1),
    "spectrum": _Usual(0.3, 0.1),
    "dynamics": _Usual(0.03, 0.7),
    "time": _Usual(0.03, 0.1),
    "tokenizer": _Usual(0.03, 0.05),
}


@dataclass(frozen=True)
class Seen:
    """A corpus, and its windows' views on the CPU."""

    corpus: Corpus
    views: Views
    rows: Mapping[str, int]
    """Of each view's features, where they make a table."""


class Fusion(nn.Module):
    """Each view is whitened alone: one covariance over all of them would need far more windows."""

    shares: Tensor

    def __init__(self, widths: Mapping[str, int], classes: int) -> None:
        """A model of people has 0 `classes`."""
        super().__init__()
        self.whitenings = nn.ModuleDict({name: Whitening(width) for name, width in widths.items()})
        self.register_buffer("shares", torch.full((len(widths),), 1 / len(widths)))
        self.classes, self.outputs = classes, classes + 1 if classes else sum(widths.values())
        self.scores = nn.ModuleDict(
            {name: nn.Linear(width, classes) for name, width in widths.items() if classes}
        ).requires_grad_(False)

    def forward(self, views: Views) -> Tensor:
        whitened = {name: whitening(views[name]) for name, whitening in self.whitenings.items()}
        if not self.classes:
            parts = [v * self.shares[n].sqrt() for n, v in enumerate(whitened.values())]
            return torch.cat(parts, dim=1)
        scores = torch.stack([self.scores[name](v) for name, v in whitened.items()], dim=-1)
        # With a constant beside them, a cosine also tells a sure window from an unsure one.
        return F.normalize(F.pad(scores @ self.shares, (0, 1), value=1.0))

    @torch.no_grad()
    def fit(self, protocol: Protocol, training: Seen, validation: Seen) -> Self:
        """Fit on training people. Weigh on validation people, as learned views overfit."""
        trials, usual = [], []
        labels = training.corpus.labels(protocol.label)
        needed = protocol.needed(training.corpus, validation.corpus)
        for name, view in training.views.items():
            whiten = self.whitenings[name] = Whitening(view.shape[1])
            recipe = _USUAL.get(name, _Usual())
            if self.classes:
                whiten.fit(view, labels, ridge=recipe.ridge, rows=training.rows[name])
            else:
                whiten.fit(view, labels, between=_BETWEEN_PEOPLE)
            own = Embedded(validation.corpus, whiten(validation.views[name]).numpy())
            seen = Embedded(needed, whiten(view[: len(needed)]).numpy())
            if self.classes:
                weights, biases = discriminant(seen.vectors, labels)
                self.scores[name].load_state_dict({"weight": weights, "bias": biases})
                scores = own.vectors @ weights.numpy().T + biases.numpy()
                trials.append(
                    Trials(scores, own.corpus.labels(protocol.label)[:, None] == np.unique(labels))
                )
            else:
                trials.append(protocol.trials(own, seen))
            usual.append(recipe.for_classes if self.classes else recipe.for_people)
        doubt = _DOUBT_FOR_CLASSES if self.classes else _DOUBT_FOR_PEOPLE
        people = protocol.sides(own, seen)[0].corpus.labels("subject")
        self.shares = torch.from_numpy(weighed(trials, people, np.array(usual), doubt)).float()
        return self


def discriminant(whitened: Array, labels: Array) -> tuple[Tensor, Tensor]:
    """Weights and biases that score by the nearest mean, with a spread of 1 within a class."""
    names, numbers = np.unique(labels, return_inverse=True)
    means = np.stack([whitened[numbers == n].mean(0) for n in range(len(names))])
    weights = means - means.mean(0)
    biases = -(means**2).sum(1) / 2 + (means**2).sum(1).mean() / 2
    spread = (whitened @ weights.T - (means @ weights.T)[numbers]).std() + 1e-6
    return torch.from_numpy(weights / spread), torch.from_numpy(biases / spread)
