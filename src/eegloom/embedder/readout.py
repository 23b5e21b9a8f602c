"""The readout joins the trunks' features into one unit vector. It sees only arrays.

Each trunk is whitened alone, since one covariance over all of them would need far more windows.
Its share then follows from how well it scores windows that were held out of that fit.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Self, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from eegloom.core.arrays import Array
from eegloom.embedder.shares import Evidence, fit_shares, update_shares
from eegloom.metrics import Comparisons, compare_by_cosine
from eegloom.nn.whitening import Whitening
from eegloom.targets.folds import Fold

Features = Mapping[str, Array]
"""Each trunk's (window, feature) array, by name."""

# A few traits tell the training people apart best, and would drown those that new people need.
_BETWEEN_PEOPLE = 0.3
# What varies within a class is mostly who it is, and a few dozen people show little of that.
_RIDGE_FOR_CLASSES = 3.0


class Readout(nn.Module, ABC):
    """The layers from the trunks' features to a vector, which are fitted in closed form.

    `widths` counts each trunk's features, and `rows` is each one's `Trunk.rows`.
    """

    shares: Tensor
    """How much each trunk counts. They sum to 1."""
    dimensions: int

    def __init__(self, widths: Mapping[str, int], rows: Mapping[str, int], classes: int) -> None:
        super().__init__()
        self.rows = rows
        self.whitenings = nn.ModuleDict({name: Whitening(width) for name, width in widths.items()})
        self.register_buffer("shares", torch.full((len(widths),), 1 / len(widths)))
        self._held_out: dict[str, list[Comparisons]] = {}

    @torch.no_grad()
    def fit(
        self,
        features: Features,
        labels: Array,
        groups: Array,
        folds: Sequence[Fold],
        trained: Collection[str] = (),
    ) -> Self:
        """Fit each trunk in each fold, weigh the trunks, and keep the fits of the last fold.

        Args:
            features: A later call on the same windows may pass only the trunks that changed.
            labels: Each window's label.
            groups: Each window's group, such as its person.
            folds: From `Target.folds`.
            trained: The trunks that were trained on the labels of the last fold's fitted windows.
                They would flatter themselves there, so only the last fold judges them.
        """
        for name, values in features.items():
            self._held_out[name] = [
                self._fit_and_score(name, torch.from_numpy(values), labels, fold)
                for fold in (folds[-1:] if name in trained else folds)
            ]
        self.shares.copy_(torch.from_numpy(self._choose_shares(labels, groups, folds, trained)))
        return self

    @torch.no_grad()
    def predict(self, features: Features) -> Array:
        """Return the (window, dimension) unit vectors."""
        return self.forward({name: torch.from_numpy(f) for name, f in features.items()}).numpy()

    @abstractmethod
    def forward(self, features: Mapping[str, Tensor]) -> Tensor:
        """Map each trunk's (window, feature) tensor to (window, dimension) unit vectors."""

    @abstractmethod
    def _fit_and_score(self, name: str, features: Tensor, labels: Array, fold: Fold) -> Comparisons:
        """Fit one trunk's layers on a fold, and return their scores of its held-out windows."""

    def _whitening(self, name: str) -> Whitening:
        return cast(Whitening, self.whitenings[name])

    def _choose_shares(
        self, labels: Array, groups: Array, folds: Sequence[Fold], trained: Collection[str]
    ) -> Array:
        """Weigh the fixed trunks on all folds, and then the trained ones against their mixture."""
        names = list(self.whitenings)
        group_ids = np.unique(groups, return_inverse=True)[1]

        def gather(trunks: list[str], number: int) -> Evidence:
            scored = folds[number].scored
            comparisons = [self._held_out[name][number] for name in trunks]
            return _as_evidence(comparisons, labels[scored], group_ids[scored])

        is_trained = np.array([name in trained for name in names])
        if is_trained.all():
            return fit_shares(gather(names, -1), _equal_shares(len(names)))
        fixed = [name for name in names if name not in trained]
        evidence = Evidence.concatenate([gather(fixed, number) for number in range(len(folds))])
        mixture = np.zeros(len(names))
        mixture[~is_trained] = fit_shares(evidence, _equal_shares(len(fixed)))
        if not is_trained.any():
            return mixture

        # Each row is a candidate: the mixture, or one trained trunk.
        candidates = np.vstack([mixture, np.eye(len(names))[is_trained]])
        last = gather(names, -1)
        last = replace(last, scores=last.scores @ candidates.T)
        share_of_evidence = len(folds[-1].scored) / sum(len(fold.scored) for fold in folds)
        only_mixture = np.eye(len(candidates))[0]
        return np.asarray(update_shares(only_mixture, last, share_of_evidence) @ candidates)


