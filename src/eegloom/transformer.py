"""A model as a step of a scikit-learn pipeline."""

from collections.abc import Sequence
from os import PathLike
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

import eegloom
from eegloom.core.arrays import Array
from eegloom.core.errors import EegloomError
from eegloom.corpus.sources import Mne
from eegloom.model import Model
from eegloom.recordings.options import Unit


class EmbeddingTransformer(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """One vector for each of some MNE Epochs, or each row of a (window, channel, sample) array.

    `fit` learns nothing, so nothing leaks between folds. `rate_hz`, `channels` and `unit` describe
    arrays, and the first two default to the model's own. MNE's `get_data()` gives volts.
    """

    def __init__(
        self,
        model: str | PathLike[str] | Model,
        *,
        rate_hz: float | None = None,
        channels: Sequence[str] | None = None,
        unit: Unit = "uV",
        preprocessed: bool = False,
        device: str = "auto",
    ) -> None:
        self.model, self.rate_hz, self.channels = model, rate_hz, channels
        self.unit, self.preprocessed, self.device = unit, preprocessed, device

    def fit(self, X: Any, y: Any = None) -> Self:
        given = self.model
        self.model_ = given if isinstance(given, Model) else eegloom.load(given, device=self.device)
        return self

    def transform(self, X: Any) -> Array:
        check_is_fitted(self)
        # Cross-validation hands Epochs over as a list of single ones.
        if isinstance(X, Mne) or (len(X) and isinstance(X[0], Mne)):
            parts = [X] if isinstance(X, Mne) else X
            return np.concatenate([self._embedded(epochs) for epochs in parts])
        if (windows := np.asarray(X)).ndim != 3:
            raise EegloomError(f"X has the shape {windows.shape}, not (window, channel, sample).")
        return self._embedded(
            windows,
            unit=self.unit,
            rate_hz=self.rate_hz or self.model_.config.preprocess.rate_hz,
            channels=self.model_.channels if self.channels is None else self.channels,
        )

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        check_is_fitted(self)
        return np.array([f"e{number}" for number in range(self.model_.dimensions)], object)

    def _embedded(self, source: Any, **described: Any) -> Array:
        return self.model_.embed(source, preprocessed=self.preprocessed, **described).embeddings
