"""What every readout is."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Self

import torch
from torch import Tensor, nn

from eegloom.core.arrays import Array
from eegloom.targets.folds import Fold

Features = Mapping[str, Array]
"""Each trunk's (window, feature) array, by name.

A trunk that is fitted to the labels anew in each fold has (fold, window, feature).
"""

Chunks = Iterable[tuple[Array, Mapping[str, Tensor]]]
"""More features than memory holds: each chunk's window positions, and its features by trunk."""


class Readout(nn.Module, ABC):
    """The layers from the trunks' features to a vector, which are fitted in closed form.

    `widths` counts each trunk's features, and `rows` is each one's `Trunk.rows`. `outputs` is the
    number of classes, or 1 for a value.
    """

    shares: Tensor
    """The trunk weights, under their stored name. They sum to 1, unless no trunk is any help."""
    dimensions: int

    def __init__(self, widths: Mapping[str, int], rows: Mapping[str, int], outputs: int) -> None:
        super().__init__()
        self.register_buffer("shares", torch.full((len(widths),), 1 / len(widths)))
        self.held_out_metrics: dict[str, float] = {}
        """What `fit` measured on held-out windows, such as each trunk's own `<trunk>_auroc`."""

    @abstractmethod
    def forward(self, features: Mapping[str, Tensor]) -> Tensor:
        """Map each trunk's (window, feature) tensor to (window, dimension) unit vectors."""

    @abstractmethod
    def fit(
        self,
        features: Features,
        labels: Array,
        groups: Array,
        folds: Sequence[Fold],
        in_sample: Collection[str] = (),
    ) -> Self:
        """Fit each trunk in each fold, weigh the trunks, and keep the fits of the last fold.

        Args:
            features: A later call on the same windows may pass only the trunks that changed.
            labels: Each window's label, from `Target.encode`.
            groups: Each window's group, such as its person.
            folds: From `Target.folds`.
            in_sample: The trunks that were trained on the labels of the last fold's fitted windows.
                Their scores on those windows are optimistic, so only the last fold judges them.
        """

    @abstractmethod
    def refit(self, features: Features, labels: Array, fitted: Array) -> None:
        """Fit on the windows at the positions `fitted`, with the hyperparameters from `fit`."""

    @abstractmethod
    def refit_on_chunks(self, chunks: Chunks, labels: Array) -> None:
        """Fit on many more windows, with the hyperparameters and scales of the latest fit.

        A chunk has all the windows of its labels or, of one with many, an even sample. Processes
        share the chunks out between them.
        """

    def drop_imputed_features(self, vectors: Tensor, imputed: Mapping[str, Tensor]) -> Tensor:
        """Remove the imputed rows of each trunk's features from the vectors, where possible."""
        return vectors

    @torch.no_grad()
    def predict(self, features: Features) -> Array:
        """Return the (window, dimension) unit vectors."""
        return self.forward({n: self._in_fold(f, -1) for n, f in features.items()}).cpu().numpy()

    def _in_fold(self, features: Array, number: int) -> Tensor:
        """Return one trunk's (window, feature) tensor as it is in a fold, on this device."""
        of_fold = features[number] if features.ndim == 3 else features
        return torch.from_numpy(of_fold).to(self.shares.device)