class CosineReadout(Readout):
    """A wide vector, whose cosine is the mean of the trunks' cosines, weighted by their shares."""

    def __init__(self, widths: Mapping[str, int], rows: Mapping[str, int], classes: int) -> None:
        super().__init__(widths, rows, classes)
        self.dimensions = sum(widths.values())

    def forward(self, features: Mapping[str, Tensor]) -> Tensor:
        parts = [
            whitening(features[name]) * self.shares[number].sqrt()
            for number, (name, whitening) in enumerate(self.whitenings.items())
        ]
        return torch.cat(parts, dim=1)

    def _fit_and_score(self, name: str, features: Tensor, labels: Array, fold: Fold) -> Comparisons:
        whitening = self._whitening(name)
        whitening.fit(features[fold.fitted], labels[fold.fitted], between=_BETWEEN_PEOPLE)
        queries = whitening(features[fold.scored]).numpy()
        enrolled = whitening(features[fold.enrolled]).numpy()
        return compare_by_cosine(queries, labels[fold.scored], enrolled, labels[fold.enrolled])


class ClassScoreReadout(Readout):
    """A narrow vector, with a score for each class. A wide one would mostly tell who it is."""

    def __init__(self, widths: Mapping[str, int], rows: Mapping[str, int], classes: int) -> None:
        super().__init__(widths, rows, classes)
        self.dimensions = classes + 1
        layers = {name: nn.Linear(width, classes) for name, width in widths.items()}
        self.scores = nn.ModuleDict(layers).requires_grad_(False)

    def forward(self, features: Mapping[str, Tensor]) -> Tensor:
        scores = torch.stack([self._score(name, features[name]) for name in self.scores], dim=-1)
        # With a constant beside the scores, a cosine also tells a sure window from an unsure one.
        return F.normalize(F.pad(scores @ self.shares, (0, 1), value=1.0))

    def _score(self, name: str, features: Tensor) -> Tensor:
        return cast(Tensor, self.scores[name](self.whitenings[name](features)))

    def _fit_and_score(self, name: str, features: Tensor, labels: Array, fold: Fold) -> Comparisons:
        fitted, fitted_labels = features[fold.fitted], labels[fold.fitted]
        whitening = self._whitening(name)
        whitening.fit(fitted, fitted_labels, ridge=_RIDGE_FOR_CLASSES, rows=self.rows[name])
        weights, biases = _fit_nearest_mean(whitening(fitted).numpy(), fitted_labels)
        self.scores[name].load_state_dict({"weight": weights, "bias": biases})
        genuine = labels[fold.scored, None] == np.unique(fitted_labels)
        return Comparisons(self._score(name, features[fold.scored]).numpy(), genuine)


READOUTS: dict[str, type[Readout]] = {"cosine": CosineReadout, "class_scores": ClassScoreReadout}
"""By the name that `Target.readout` gives."""


def _fit_nearest_mean(whitened: Array, labels: Array) -> tuple[Tensor, Tensor]:
    """Return weights and biases that score by the nearest mean, with a spread of 1 in a class."""
    classes, ids = np.unique(labels, return_inverse=True)
    means = np.stack([whitened[ids == number].mean(0) for number in range(len(classes))])
    weights = means - means.mean(0)
    biases = -(means**2).sum(1) / 2
    spread = (whitened @ weights.T - (means @ weights.T)[ids]).std() + 1e-6
    return torch.from_numpy(weights / spread), torch.from_numpy((biases - biases.mean()) / spread)


def _as_evidence(by_trunk: Sequence[Comparisons], labels: Array, groups: Array) -> Evidence:
    """Flatten one fold's (window, label) comparisons. `labels` and `groups` are (window,)."""
    genuine = by_trunk[0].genuine
    _, ids, counts = np.unique(labels, return_inverse=True, return_counts=True)
    return Evidence(
        scores=np.stack([comparisons.scores.ravel() for comparisons in by_trunk], axis=1),
        genuine=genuine.ravel(),
        weights=np.repeat(1 / counts[ids], genuine.shape[1]),
        groups=np.repeat(groups, genuine.shape[1]),
    )


def _equal_shares(count: int) -> Array:
    return np.full(count, 1 / count)
