"""Joins the views into one unit vector.

For people it stays wide, and its cosine is a weighted mean of the views' own. For classes it is
narrow, with a score for each class: a wide vector would mostly tell whose window it is.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from eegloom.corpus.store import Corpus
from eegloom.embedder.scoring import Embedded, Protocol
from eegloom.embedder.shares import weighed
from eegloom.embedder.whitening import Whitening
from eegloom.metrics import Trials

Views = dict[str, Tensor]
"""Each is (window, feature)."""

# A few traits tell the training people apart best, and would drown those that new people need.
_BETWEEN_PEOPLE = 0.3
# What varies within a class is mostly who it is, and a few dozen people show little of that.
_RIDGE_FOR_CLASSES = 10
# The weights of (people, classes) that hold unless validation shows better ones.
_USUAL = {
    "amplitude": (1, 1),
    "correlation": (0.3, 0.05),
    "covariance": (0.2, 0.1),
    "spectrum": (0.2, 0.1),
    "time": (0.03, 0.1),
    "tokenizer": (0.03, 0.05),
}
_USUAL_FOR_OTHER_VIEWS = (0.2, 0.2)


@dataclass(frozen=True)
class Seen:
    """A corpus, and its windows' views on the CPU."""

    corpus: Corpus
    views: Views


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
        trials, labels = [], training.corpus.labels(protocol.label)
        terms = {"ridge": _RIDGE_FOR_CLASSES} if self.classes else {"between": _BETWEEN_PEOPLE}
        for name, view in training.views.items():
            whiten = self.whitenings[name] = Whitening(view.shape[1]).fit(view, labels, **terms)
            own = Embedded(validation.corpus, whiten(validation.views[name]).numpy())
            needed = protocol.needed(training.corpus, own.corpus)
            seen = Embedded(needed, whiten(view[: len(needed)]).numpy())
            trials.append(
                self._class_trials(name, protocol, own, seen)
                if self.classes
                else protocol.trials(own, seen)
            )
        usual = [_USUAL.get(n, _USUAL_FOR_OTHER_VIEWS)[bool(self.classes)] for n in training.views]
        people = protocol.sides(own, seen)[0].corpus.labels("subject")
        self.shares = torch.from_numpy(weighed(trials, people, np.array(usual))).float()
        return self

    def _class_trials(
        self, view: str, protocol: Protocol, own: Embedded, training: Embedded
    ) -> Trials:
        probe = protocol.probe(training)
        weights, biases = (v - v.mean(0) for v in (probe.weights, probe.biases))
        state = {"weight": torch.from_numpy(weights), "bias": torch.from_numpy(biases)}
        self.scores[view].load_state_dict(state)
        genuine = own.corpus.labels(protocol.label)[:, None] == probe.classes
        return Trials(own.vectors @ weights.T + biases, genuine)
