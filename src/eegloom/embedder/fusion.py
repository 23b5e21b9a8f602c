"""Joins the views into one unit vector.

For people it stays wide, and its cosine is a weighted mean of the views' own. For classes it is
narrow, with a score for each class: a wide vector would mostly tell whose window it is.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self, cast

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


class Fusion(nn.Module, ABC):
    """Each view is whitened alone: one covariance over all of them would need far more windows."""

    shares: Tensor
    outputs: int
    doubt: ClassVar[float]

    def __init__(self, widths: Mapping[str, int]) -> None:
        super().__init__()
        self.whitenings = nn.ModuleDict({name: Whitening(width) for name, width in widths.items()})
        self.register_buffer("shares", torch.full((len(widths),), 1 / len(widths)))

    @torch.no_grad()
    def fit(self, protocol: Protocol, training: Seen, validation: Seen) -> Self:
        """Fit on training people. Weigh on validation people, as learned views overfit."""
        fitted = [self._fit_view(name, protocol, training, validation) for name in self.whitenings]
        trials, usual = zip(*fitted, strict=True)
        people = protocol.probes(validation.corpus).labels("subject")
        self.shares = torch.from_numpy(weighed(trials, people, np.array(usual), self.doubt)).float()
        return self

    @abstractmethod
    def _fit_view(
        self, name: str, protocol: Protocol, training: Seen, validation: Seen
    ) -> tuple[Trials, float]:
        """Return how the view scores on validation people, and its usual weight."""

    def _whitening(self, name: str) -> Whitening:
        return cast(Whitening, self.whitenings[name])


class OfPeople(Fusion):
    doubt = 2

    def __init__(self, widths: Mapping[str, int]) -> None:
        super().__init__(widths)
        self.outputs = sum(widths.values())

    def forward(self, views: Views) -> Tensor:
        whitened = (whiten(views[name]) for name, whiten in self.whitenings.items())
        return torch.cat([view * self.shares[n].sqrt() for n, view in enumerate(whitened)], dim=1)

    def _fit_view(
        self, name: str, protocol: Protocol, training: Seen, validation: Seen
    ) -> tuple[Trials, float]:
        view, labels = training.views[name], training.corpus.labels(protocol.label)
        whiten = self._whitening(name).fit(view, labels, between=_BETWEEN_PEOPLE)
        needed = protocol.needed(training.corpus, validation.corpus)
        own = Embedded(validation.corpus, whiten(validation.views[name]).numpy())
        seen = Embedded(needed, whiten(view[: len(needed)]).numpy())
        return protocol.trials(own, seen), _USUAL.get(name, _Usual()).for_people


class OfClasses(Fusion):
    doubt = 8  # All of a person's windows share one bias, so chance gains are common.

    def __init__(self, widths: Mapping[str, int], classes: int) -> None:
        super().__init__(widths)
        self.outputs = classes + 1
        self.scores = nn.ModuleDict(
            {name: nn.Linear(width, classes) for name, width in widths.items()}
        ).requires_grad_(False)

    def forward(self, views: Views) -> Tensor:
        scores = torch.stack([self._scored(name, views) for name in self.scores], dim=-1)
        # With a constant beside them, a cosine also tells a sure window from an unsure one.
        return F.normalize(F.pad(scores @ self.shares, (0, 1), value=1.0))

    def _scored(self, name: str, views: Views) -> Tensor:
        return cast(Tensor, self.scores[name](self.whitenings[name](views[name])))

    def _fit_view(
        self, name: str, protocol: Protocol, training: Seen, validation: Seen
    ) -> tuple[Trials, float]:
        view, labels = training.views[name], training.corpus.labels(protocol.label)
        usual = _USUAL.get(name, _Usual())
        whiten = self._whitening(name).fit(
            view, labels, ridge=usual.ridge, rows=training.rows[name]
        )
        weights, biases = discriminant(whiten(view).numpy(), labels)
        self.scores[name].load_state_dict({"weight": weights, "bias": biases})
        genuine = validation.corpus.labels(protocol.label)[:, None] == np.unique(labels)
        return Trials(self._scored(name, validation.views).numpy(), genuine), usual.for_classes


def new_fusion(widths: Mapping[str, int], classes: int) -> Fusion:
    """A model of people has 0 `classes`."""
    return OfClasses(widths, classes) if classes else OfPeople(widths)


def discriminant(whitened: Array, labels: Array) -> tuple[Tensor, Tensor]:
    """Weights and biases that score by the nearest mean, with a spread of 1 within a class."""
    names, numbers = np.unique(labels, return_inverse=True)
    means = np.stack([whitened[numbers == n].mean(0) for n in range(len(names))])
    weights = means - means.mean(0)
    biases = -(means**2).sum(1) / 2 + (means**2).sum(1).mean() / 2
    spread = (whitened @ weights.T - (means @ weights.T)[numbers]).std() + 1e-6
    return torch.from_numpy(weights / spread), torch.from_numpy(biases / spread)
